//! Gives each event of one CPU to its rule, after noting which thread logged it.

use std::collections::BTreeSet;
use std::sync::Arc;

use hvtrace_model::{
    Activities, Activity, Event, EventType, Interpreter, Interpreters, Saved, Source,
};

use super::cpu::{Cpu, task_key};
use super::declarations;
use super::events::{KnownEvent, known_by_name, known_event};
use super::record::Record;
use super::rule::{Layout, Logger, Rule};

/// `declared` serves the events that have meanings in their schema, such as perf's samples.
pub(super) fn interpreters(source: &Source, declared: Option<Interpreters>) -> Interpreters {
    let rules = Arc::new(rules_by_id(source));
    let big_endian = source.schema.big_endian;
    Arc::new(move || {
        let declared = declared.as_ref().map(|make| make());
        Box::new(Linux { rules: Arc::clone(&rules), big_endian, cpu: Cpu::default(), declared })
    })
}

fn rules_by_id(source: &Source) -> Vec<Option<Rule>> {
    let event_names = &source.schema.iter().map(|event| event.name.as_str()).collect();
    let mut rules = Vec::new();
    for event in source.schema.iter().filter(|event| event.id <= u16::MAX.into()) {
        if let Some(rule) = rule_of(Layout { event, source, event_names, is_trial: false }) {
            let id = event.id as usize;
            rules.resize_with(rules.len().max(id + 1), || None);
            rules[id] = Some(rule);
        }
    }
    rules
}

fn rule_of(layout: Layout<'_>) -> Option<Rule> {
    entry_of(layout.event)?.meaning?(layout)
}

/// Events go by their names, since a text does not give their systems. Those of `irq_vectors` have
/// many names, but one shape: the thread and the vector.
fn entry_of(event: &EventType) -> Option<&'static KnownEvent> {
    let is_vector = event.fields.len() == 2 && event.field("vector").is_some();
    known_by_name(&event.name)
        .or_else(|| known_event("irq_vectors", &event.name).filter(|_| is_vector))
}

/// Whether the table gives this event a meaning, and it has the fields which that needs.
pub fn has_meaning(event: &EventType) -> bool {
    let source = &Source::default();
    rule_of(Layout { event, source, event_names: &BTreeSet::new(), is_trial: true }).is_some()
}

struct Linux {
    rules: Arc<Vec<Option<Rule>>>,
    big_endian: bool,
    cpu: Cpu,
    declared: Option<Box<dyn Interpreter>>,
}

impl Interpreter for Linux {
    #[inline(always)]
    fn interpret(&mut self, event: &Event<'_>, out: &mut Activities) {
        let Some(mut record) = Record::new(event.time, event.payload, self.big_endian, out) else {
            return;
        };
        let rule = self.rules.get(event.id as usize).and_then(Option::as_ref);
        let logger = rule.map_or(Logger::IsSubject, |rule| rule.logger);
        let applies = match logger {
            Logger::IsSwitching => true,
            _ => see_logger(&mut self.cpu, &mut record, logger) || logger == Logger::IsWitness,
        };
        match (rule, &mut self.declared) {
            (Some(rule), _) if applies => _ = (rule.explain)(&mut self.cpu, &mut record),
            (None, Some(declared)) => declared.interpret(event, out),
            _ => {}
        }
        self.cpu.fast_path.see_event(event.time);
    }

    fn declare(&self, source: &mut Source) {
        declarations::declare(source);
    }

    fn reset(&mut self) {
        self.cpu.reset();
    }

    fn save(&self) -> Option<Saved> {
        Saved::of(&self.cpu)
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        self.cpu = saved.load()?;
        Some(())
    }
}

/// Says that the logging thread runs, if that is true and not yet known. Returns whether it runs.
#[inline(always)]
fn see_logger(cpu: &mut Cpu, record: &mut Record<'_>, logger: Logger) -> bool {
    /// What perf gives for a thread that has nearly exited.
    const NO_THREAD: u32 = u32::MAX;
    let tid = record.tid;
    if !cpu.occupant.is_known_to_be(tid) {
        if tid == NO_THREAD || (cpu.occupant.is_leaving(tid) && logger != Logger::Runs) {
            return false;
        }
        // Where the fast path went back into the guest unlogged, that entry must come first.
        if !cpu.fast_path.is_open_for(tid) {
            cpu.fast_path.rule_out();
            record.say(Activity::Running(task_key(tid)));
        }
    }
    cpu.occupant.see(tid);
    true
}
