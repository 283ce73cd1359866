//! What the recorder needs of a mapped pool, and what follows from that alone.

use std::io;
use std::path::Path;

use hvtrace::process::PoolFile;
use hvtrace::{Control, PoolReader, Settings};
use hvtrace_formats::pool::Catalog;

use super::error::PoolError;
use super::shield::Shield;
use crate::{Cannot, Counter, Error, Filter, Provider, Result, Switch, host_counter};

/// A mapped pool, however it is reached.
pub trait PoolAccess: Send + Sync {
    /// The pool. Its memory stays mapped for as long as `self` lives.
    fn reader(&self) -> PoolReader<'_>;

    /// Where it is, for messages.
    fn location(&self) -> String;

    /// Whether the producer may still log.
    fn is_alive(&self) -> bool {
        !self.reader().is_closed()
    }

    /// Whether a recorder has called [`PoolAccess::claim_consumer`] on another handle.
    fn has_consumer(&self) -> bool {
        false
    }

    /// Becomes the one reader that frees chunks, until `self` is dropped.
    fn claim_consumer(&self) -> Result<()> {
        Ok(())
    }

    /// Whether [`PoolAccess::set_settings`] can work at all.
    fn takes_requests(&self) -> bool {
        self.reader().header().control != Control::Locked
    }

    /// Puts `settings` in force, and returns when they are.
    fn set_settings(&self, settings: &Settings) -> Result<()>;

    /// The pool's clock, if this process can read it.
    fn counter(&self) -> Option<Counter> {
        None
    }
}

impl PoolAccess for PoolFile {
    fn reader(&self) -> PoolReader<'_> {
        self.reader()
    }

    fn location(&self) -> String {
        self.path().display().to_string()
    }

    fn is_alive(&self) -> bool {
        self.is_alive()
    }

    fn has_consumer(&self) -> bool {
        self.has_consumer()
    }

    fn claim_consumer(&self) -> Result<()> {
        self.claim_consumer().cannot("record")
    }

    fn set_settings(&self, settings: &Settings) -> Result<()> {
        self.change_settings(|old| *old = *settings).map_err(PoolError::SettingsRefused)?;
        Ok(())
    }

    fn counter(&self) -> Option<Counter> {
        host_counter(self.reader().header().clock.as_str())
    }
}

/// Opens a process's pool, for writing too if that is allowed.
pub(super) fn open_file(path: &Path) -> io::Result<PoolFile> {
    let _shield = Shield::raise();
    PoolFile::open(path).or_else(|_| PoolFile::open_read_only(path))
}

/// The pool's name and place, for messages.
pub(super) fn title(pool: &dyn PoolAccess) -> String {
    format!("`{}` ({})", pool.reader().header().provider, pool.location())
}

pub(super) fn catalog(pool: &dyn PoolAccess) -> Catalog {
    let _shield = Shield::raise();
    let reader = pool.reader();
    let mut text = vec![0; reader.header().schema_bytes as usize];
    let damage = reader.schema(&mut text).err();
    let mut catalog = Catalog::new(reader.header(), &String::from_utf8_lossy(&text));
    if let Some(damage) = damage {
        catalog.problems.insert(0, damage.to_string());
    }
    catalog
}

pub(super) fn settings(pool: &dyn PoolAccess) -> Settings {
    let _shield = Shield::raise();
    pool.reader().settings().unwrap_or(Settings::new(0))
}

pub(super) fn describe(pool: &dyn PoolAccess) -> Provider {
    let _shield = Shield::raise();
    let header = *pool.reader().header();
    let catalog = catalog(pool);
    let settings = settings(pool);
    let groups = catalog.groups.iter().map(|(&bit, name)| Switch {
        name: name.clone(),
        number: bit.into(),
        group: None,
        enabled: settings.mask >> bit & 1 != 0,
    });
    // An event's own switch is shown, whatever its group's is.
    let mut every_group = settings;
    every_group.mask = u64::MAX;
    every_group.stopped = false;
    let events = catalog.source.schema.iter().map(|event| Switch {
        name: event.name.clone(),
        number: event.id,
        group: Some(event.group.clone()),
        enabled: every_group.allows(event.id as u16, 0),
    });
    let state = match pool.is_alive() {
        true if pool.has_consumer() => "being recorded",
        true => "running",
        false if pool.reader().is_closed() => "ended",
        false => "crashed",
    };
    Provider {
        name: header.provider.to_string(),
        kind: "pool".into(),
        state: state.into(),
        pid: Some(header.pid).filter(|&pid| pid != 0),
        location: pool.location(),
        policy: header.policy.name().into(),
        rings: header.geometry.rings,
        ring_bytes: u64::from(header.geometry.chunks) * u64::from(header.geometry.chunk_bytes),
        mask: settings.mask,
        groups: groups.collect(),
        events: events.collect(),
        logging: header.is_kernel.then_some(!settings.stopped),
        tasks: settings.tasks.rules().map(|rule| rule.to_string()).collect(),
    }
}

/// The settings of a pool on either side of a change.
#[derive(Clone, Copy)]
pub(super) struct Switched {
    pub before: Settings,
    pub after: Settings,
}

/// Applies `filter`, and returns the change if it made one.
pub(super) fn apply(pool: &dyn PoolAccess, filter: &Filter) -> Result<Option<Switched>> {
    if filter.is_empty() {
        return Ok(None);
    }
    let provider = describe(pool);
    let before = settings(pool);
    let mut after = before;
    after.mask = filter.mask(&provider);
    for event in &provider.events {
        after.switch(event.number as u16, filter.enables(event));
    }
    if provider.logging.is_some() {
        after.stopped = filter.logging.map_or(before.stopped, |on| !on);
        after.tasks = filter.tasks(&before.tasks, &catalog(pool).source.groups)?;
    }
    if after == before {
        return Ok(None);
    }
    set(pool, &after)?;
    Ok(Some(Switched { before, after }))
}

/// Undoes a change, unless someone else has made another since.
pub(super) fn put_back(pool: &dyn PoolAccess, Switched { mut before, mut after }: Switched) {
    let _shield = Shield::raise();
    if !pool.is_alive() {
        return;
    }
    let now = settings(pool);
    // A kernel that has stopped or started by itself stays so, but still gets its filters back.
    if now.stopped != after.stopped {
        before.stopped = now.stopped;
        after.stopped = now.stopped;
    }
    if now == after {
        let _ = set(pool, &before);
    }
}

fn set(pool: &dyn PoolAccess, settings: &Settings) -> Result<()> {
    let _shield = Shield::raise();
    pool.set_settings(settings)
        .map_err(|cause| Error::CannotSwitch { pool: title(pool), cause: cause.into() })
}
