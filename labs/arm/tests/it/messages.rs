//! Threads that exchange messages, and the kernel vocabulary that shows it.

use crate::support::{Event, Run, named, parse_events, platform, run, vcpu};
use crate::tools::{host, json};
use std::collections::{BTreeMap, BTreeSet};

#[test]
#[ignore = "boots QEMU"]
fn every_message_is_sent_received_and_answered() {
    let run = run("messages");
    assert_eq!(run.machine.output_of("client").concat().matches("replies").count(), 2);
    assert_eq!(run.machine.output_of("orphan"), ["no server after 3 replies"]);

    let events = run.events();
    let mut steps = BTreeMap::<u64, Vec<&str>>::new();
    for event in events.iter().filter(|event| event.name.starts_with("message_")) {
        steps.entry(event.get("token")).or_default().push(&event.name["message_".len()..]);
    }
    let count = |wanted: &[&str]| steps.values().filter(|steps| *steps == wanted).count();
    assert_eq!([steps.len(), count(&["send", "receive", "reply"])], [204, 203]);
    assert_eq!(count(&["send", "receive"]), 1);
    let sends =
        |name| named(&events, name).iter().filter(|event| event.fields["number"] == "send").count();
    assert_eq!([sends("call_enter"), sends("call_exit")], [204, 204]);

    let why = run.report("why --kind message_round_trip");
    assert_eq!(why["kinds"][0]["count"], 203);
    assert!(why["caveats"].as_array().unwrap().is_empty(), "{why:#}");
    assert_eq!(vcpu(&run.report("summary"), 2, 0)["name"], "store");
}

#[test]
#[ignore = "boots QEMU"]
fn the_host_starts_it_filters_by_task_and_learns_what_exists() {
    let mut platform = platform("messages");
    platform.partitions[0].arguments = vec![1, 2000, 1 << 20];
    let mut run = Run::start(&platform);
    run.machine.wait_for("orphan ended").unwrap();
    host(&run, "mask --pool {} --logging off").unwrap();

    host(&run, "record --pool {} --tasks store --events -call_exit --max-size 200K -o %/store.hvt")
        .unwrap();
    let kernel = &json(&run, "list --pool {}")["providers"][0];
    assert!(kernel["logging"] == false && kernel["tasks"].is_null(), "{kernel}");
    run.machine.kill();

    let events = parse_events(&host(&run, "print --json %/store.hvt").unwrap());
    let all = |name, field: &str| -> BTreeSet<_> {
        named(&events, name).into_iter().map(|it: &Event| it.fields[field].to_string()).collect()
    };
    assert!(all("message_send", "server").iter().eq(["2"]));
    assert!(all("call_enter", "number").iter().eq(["\"receive\"", "\"reply\""]));
    assert!(all("call_exit", "number").is_empty());
    assert!(all("thread_info", "pid").iter().eq(["0", "1", "2", "3", "4"]));
    let summary = json(&run, "summary %/store.hvt");
    assert!(vcpu(&summary, 0, 1)["running"].as_u64() > Some(0), "others still have their time");
    assert!(vcpu(&summary, 4, 0)["offline"].as_u64() > Some(0), "it ended before the recording");
}
