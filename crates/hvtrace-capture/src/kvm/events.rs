//! The kernel's events as switches, and those that are on by default.

use hvtrace_model::glob_matches;

use crate::{Filter, Provider, Switch};

/// The systems that are groups, each with the events that the analyses understand.
const DEFAULTS: [(&str, &str); 5] = [
    (
        "kvm",
        "kvm_entry kvm_exit kvm_userspace_exit kvm_fpu kvm_get_timer_map kvm_vcpu_wakeup \
         kvm_halt_poll_ns kvm_pio kvm_mmio kvm_fast_mmio kvm_msr kvm_sys_access kvm_page_fault \
         kvm_guest_fault kvm_apic_accept_irq kvm_inj_virq vgic_update_irq_pending kvm_hypercall \
         kvm_hvc_arm64",
    ),
    ("sched", "sched_switch sched_waking sched_wakeup sched_wakeup_new"),
    ("irq", "irq_handler_entry irq_handler_exit softirq_entry softirq_exit"),
    ("irq_vectors", "*_entry *_exit"),
    ("task", "task_newtask task_rename"),
];

/// The groups and events of a kernel whose `available_events` has this text.
pub(super) fn switches(available: &str) -> Provider {
    let group = |(number, (name, _)): (u32, (&str, &str))| Switch {
        name: name.into(),
        number,
        group: None,
        enabled: true,
    };
    let event = |(number, (system, name)): (u32, (&str, &str))| {
        let defaults = DEFAULTS.iter().find(|group| group.0 == system).map_or("", |group| group.1);
        let enabled = defaults.split_whitespace().any(|pattern| glob_matches(pattern, name));
        Switch { name: name.into(), number, group: Some(system.into()), enabled }
    };
    Provider {
        mask: (1 << DEFAULTS.len()) - 1,
        groups: (0..).zip(DEFAULTS).map(group).collect(),
        events: (0..)
            .zip(available.lines().filter_map(|line| line.split_once(':')))
            .map(event)
            .collect(),
        ..Provider::default()
    }
}

/// The system and name of each event to record. Those of other systems have no group to obey.
pub(super) fn chosen<'a>(provider: &'a Provider, filter: &Filter) -> Vec<(&'a str, &'a str)> {
    let mask = filter.mask(provider);
    let masked = |system: &str| {
        provider.groups.iter().any(|group| group.name == system && mask >> group.number & 1 == 0)
    };
    let enabled = provider.events.iter().filter(|event| filter.enables(event));
    let named = enabled.filter_map(|event| Some((event.group.as_deref()?, event.name.as_str())));
    named.filter(|(system, _)| !masked(system)).collect()
}

/// A kernel filter that takes the events of these threads, which are in order.
pub(super) fn thread_filter(tids: &[u32]) -> String {
    // A filter has to fit in a page, so the closest neighbours are joined until it does.
    const MOST_RANGES: usize = 64;
    let ranges = (0..32).map(|power| tids.chunk_by(|a, b| b - a <= 1 << power).collect::<Vec<_>>());
    let ranges = ranges.into_iter().find(|ranges| ranges.len() <= MOST_RANGES).unwrap_or_default();
    let test =
        |run: &[u32]| format!("(common_pid>={}&&common_pid<={})", run[0], run[run.len() - 1]);
    ranges.into_iter().map(test).collect::<Vec<_>>().join("||")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_and_events_change_the_defaults() {
        let provider = switches("kvm:kvm_exit\nkvm:kvm_cpuid\nirq_vectors:a_entry\nblock:plug\n");
        let cases = [
            ("", "", "kvm_exit a_entry"),
            ("kvm", "", "kvm_exit"),
            ("-irq*", "+kvm_*,+plug", "kvm_exit kvm_cpuid plug"),
            ("", "kvm:*,block:plug", "kvm_exit kvm_cpuid plug"),
        ];
        for (groups, events, expected) in cases {
            let terms = |list: &str| list.split_terminator(',').map(String::from).collect();
            let filter =
                Filter { groups: terms(groups), events: terms(events), ..Filter::default() };
            filter.check(std::slice::from_ref(&provider)).unwrap();
            let names: Vec<_> = chosen(&provider, &filter).iter().map(|event| event.1).collect();
            assert_eq!(names.join(" "), expected);
        }
    }

    #[test]
    fn a_filter_of_many_threads_fits_in_a_page() {
        assert_eq!(
            thread_filter(&[7, 8, 20]),
            "(common_pid>=7&&common_pid<=8)||(common_pid>=20&&common_pid<=20)"
        );
        let scattered: Vec<_> = (0..2000).map(|n| n * n).collect();
        assert!((1..4096).contains(&thread_filter(&scattered).len()));
    }
}
