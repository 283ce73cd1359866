//! Making a pool, and the producer's control of it.

use crate::header::crc32;
use crate::layout::status;
use crate::region::words_of;
use crate::{
    Clock, Control, Error, Geometry, Header, Layout, Name, Owner, Pause, Policy, Region, Settings,
    Switches, Tasks, Writer, schema,
};

/// Logs the names and states of all that exists. See [`Config::kernel`].
pub type Describe = extern "C" fn();

/// Everything that a new pool needs. `'a` is the pool's lifetime; the text is copied.
///
/// Start from [`Config::new`], and assign the fields that are to differ.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Config<'a, 't> {
    /// The producer's name, cut to 64 bytes.
    pub provider: &'t str,
    /// Schema text, in parts of whole lines: each block's `SCHEMA`, and any lines of your own.
    pub schema: &'t [&'t str],
    /// The number and size of the rings.
    pub geometry: Geometry,
    /// The clock's name, cut to 16 bytes.
    pub clock: &'t str,
    /// Ticks a second, or 0 if unknown.
    pub hz: u64,
    /// The clock's reading now.
    pub now: u64,
    /// What writers do when a ring is full; `Overwrite` by default.
    pub policy: Policy,
    /// How to sleep. [`Policy::Wait`] needs it.
    pub pause: Option<Pause>,
    /// The groups that are on at first; all by default.
    pub mask: u64,
    /// Private switches. By default they are in the pool, where its readers can change them.
    pub switches: Option<&'a Switches>,
    /// With private switches, whether the producer will call [`Pool::poll_mailbox`].
    pub mailbox: bool,
    /// With private switches, makes it a [kernel's pool](Config::kernel).
    pub describe: Option<Describe>,
    /// The producing process, or 0.
    pub pid: u32,
    /// The size of the pages that the pool is mapped with; 4,096 by default.
    pub page_bytes: u32,
}

impl<'a, 't> Config<'a, 't> {
    /// A flight recorder with every event on.
    pub fn new(
        provider: &'t str,
        schema: &'t [&'t str],
        geometry: Geometry,
        clock: &impl Clock,
    ) -> Self {
        Self {
            provider,
            schema,
            geometry,
            clock: clock.name(),
            hz: clock.hz(),
            now: clock.now(),
            policy: Policy::Overwrite,
            pause: None,
            mask: u64::MAX,
            switches: None,
            mailbox: false,
            describe: None,
            pid: 0,
            page_bytes: 4096,
        }
    }

    /// Keeps the switches out of the pool, as a kernel or hypervisor should.
    pub fn private(self, switches: &'a Switches) -> Self {
        Self { switches: Some(switches), ..self }
    }

    /// Makes it a kernel's pool: one with private switches that can be started, stopped and
    /// filtered by task.
    ///
    /// `describe` is called by every [start](Pool::start), and by every later change or request
    /// while logging goes on, once that is in force. It must not use the [`Pool`].
    pub fn kernel(self, switches: &'a Switches, describe: Describe) -> Self {
        Self { describe: Some(describe), ..self.private(switches) }
    }

    /// Gives each ring as many chunks as a pool of `bytes` bytes has room for.
    pub fn fit(mut self, bytes: usize) -> Result<Self, Error> {
        self.geometry.chunks = 2;
        let mut header = self.header()?;
        let needed = header.layout()?.bytes();
        if needed > bytes {
            return Err(Error::TooSmall { needed, available: bytes });
        }
        // The size grows with the number of chunks, so that can be found bit by bit.
        for bit in (0..20).rev() {
            header.geometry.chunks = self.geometry.chunks + (1 << bit);
            if header.layout().is_ok_and(|layout| layout.bytes() <= bytes) {
                self.geometry = header.geometry;
            }
        }
        Ok(self)
    }

    /// Checks the configuration, and tells how much memory the pool needs.
    pub fn layout(&self) -> Result<Layout, Error> {
        self.header()?.layout()
    }

    /// The parts, each ending in a newline.
    fn schema_text(&self) -> impl Iterator<Item = u8> {
        let needs_newline = |part: &str| !part.is_empty() && !part.ends_with('\n');
        self.schema
            .iter()
            .flat_map(move |part| part.bytes().chain(needs_newline(part).then_some(b'\n')))
    }

    fn header(&self) -> Result<Header, Error> {
        let summary = schema::check(self.schema)?;
        let header = Header {
            provider: Name::new(self.provider),
            pid: self.pid,
            clock: Name::new(self.clock),
            hz: self.hz,
            created: self.now,
            policy: self.policy,
            control: match (self.switches, self.mailbox) {
                (None, _) => Control::Shared,
                (Some(_), true) => Control::Mailbox,
                (Some(_), false) => Control::Locked,
            },
            is_kernel: self.describe.is_some() && self.switches.is_some(),
            geometry: self.geometry,
            page_bytes: self.page_bytes,
            schema_bytes: self.schema_text().count().try_into().unwrap_or(u32::MAX),
            schema_crc: crc32(self.schema_text()),
            id_limit: summary.id_limit,
        };
        header.layout()?;
        if summary.max_payload_bytes > Geometry::max_payload_bytes(self.geometry.chunk_bytes) {
            return Err(Error::Invalid {
                what: "the size of the largest event's fields",
                value: summary.max_payload_bytes as u64,
                expected: "at least 68 bytes less than the chunk size",
            });
        }
        if let (Policy::Wait { limit_us }, None) = (self.policy, self.pause) {
            let expected = "used with a way to pause, which only processes have";
            return Err(Error::Invalid {
                what: "the wait limit",
                value: limit_us.into(),
                expected,
            });
        }
        Ok(header)
    }
}

