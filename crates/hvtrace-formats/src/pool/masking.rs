//! When a pool's switches hid who was running.

use hvtrace::{Change, Settings};
use hvtrace_model::{Source, Ticks};

use super::Catalog;

/// The meanings without which time cannot be given to anyone.
const ESSENTIAL: [&str; 5] = ["guest_entry", "guest_exit", "running", "state", "switch"];

/// The property that holds the latest filter by task, if there has been one.
pub(crate) const TASKS: &str = "tasks";

/// Follows changes of settings, and says when the trace is masked.
///
/// It is masked while no essential event is on, or while one is off that is on at another time.
/// One that is off throughout is simply not part of the trace.
#[derive(Clone, Debug)]
pub struct Masking {
    /// The id and group bit of each essential event, and whether it has ever been on.
    events: Vec<(u16, u8, bool)>,
    /// When the present state began, and whether it is masked.
    state: Option<(Ticks, bool)>,
}

impl Masking {
    /// For the pool that `catalog` describes.
    pub fn new(catalog: &Catalog) -> Self {
        let is_essential = |meaning: &String| {
            ESSENTIAL.contains(&meaning.split('(').next().unwrap_or_default().trim())
        };
        let events = catalog.source.schema.iter();
        let events = events.filter(|event| event.meanings.iter().any(is_essential));
        let switch = |event: &hvtrace_model::EventType| {
            Some((event.id as u16, catalog.group_bit(&event.group)?, false))
        };
        Self { events: events.filter_map(switch).collect(), state: None }
    }

    /// Takes the next changes. Those that were over by `start`, the time of the first event, do
    /// not count. Returns the times from which the trace is masked (`true`) or no longer so.
    pub fn follow(&mut self, changes: &[Change], start: Ticks) -> Vec<(Ticks, bool)> {
        let in_force = changes.iter().rposition(|change| change.time <= start).unwrap_or(0);
        let (changes, mut marks) = (&changes[in_force..], Vec::new());
        let mut has_grown = false;
        for (id, group, seen) in self.events.iter_mut().filter(|event| !event.2) {
            *seen = changes.iter().any(|change| change.settings.allows(*id, *group));
            has_grown |= *seen;
        }
        // Events that come on now were missing before.
        if let (true, Some((since, false))) = (has_grown, self.state) {
            marks.push((since, true));
            self.state = Some((since, true));
        }
        for change in changes {
            let masked = self.hides(&change.settings);
            let (since, was_masked) = *self.state.get_or_insert((change.time.max(start), false));
            if masked != was_masked {
                let time = change.time.max(since);
                marks.push((time, masked));
                self.state = Some((time, masked));
            }
        }
        marks
    }

    fn hides(&self, settings: &Settings) -> bool {
        let is_off = |&(id, group, _): &(u16, u8, bool)| !settings.allows(id, group);
        let all_off = !self.events.is_empty() && self.events.iter().all(is_off);
        all_off || self.events.iter().any(|event| event.2 && is_off(event))
    }
}

/// Puts the history of the mask among the properties of `source`, for people to read.
pub fn describe_masks(source: &mut Source, changes: &[Change]) {
    let describe = |change: &Change| {
        let off = match change.settings.off.iter().map(|word| word.count_ones()).sum::<u32>() {
            0 => String::new(),
            count => format!(" less {count} event(s)"),
        };
        let from =
            if change.number > 0 { format!(" from tick {}", change.time) } else { "".into() };
        let tasks = rules(change).map(|rules| format!(" for tasks {rules}")).unwrap_or_default();
        match change.settings.stopped {
            true => format!("stopped{from}"),
            false => format!("{:#x}{off}{tasks}{from}", change.settings.mask),
        }
    };
    let history: Vec<_> = changes.iter().map(describe).collect();
    source.properties.insert("mask".into(), history.join(", "));
    let logged = changes.iter().filter(|change| !change.settings.stopped);
    if let Some(rules) = logged.filter_map(rules).next_back() {
        source.properties.insert(TASKS.into(), rules);
    }
}

fn rules(change: &Change) -> Option<String> {
    let rules: Vec<_> = change.settings.tasks.rules().map(|rule| rule.to_string()).collect();
    (!rules.is_empty()).then(|| rules.join(","))
}
