//! A reader's view of a pool, live or in a memory dump.

use core::ops::Range;

use crate::header::crc32;
use crate::layout::{HISTORY_SLOTS, descriptor, status};
use crate::region::join;
use crate::{Change, Control, Error, Header, Layout, Owner, Piece, Region, RingReader, Settings};

/// A pool whose header has been checked. Nothing else in it is trusted.
#[derive(Clone, Copy, Debug)]
pub struct PoolReader<'a> {
    region: Region<'a>,
    header: Header,
    layout: Layout,
}

impl<'a> PoolReader<'a> {
    /// Opens the pool at the start of `region`. If the region ends early, as a cut dump does,
    /// the rest reads as empty: see [`PoolReader::missing_bytes`].
    pub fn open(region: Region<'a>) -> Result<Self, Error> {
        // Partner: the store of the magic in `Pool::create`.
        region.load_acquire(0);
        let mut bytes = [0; Header::BYTES];
        let bytes = &mut bytes[..region.bytes().min(Header::BYTES)];
        region.copy_out(0, bytes);
        let header = Header::parse(bytes)?;
        Ok(Self { region, header, layout: header.layout()? })
    }

    /// What the pool says about itself.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Where its parts lie.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// How many bytes of the pool's data lie past the end of the region.
    pub fn missing_bytes(&self) -> usize {
        self.layout.data_pages().end.saturating_sub(self.region.bytes())
    }

    /// Copies the schema's text into `buffer`, which needs [`Header::schema_bytes`] bytes.
    pub fn schema<'b>(&self, buffer: &'b mut [u8]) -> Result<&'b str, Error> {
        let (needed, available) = (self.header.schema_bytes as usize, buffer.len());
        let text = buffer.get_mut(..needed).ok_or(Error::TooSmall { needed, available })?;
        self.region.copy_out(status::END, text);
        let is_intact = crc32(text.iter().copied()) == self.header.schema_crc;
        str::from_utf8(text).ok().filter(|_| is_intact).ok_or(Error::Checksum("schema"))
    }

    /// The size of the buffer that [`RingReader::read`] needs.
    pub fn piece_bytes(&self) -> usize {
        Piece::HEADER_BYTES + self.header.geometry.chunk_bytes as usize
    }

    /// Reads a ring from the oldest event that it still holds, whatever has been consumed.
    /// `None` if there is no such ring.
    pub fn oldest(&self, ring: u32) -> Option<RingReader<'a>> {
        let place = self.layout.ring(self.region, ring)?;
        Some(RingReader::oldest(place, ring, self.header.created))
    }

    /// Reads a ring from where its consumer last called [`RingReader::release`], or from its
    /// very first event. `None` if there is no such ring.
    pub fn resume(&self, ring: u32) -> Option<RingReader<'a>> {
        let place = self.layout.ring(self.region, ring)?;
        Some(RingReader::resume(place, ring, self.header.created))
    }

    /// Who has a ring now, for display. It may be garbled while the ring changes hands.
    pub fn owner(&self, ring: u32) -> Owner {
        let ring = self.layout.ring(self.region, ring);
        ring.map_or(Owner::None, |ring| Owner::decode(ring.descriptor.load_all(descriptor::OWNER)))
    }

    /// Whether the producer has ended in good order.
    pub fn is_closed(&self) -> bool {
        // Partner: `Pool::close`.
        self.region.load_acquire(status::CLOSED) != 0
    }

    /// How often the producer has called [`Pool::flush`](crate::Pool::flush). When this changes,
    /// take the part-filled chunks too.
    pub fn flushes(&self) -> u32 {
        // Partner: `Pool::flush`.
        self.region.load_acquire(status::FLUSHES)
    }

    /// Events lost so far because their thread had no ring. They belong to no ring's sequence.
    /// While the low word carries, this is briefly 2^32 short: keep the highest value seen.
    pub fn ringless_lost(&self) -> u64 {
        let high = self.region.load_acquire(status::RINGLESS + 1);
        join(self.region.load(status::RINGLESS), high)
    }

    /// The numbers of the changes of settings that the pool still holds: the last 31.
    pub fn changes(&self) -> Range<u32> {
        let count = self.layout.history(self.region).count();
        count.saturating_sub(HISTORY_SLOTS - 1)..count
    }

    /// One change of settings, if the pool still holds it.
    pub fn change(&self, number: u32) -> Option<Change> {
        self.layout.history(self.region).read(number)
    }

    /// The settings in force, unless the history is damaged.
    pub fn settings(&self) -> Option<Settings> {
        Some(self.change(self.changes().next_back()?)?.settings)
    }

    /// Changes the settings from outside. Only one party may do so at a time.
    ///
    /// With [`Control::Shared`] they act at once, and `now` is the time of the change by the
    /// pool's clock. With [`Control::Mailbox`] they act when the producer next polls, which adds
    /// to [`PoolReader::changes`]; `now` is ignored.
    pub fn request(&self, settings: &Settings, now: u64) -> Result<(), Error> {
        let (needed, available) = (self.layout.bytes(), self.region.bytes());
        let journal = match self.header.control {
            Control::Locked => return Err(Error::Locked),
            _ if !self.region.is_writable() => return Err(Error::ReadOnly),
            _ if available < needed => return Err(Error::TooSmall { needed, available }),
            _ if !self.header.is_kernel && settings.needs_kernel() => return Err(Error::NoKernel),
            Control::Mailbox => self.layout.mailbox(self.region),
            Control::Shared => {
                self.layout.shared_switches(self.region).ok_or(Error::ReadOnly)?.apply(settings);
                self.layout.history(self.region)
            }
        };
        journal.publish(journal.count(), now, settings);
        Ok(())
    }
}