/// The producer's handle on its pool: it gives out the writers and changes the settings.
///
/// Writers do not borrow it. Put it under a lock if several CPUs change the mask.
#[derive(Debug)]
pub struct Pool<'a> {
    region: Region<'a>,
    header: Header,
    layout: Layout,
    switches: &'a Switches,
    pause: Option<Pause>,
    describe: Option<Describe>,
    flushes: u32,
    writers: u32,
    changes: u32,
    requests: u32,
}

impl<'a> Pool<'a> {
    /// Clears the start of `region` and makes a pool there.
    pub fn create(region: Region<'a>, config: &Config<'a, '_>) -> Result<Self, Error> {
        Self::build(region, config, true)
    }

    /// As [`Pool::create`], for memory that is all zeros: the rings' pages stay untouched.
    pub fn create_in_zeroed(region: Region<'a>, config: &Config<'a, '_>) -> Result<Self, Error> {
        Self::build(region, config, false)
    }

    fn build(region: Region<'a>, config: &Config<'a, '_>, clear: bool) -> Result<Self, Error> {
        let header = config.header()?;
        let layout = header.layout()?;
        if region.bytes() < layout.bytes() {
            return Err(Error::TooSmall { needed: layout.bytes(), available: region.bytes() });
        }
        let switches = config.switches.or_else(|| layout.shared_switches(region));
        let switches = switches.filter(|_| region.is_writable()).ok_or(Error::ReadOnly)?;
        if clear {
            (0..layout.bytes() / 4).for_each(|at| region.store(at, 0));
        }

        let mut text = config.schema_text();
        for at in 0..header.schema_bytes.div_ceil(4) as usize {
            let word = [(); 4].map(|()| text.next().unwrap_or(0));
            region.store(status::END + at, u32::from_le_bytes(word));
        }
        switches.define(schema::event_groups(config.schema));
        let pause = config.pause;
        let mut pool = Self {
            region,
            header,
            layout,
            switches,
            pause,
            describe: None,
            flushes: 0,
            writers: 0,
            changes: 0,
            requests: 0,
        };
        pool.set(&Settings::new(config.mask), config.now);
        // Only now: before there is a writer, nothing can be described.
        pool.describe = config.describe.filter(|_| header.is_kernel);

        let [magic, rest @ ..] = words_of::<{ Header::BYTES / 4 }>(&header.to_bytes());
        region.store_all(1, &rest);
        // Last, so that nobody finds half a pool. Partner: `PoolReader::open`.
        region.store_release(0, magic);
        Ok(pool)
    }

