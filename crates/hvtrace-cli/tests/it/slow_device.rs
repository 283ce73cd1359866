//! A planted fault: the example VMM's mailbox takes 20 ms over each of three lines.

use crate::support::hvtrace;

#[test]
fn why_names_the_slow_handler_first_in_each_of_its_exits() {
    let files = ["kvm", "devices"].map(|part| format!("samples/devices/vmm-slow.{part}.hvt"));
    let report = hvtrace(["why", "--json", "--top", "50", &files[0], &files[1]]).json();
    let delays = report["delays"].as_array().unwrap().iter();
    let fetches: Vec<_> = delays.filter(|it| it["subject"] == "npf at MMIO 0xd0004").collect();
    assert_eq!(fetches.len(), 3);
    for delay in fetches {
        let cause = &delay["causes"][0];
        assert!(delay["kind"] == "long_exit" && delay["alarm"] == true, "{delay}");
        assert!(cause["kind"] == "device" && cause["name"] == "mailbox", "{delay}");
    }
}
