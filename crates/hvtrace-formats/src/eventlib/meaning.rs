//! What NVIDIA's hypervisor leaves unsaid in its events, and ours says outright.

use std::collections::BTreeMap;
use std::sync::Arc;

use hvtrace_arm::id;
use hvtrace_model::{
    Activities, Activity, Diagnostics, Event, EventType, Interpreter, Interpreters, Saved, Source,
    TaskKey, VirqTarget,
};

/// For each of NVIDIA's events of virtual interrupts: the keys that a meaning needs, and the meaning.
const VIRTUAL_INTERRUPTS: [(&str, &[&str], &str); 6] = [
    ("virq_begin", &["irqid"], "call_begin(code = irqid, kind = \"virq forwarding\")"),
    ("virq_end", &["irqid"], "call_end()"),
    (
        "virq_end",
        &["irqid", "vmid", "delivered"],
        "virq_inject(irq = irqid, vm = vmid, when = delivered)",
    ),
    (
        "virq_end",
        &["irqid", "delivered"],
        "call(code = irqid, kind = \"undelivered virq\", unless = delivered)",
    ),
    ("virq_maint_begin", &[], "irq_begin(irq = \"maintenance\")"),
    ("virq_maint_end", &[], "irq_end(irq = \"maintenance\")"),
];

/// Whether each CPU has its own task of this id, whatever `vcpuid` it is logged with.
pub(super) fn is_per_cpu(group: u32) -> bool {
    group >= (*id::SENTINELS.start()).into() && group <= id::IDLE.into()
}

pub(super) fn interpreters(source: &mut Source, log: &Diagnostics) -> Interpreters {
    // Our own hypervisor logs which vCPU gets an interrupt, and which task it dispatches.
    let logs_dispatches = source.schema.named("vcpu_dispatch").next().is_some();
    let is_ours = logs_dispatches || source.schema.named("virq_pending").next().is_some();
    if !is_ours {
        explain_virtual_interrupts(source);
    }
    let (declared, errors) = source.compile_usable_meanings();
    if let Some(error) = errors.first() {
        log.note("bad_meaning", || format!("an event lacks a key, and is not analysed: {error}"));
    }
    if logs_dispatches {
        return declared;
    }
    Arc::new(move || {
        let local_vcpus = (!is_ours).then(BTreeMap::new);
        Box::new(PerCpu { declared: declared(), local_vcpus })
    })
}

fn explain_virtual_interrupts(source: &mut Source) {
    let is_unexplained =
        |event: &&EventType| event.name.starts_with("virq_") && event.meanings.is_empty();
    let events: Vec<EventType> = source.schema.iter().filter(is_unexplained).cloned().collect();
    for mut event in events {
        for (name, keys, meaning) in VIRTUAL_INTERRUPTS {
            if event.name == name && keys.iter().all(|key| event.field(key).is_some()) {
                event.meanings.push(meaning.into());
            }
        }
        source.schema.add(event);
    }
}

/// Gives each task that an event names only by its VM the number that it has on this CPU.
struct PerCpu {
    declared: Box<dyn Interpreter>,
    /// For each VM, the vCPU that last ran here. `None` where injections name their vCPU.
    local_vcpus: Option<BTreeMap<u32, u32>>,
}

impl PerCpu {
    /// Returns whether the activity is to be kept.
    fn place(&mut self, activity: &mut Activity, cpu: Option<u32>) -> bool {
        match (activity, &mut self.local_vcpus) {
            (Activity::Running(TaskKey::Member { group, id }), _) if is_per_cpu(*group) => {
                *id = cpu.unwrap_or(*id);
            }
            (Activity::Running(TaskKey::Member { group, id }), Some(vcpus)) => {
                vcpus.insert(*group, *id);
            }
            // An interrupt is forwarded through the list registers of the CPU that logs it.
            (
                Activity::VirqInjected {
                    target: VirqTarget::Task(TaskKey::Member { group, id }),
                    ..
                },
                Some(vcpus),
            ) => match vcpus.get(group) {
                Some(&vcpu) => *id = vcpu,
                None => return false,
            },
            _ => {}
        }
        true
    }
}

impl Interpreter for PerCpu {
    fn interpret(&mut self, event: &Event<'_>, out: &mut Activities) {
        let start = out.len();
        self.declared.interpret(event, out);
        // Every payload starts with its CPU.
        let cpu = event.payload.first_chunk().copied().map(u32::from_le_bytes);
        out.extract_if(start.., |(_, activity)| !self.place(activity, cpu)).for_each(drop);
    }

    fn declare(&self, source: &mut Source) {
        self.declared.declare(source);
    }

    fn save(&self) -> Option<Saved> {
        Saved::of(&self.local_vcpus)
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        self.local_vcpus = saved.load()?;
        Some(())
    }
}
