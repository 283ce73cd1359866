//! The VM profiler, read with `hvtrace profile`.

use crate::support::{Run, named, parse_events, platform};
use hvtrace_arm::id;
use std::collections::BTreeMap;

/// The stacks of one VM in `profile --format folded`, outermost frame first, with their counts.
pub fn stacks<'a>(folded: &'a str, vm: &str) -> Vec<(Vec<&'a str>, u64)> {
    let lines = folded.lines().filter_map(|line| line.strip_prefix(vm)?.strip_prefix(';'));
    let split = lines.map(|line| line.rsplit_once(' ').unwrap());
    split.map(|(stack, count)| (stack.split(';').collect(), count.parse().unwrap())).collect()
}

#[test]
#[ignore = "boots QEMU"]
fn shares_and_callers_are_right_and_broken_stacks_are_harmless() {
    let run = Run::start(&platform("hotspots")).finish();
    assert_eq!(run.machine.output_of("broken"), ["done"]);

    let elf = run.image.folder.join("hotspots.elf");
    let folded = run.hvtrace(&format!("profile --format folded -s hotspots={}", elf.display()));
    let stacks = stacks(&folded, "hotspots");
    let total: u64 = stacks.iter().map(|(_, count)| count).sum();
    assert!(total > 3000, "{folded}");
    let (main, descend) = (["start", "hotspots::main"], "guests::work::descend");
    for (percent, callers, leaf) in [
        (60.0, main.to_vec(), "hotspots::sixty"),
        (30.0, [&main[..], &[descend; 38]].concat(), "hotspots::thirty"),
        (10.0, vec![descend; 40], "hotspots::ten"),
    ] {
        // The loop is inlined, which only the debugging information can tell.
        let expected = [&callers[..], &[leaf, "guests::work::burn"]].concat();
        let count = stacks.iter().find(|(stack, _)| *stack == expected).map_or(0, |it| it.1);
        let share = 100.0 * count as f64 / total as f64;
        println!("{leaf}: {share:.2}%");
        assert!((share - percent).abs() < 2.0, "{leaf} has {share}% of\n{folded}");
    }

    let events = parse_events(&run.hvtrace("print --json --event vm_profile"));
    let samples = named(&events, "vm_profile");
    assert!(samples.iter().zip(0..).all(|(it, number)| it.get("vm_profile_seqid") >= number));
    let mut depths = BTreeMap::new();
    for sample in samples.iter().filter(|it| it.get("vmid") == 0 && it.get("pid") != 0) {
        assert_eq!(sample.get("asid"), 7);
        *depths.entry((sample.get("pid"), sample.get("num_bt"))).or_insert(0) += 1;
    }
    // The cycle is read once round. No other case has a record that may be read.
    let expected: Vec<_> = (1..=10).map(|case| (case, if case == 1 { 2 } else { 0 })).collect();
    assert_eq!(depths.into_keys().collect::<Vec<_>>(), expected);

    let of_sidekick = |it: &&&crate::support::Event| it.get("vmid") == u64::from(id::SIDEKICK);
    assert!(samples.iter().filter(of_sidekick).any(|sample| sample.get("num_bt") > 0));
    for sample in &samples {
        let flags = [&sample.fields["is_sk"], &sample.fields["is_el0"]];
        assert!(flags.iter().all(|flag| **flag == of_sidekick(&sample)), "{sample:?}");
    }
}

#[test]
#[ignore = "boots QEMU"]
fn a_mostly_idle_cpu_is_idle_and_not_unknown() {
    let text = "cpus = 1\nicount = true\nlog_size = '1M'\ntrace_mask = ['vm_profile']\n\
        vmprofiler_stack_frames = 1\n\
        [[vm]]\nname = 'ticker'\nprogram = 'ticker'\narguments = [10_000, 2500, 20]";
    let run = Run::start(&arm_lab::Platform::parse(text).unwrap()).finish();
    let profile = run.report("profile");
    let [samples, idle, unknown] =
        ["samples", "idle", "unknown"].map(|n| profile[n].as_u64().unwrap());
    // Each tick is 5 periods of work and 15 of rest.
    assert!(samples.abs_diff(100) < 5 && idle.abs_diff(285) < 5 && unknown < 3, "{profile:#}");
    assert!(
        run.events().iter().all(|event| event.name == "vm_profile" && event.get("num_bt") <= 1)
    );
}

#[test]
#[ignore = "boots QEMU"]
fn secure_addresses_and_arguments_stay_out_of_the_hypervisors_pool() {
    let text = "cpus = 1\nicount = true\nlog_size = '4M'\nrun_for_ms = 3\ntime_slice_us = 200\n\
        vmprofiler_period_us = 50\ntrace_mask = '0xffffffffffffffff'\n\
        [[vm]]\nname = 'sleepy'\nkind = 'secure'\nprogram = 'secure_service'\narguments = [500]\n\
        [[vm]]\nname = 'busy'\nkind = 'secure'\nid = 65518\nprogram = 'secure_service'";
    let events = Run::start(&arm_lab::Platform::parse(text).unwrap()).finish().events();
    for (name, fields) in [("vm_profile", ["pc", "num_bt"]), ("call_enter", ["first", "second"])] {
        let all = named(&events, name);
        assert!(all.len() > 3, "only {} of {name}", all.len());
        for event in all {
            assert_eq!(fields.map(|field| event.get(field)), [0, 0], "{event:?}");
        }
    }
}
