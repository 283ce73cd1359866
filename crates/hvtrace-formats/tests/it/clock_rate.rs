//! A clock rate that no file states.

use hvtrace_formats::{Input, OpenOptions, hvt, open, open_input};
use hvtrace_model::{Place, Trace, Track};

const XEN: &str = "../../samples/xen/noisy-neighbour.xentrace.zst";
const XEN_HZ: u64 = 2_596_139_000;

fn reopened(trace: &Trace, hz: Option<u64>) -> Trace {
    let bytes = hvt::write_trace(trace, Vec::new(), hvt::Codec::None).unwrap();
    open_input(&Input::from_bytes("a.hvt", bytes), &OpenOptions { hz, ..Default::default() })
        .unwrap()
}

/// The rate that is inferred from the events of a Linux sample with these names, once they are put
/// on a counter of 2.5 GHz.
fn inferred_from(sample: &str, names: &[&str]) -> Option<u64> {
    let trace = open(format!("../../samples/{sample}"), &OpenOptions::default()).unwrap();
    let mut source = trace.sources()[0].clone();
    source.clock = Default::default();
    let ids: Vec<_> =
        names.iter().flat_map(|name| source.schema.named(name)).map(|it| it.id).collect();
    let mut counted = Trace::new("test");
    counted.add_source(source, trace.interpreters(0).clone());
    counted.add_track(Track::in_memory(0, Place::Cpu(0), |kept| {
        let mut reader = trace.tracks()[0].reader();
        let mut batch = Default::default();
        while reader.read(&mut batch) {
            for entry in batch.iter() {
                if let hvtrace_model::Entry::Event(event) = entry
                    && ids.contains(&event.id)
                {
                    kept.push_copy(event.time * 5 / 2, event.id, event.payload);
                }
            }
        }
    }));
    reopened(&counted, None).clock.hz
}

#[test]
fn xens_switches_give_the_rate_and_a_given_one_outranks_it_even_after_converting() {
    let trace = open(XEN, &OpenOptions::default()).unwrap();
    assert!(trace.clock.hz.unwrap().abs_diff(XEN_HZ) < XEN_HZ / 1000);
    assert!(trace.diagnostics.all().iter().any(|note| note.kind == "clock_rate"));
    assert_eq!(reopened(&trace, None).clock.hz, trace.clock.hz);

    let given = reopened(&trace, Some(XEN_HZ));
    assert_eq!((given.clock.hz, given.clock.is_rate_inferred), (Some(XEN_HZ), false));
}

#[test]
fn linuxs_timers_or_halts_give_the_rate_and_other_events_give_none() {
    let cases: [(_, &[_]); 2] = [
        ("guests/tsc.guest.hvt", &["hrtimer_expire_entry"]),
        ("guests/tsc.host.hvt", &["kvm_exit", "kvm_vcpu_wakeup"]),
    ];
    for (sample, names) in cases {
        let hz = inferred_from(sample, names).unwrap();
        assert!(hz.abs_diff(2_500_000_000) < 2_500_000, "{hz} from {names:?}");
    }
    assert_eq!(inferred_from("guests/tsc.host.hvt", &["kvm_exit", "sched_switch"]), None);
}

#[test]
fn run_times_give_the_rate_unless_they_disagree() {
    let rate = |ticks_a_ns: fn(u64) -> u64| {
        let mut text = String::from(
            "a-7 [000] 1000: sched_switch: prev_comm=a prev_pid=7 prev_prio=120 prev_state=S ==> \
             next_comm=b next_pid=8 next_prio=120\n",
        );
        let mut time = 1000;
        for step in 1..40 {
            let ns = step * 100_000;
            time += ns * ticks_a_ns(step);
            text +=
                &format!("b-8 [000] {time}: sched_stat_runtime: comm=b pid=8 runtime={ns} [ns]\n");
        }
        open_input(&Input::from_bytes("a.txt", text.into_bytes()), &OpenOptions::default())
            .unwrap()
            .clock
            .hz
    };
    assert_eq!(rate(|_| 3), Some(3_000_000_000));
    assert_eq!(rate(|step| 2 + step % 3), None);
}
