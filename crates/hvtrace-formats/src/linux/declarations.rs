//! What is true of every Linux source, and so is in no file.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hvtrace_model::{CodeClass, Remedy, SchedulerRules, Source, Topic};

use super::codes::{CLASSES, Set};
use super::meanings::scheduler::REAL_TIME_BASE;
use crate::addresses::address_names;

struct TopicEvents {
    topic: Topic,
    /// How to switch its events on.
    advice: &'static str,
    /// It was recorded if all the events of any one of these lists were.
    recorded_with: &'static [&'static [&'static str]],
}

#[rustfmt::skip]
const TOPICS: &[TopicEvents] = &[
    TopicEvents {
        topic: Topic::Scheduling,
        advice: "record the event sched:sched_switch",
        recorded_with: &[&["sched_switch"]],
    },
    TopicEvents {
        topic: Topic::Wakeups,
        advice: "record the event sched:sched_wakeup or sched:sched_waking",
        recorded_with: &[&["sched_wakeup"], &["sched_waking"]],
    },
    TopicEvents {
        topic: Topic::Exits,
        advice: "record the events kvm:kvm_entry and kvm:kvm_exit",
        recorded_with: &[
            &["kvm_entry", "kvm_exit"],
            &["kvm_reenter", "kvm_exit"],
            &["kvm_s390_sie_enter", "kvm_s390_sie_exit"],
            &["kvm_guest_enter", "kvm_guest_exit"],
        ],
    },
    TopicEvents {
        topic: Topic::Interrupts,
        advice: "record the events irq:* and, on x86, irq_vectors:*",
        recorded_with: &[
            &["irq_handler_entry", "irq_handler_exit"],
            &["local_timer_entry", "local_timer_exit"],
        ],
    },
    TopicEvents {
        topic: Topic::VirtualInterrupts,
        advice: "record the events kvm:kvm_apic_accept_irq, kvm:kvm_apicv_accept_irq and \
            kvm:kvm_inj_virq, or on arm64 kvm:vgic_update_irq_pending",
        recorded_with: &[
            &["kvm_apic_accept_irq", "kvm_inj_virq"],
            &["kvm_apic_accept_irq", "kvm_apicv_accept_irq"],
            &["vgic_update_irq_pending", "kvm_entry"],
        ],
    },
    TopicEvents {
        topic: Topic::Calls,
        advice: "record the event kvm:kvm_hypercall, or on arm64 kvm:kvm_hvc_arm64",
        recorded_with: &[&["kvm_hypercall"], &["kvm_hvc_arm64"]],
    },
    TopicEvents {
        topic: Topic::Markers,
        advice: "write to trace_marker while recording",
        recorded_with: &[],
    },
    TopicEvents {
        topic: Topic::Throttling,
        advice: "record kprobes on throttle_cfs_rq and unthrottle_cfs_rq, named after those \
            functions and with the argument cfs_rq=$arg1",
        recorded_with: &[
            &["cfs_throttle", "cfs_unthrottle"],
            &["throttle", "unthrottle"],
            &["throttle_cfs_rq", "unthrottle_cfs_rq"],
        ],
    },
    TopicEvents {
        topic: Topic::BlockRequests,
        advice: "record the events block:block_rq_insert, block:block_rq_issue and \
            block:block_rq_complete",
        recorded_with: &[&["block_rq_issue", "block_rq_complete"]],
    },
    TopicEvents {
        topic: Topic::Memory,
        advice: "record the events kvm:kvm_async_pf_*, vmscan:*_reclaim_begin, \
            vmscan:*_reclaim_end, compaction:mm_compaction_begin and compaction:mm_compaction_end",
        recorded_with: &[
            &["mm_vmscan_direct_reclaim_begin", "mm_vmscan_direct_reclaim_end"],
            &["mm_vmscan_memcg_reclaim_begin", "mm_vmscan_memcg_reclaim_end"],
        ],
    },
    TopicEvents {
        topic: Topic::Pauses,
        advice: "record the events signal:signal_generate, cgroup:cgroup_freeze and \
            cgroup:cgroup_unfreeze",
        recorded_with: &[&["signal_generate"], &["cgroup_freeze"]],
    },
    TopicEvents {
        topic: Topic::SleepStacks,
        advice: "give sched:sched_switch the trigger `stacktrace if prev_state & 2`",
        recorded_with: &[&["sched_switch", "kernel_stack"]],
    },
    TopicEvents {
        topic: Topic::IdleStates,
        advice: "record the event power:cpu_idle",
        recorded_with: &[&["cpu_idle"]],
    },
    TopicEvents {
        topic: Topic::Timers,
        advice: "record the events timer:hrtimer_start and timer:hrtimer_expire_entry",
        recorded_with: &[&["hrtimer_start", "hrtimer_expire_entry"], &["timerlat"]],
    },
];

const REMEDIES: [(Remedy, &str); 6] = [
    (
        Remedy::CpuQuota,
        "Look at cpu.max (cpu.cfs_quota_us in cgroup v1) of the VM's cgroup and of its ancestors; \
         /proc/PID/cgroup names it, and nr_throttled in its cpu.stat counts each time.",
    ),
    (
        Remedy::RealTimeLimit,
        "The limit on real-time threads is /proc/sys/kernel/sched_rt_runtime_us; -1 lifts it.",
    ),
    (
        Remedy::Memory,
        "Look at memory.high, memory.max and memory.swap.current of the VM's cgroup, and at the \
         host's /proc/pressure/memory.",
    ),
    (
        Remedy::SplitLock,
        "Fix the guest's misaligned locked instruction, or end the penalty with \
         `sysctl kernel.split_lock_mitigate=0` on the host.",
    ),
    (
        Remedy::DeepIdle,
        "Keep the CPU out of that state with `cpupower idle-set`, or set its \
         /sys/devices/system/cpu/cpuN/power/pm_qos_resume_latency_us.",
    ),
    (Remedy::Recording, "sudo hvtrace record --kvm --duration 10s -o host.hvt"),
];

/// The topics that Linux can show, each with how to switch it on.
pub(crate) fn topics() -> BTreeMap<Topic, String> {
    TOPICS.iter().map(|events| (events.topic, events.advice.into())).collect()
}

/// The topics that are recorded when these events are on.
pub(crate) fn topics_of(events: &BTreeSet<&str>) -> BTreeSet<Topic> {
    let all_on = |list: &&[&str]| list.iter().all(|name| events.contains(name));
    let recorded = TOPICS.iter().filter(|events| events.recorded_with.iter().any(all_on));
    recorded.map(|events| events.topic).collect()
}

pub(super) fn declare(source: &mut Source) {
    source.classes.extend(CLASSES.iter());
    // An exit that is newer than our tables is known only by its name.
    let named = source.code_sets.get(Set::NamedExit as usize).map(|set| set.labels.iter());
    for (&value, label) in named.into_iter().flatten() {
        let class = CodeClass::from_label(label);
        source.classes.extend(class.map(|class| (Set::NamedExit.code(value), class)));
    }
    source.scheduler = SchedulerRules {
        never_idles_with_work: true,
        usual_quota_period: Some(Duration::from_millis(100)),
        real_time_base: Some(REAL_TIME_BASE),
        halts_are_classed: true,
        halts_poll: true,
        logs_virq_delivery: source.schema.named("vgic_update_irq_pending").next().is_none(),
    };
    source.remedies = REMEDIES.iter().map(|&(remedy, text)| (remedy, text.into())).collect();
    source.address_names = address_names();
}
