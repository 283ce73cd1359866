//! What the recorder needs of a mapped pool, and what follows from that alone.

use hvtrace::{Control, PoolReader, Settings};
use hvtrace_formats::pool::Catalog;

use super::shield::Shield;
use crate::{Counter, Error, Filter, Provider, Result, Switch};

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

/// The pool's name and place, for messages.
pub(super) fn title(pool: &dyn PoolAccess) -> String {
    format!("`{}` ({})", pool.reader().header().provider, pool.location())
}

pub(super) fn catalog(pool: &dyn PoolAccess) -> Catalog {
    let (reader, _shield) = (pool.reader(), Shield::raise());
    let mut text = vec![0; reader.header().schema_bytes as usize];
    let damage = reader.schema(&mut text).err();
    let mut catalog = Catalog::new(reader.header(), &String::from_utf8_lossy(&text));
    catalog.problems.splice(..0, damage.map(|error| error.to_string()));
    catalog
}

pub(super) fn settings(pool: &dyn PoolAccess) -> Settings {
    let _shield = Shield::raise();
    pool.reader().settings().unwrap_or(Settings::new(0))
}

pub(super) fn describe(pool: &dyn PoolAccess) -> Provider {
    let _shield = Shield::raise();
    let (header, catalog, settings) = (*pool.reader().header(), catalog(pool), settings(pool));
    let groups = catalog.groups.iter().map(|(&bit, name)| Switch {
        name: name.clone(),
        number: bit.into(),
        group: None,
        enabled: settings.mask >> bit & 1 != 0,
    });
    let mut every_group = settings;
    (every_group.mask, every_group.stopped) = (u64::MAX, false);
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

/// Applies `filter`. Returns the settings before and after, if they differ.
pub(super) fn apply(pool: &dyn PoolAccess, filter: &Filter) -> Result<Option<[Settings; 2]>> {
    if filter.is_empty() {
        return Ok(None);
    }
    let (provider, before) = (describe(pool), settings(pool));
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
    set(pool, &after).map(|()| Some([before, after]))
}

pub(super) fn set(pool: &dyn PoolAccess, settings: &Settings) -> Result<()> {
    let _shield = Shield::raise();
    let failed = |cause| Error::new(format!("cannot change the mask of {}: {cause}", title(pool)));
    pool.set_settings(settings).map_err(failed)
}