    /// What the pool says about itself.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Where its parts lie.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The switches that its events obey.
    pub fn switches(&self) -> &'a Switches {
        self.switches
    }

    /// The writer of the next ring, or `None` once every ring has one.
    pub fn writer(&mut self, owner: Owner) -> Option<Writer<'a>> {
        let ring = self.layout.ring(self.region, self.writers)?;
        self.writers += 1;
        Some(Writer::new(ring, self.header.policy, self.pause, owner))
    }

    /// Puts `settings` in force, and notes in the pool's history that they hold from `now`.
    /// Unless it is a kernel's pool, `stopped` and `tasks` are ignored.
    pub fn set(&mut self, settings: &Settings, now: u64) {
        let plain = Settings { stopped: false, tasks: Tasks::ALL, ..*settings };
        let settings = if self.header.is_kernel { settings } else { &plain };
        let history = self.layout.history(self.region);
        if self.header.control == Control::Shared {
            // Readers add to the history too.
            self.changes = history.count();
        }
        self.switches.apply(settings);
        history.publish(self.changes, now, settings);
        self.changes = self.changes.wrapping_add(1);
        if settings.stopped {
            self.flush();
        } else if let Some(describe) = self.describe {
            describe();
        }
    }

    /// Has a [kernel's pool](Config::kernel) log, beginning with what exists.
    pub fn start(&mut self, now: u64) {
        self.set(&Settings { stopped: false, ..self.switches.settings() }, now);
    }

    /// Has a kernel's pool log nothing, and flushes it. Its filters stay, and can be changed.
    pub fn stop(&mut self, now: u64) {
        self.set(&Settings { stopped: true, ..self.switches.settings() }, now);
    }

    /// Asks recorders to write out all that has been logged, without waiting for their timers.
    /// It does not wait for them.
    pub fn flush(&mut self) {
        self.flushes = self.flushes.wrapping_add(1);
        // Partner: `PoolReader::flushes`.
        self.region.store_release(status::FLUSHES, self.flushes);
    }

    /// Changes whose events a kernel's pool logs.
    pub fn set_tasks(&mut self, tasks: Tasks, now: u64) {
        self.set(&Settings { tasks, ..self.switches.settings() }, now);
    }

    /// Changes the mask of groups, and leaves each event's own switch.
    pub fn set_mask(&mut self, mask: u64, now: u64) {
        self.set(&Settings { mask, ..self.switches.settings() }, now);
    }

    /// Changes one event's own switch.
    pub fn switch_event(&mut self, id: u16, on: bool, now: u64) {
        let mut settings = self.switches.settings();
        settings.switch(id, on);
        self.set(&settings, now);
    }

    /// Carries out the newest request in the mailbox, and tells whether there was one.
    /// Without one it costs a load, so call it from a timer tick.
    pub fn poll_mailbox(&mut self, now: u64) -> bool {
        let mailbox = self.layout.mailbox(self.region);
        let count = mailbox.count();
        if self.header.control != Control::Mailbox || count == self.requests {
            return false;
        }
        let Some(request) = mailbox.read(count.wrapping_sub(1)) else { return false };
        self.requests = count;
        self.set(&request.settings, now);
        true
    }

    /// Tells readers that the producer has ended in good order. Stop logging first.
    pub fn close(&self) {
        // Partner: `PoolReader::is_closed`.
        self.region.store_release(status::CLOSED, 1);
    }

    /// Counts an event that was lost because its CPU or thread has no ring.
    #[cfg(target_has_atomic = "32")]
    pub fn count_ringless(&self) {
        count_ringless(self.region);
    }
}

/// Relaxed: the count orders nothing.
#[cfg(target_has_atomic = "32")]
pub(crate) fn count_ringless(pool: Region<'_>) {
    use core::sync::atomic::Ordering::Relaxed;
    for word in pool.slice(status::RINGLESS, 2).atomics() {
        let before = if cfg!(target_endian = "little") {
            word.fetch_add(1, Relaxed)
        } else {
            let add = |count| Some(u32::from_le(count).wrapping_add(1).to_le());
            word.fetch_update(Relaxed, Relaxed, add).unwrap_or(0)
        };
        if before != u32::MAX {
            break;
        }
    }
}
