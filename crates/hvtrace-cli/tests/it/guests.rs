//! `--guest`, and files that name each other.

use std::collections::BTreeSet;

use hvtrace_engine::InTimeOrder;
use hvtrace_model::{Activity, Entry, Pairing, SystemId, TaskKey, Trace};
use hvtrace_session::{Basis, Files, OpenedGuest, Session};

use crate::support::{corpus, hvtrace};

const HOST: &str = "samples/guests/tsc.host.hvt";
const GUEST: &str = "samples/guests/tsc.guest.hvt";

#[test]
fn a_guest_takes_the_name_that_is_given_and_a_note_says_how_well_it_fits() {
    let outcome = hvtrace(["info", HOST, "--guest", &format!("web={GUEST}")]);
    assert!(outcome.stderr.contains("the guest of web (the VM of thread 123), aligned by a fit"));
    assert!(outcome.stderr.contains("3,847 of 3,847 events"), "{}", outcome.stderr);
}

#[test]
fn a_guest_that_does_not_fit_is_an_error() {
    let other_run = "samples/guests/agent.guest.hvt";
    assert!(hvtrace(["info", HOST, "--guest", other_run]).error().contains("another run"));
    assert!(hvtrace(["info", GUEST, "--guest", HOST]).error().contains("no vCPU"));
    let named =
        ["info", "samples/guests/monotonic.host.hvt.zst", "--guest", &format!("db={GUEST}")];
    assert!(hvtrace(named).error().contains("no such VM; it has web (VM 112)"));
}

#[test]
fn a_guests_file_is_an_input_and_so_is_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("guest.hvt");
    let original = std::fs::read(format!("../../{GUEST}")).unwrap();
    std::fs::write(&copy, &original).unwrap();
    let path = copy.to_str().unwrap();
    hvtrace(["convert", HOST, "--guest", path, "-o", path]).error();
    assert!(std::fs::read(&copy).unwrap() == original);
}

/// Of the guest's events from the first entry of `vcpu` to its last exit: how many there are, and
/// how many lie between an entry and the next exit.
fn events_in_guest_mode(trace: &Trace, vcpu: TaskKey) -> (usize, usize) {
    let mut running = vec![None; trace.lanes().len()];
    let mut entries = BTreeSet::new();
    let mut exits = BTreeSet::new();
    trace.activities(|origin, time, activity| match *activity {
        Activity::Running(task) => running[origin.lane] = Some(task),
        _ if running[origin.lane] != Some(vcpu) || origin.source != 0 => {}
        Activity::GuestEntry => _ = entries.insert(time),
        Activity::GuestExit { .. } => _ = exits.insert(time),
        _ => {}
    });
    let span = *entries.first().unwrap()..=*exits.last().unwrap();
    let mut counts = (0, 0);
    let mut all = trace.entries();
    while let Some((origin, entry)) = all.next() {
        let is_guests = trace.sources()[origin.source].system.id == SystemId(1);
        if let Entry::Event(event) = entry
            && is_guests
            && span.contains(&event.time)
        {
            let last_entry = entries.range(..=event.time).next_back();
            counts.0 += 1;
            counts.1 += usize::from(last_entry > exits.range(..event.time).next_back());
        }
    }
    counts
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn corpus_intel_guest_is_in_guest_mode_with_the_stored_offset_and_without() {
    let open = |side| {
        let path = corpus().join(format!("intel/intel-pair-{side}.v7.dat.zst"));
        Session::open(&Files::one(path)).unwrap()
    };
    let mut guest = open("guest").trace().clone();
    for is_stored in [true, false] {
        let opened = OpenedGuest { name: "guest".into(), trace: guest.clone(), vm: None };
        let session = open("host").with_guests(vec![opened]).unwrap();
        assert_eq!(session.alignments()[0].basis == Basis::Stored, is_stored);
        assert_eq!(
            events_in_guest_mode(session.trace(), TaskKey::thread(483_882)),
            (89_827, 89_827)
        );
        guest.sources_mut()[0].pairing = Pairing::default();
    }
}

#[test]
fn a_thread_is_selected_by_name_or_id() {
    let pair = ["samples/guests/monotonic.host.hvt.zst", "samples/guests/monotonic.guest.hvt.zst"];
    let run = |command, flags: &[&str]| hvtrace([&[command], &pair[..], flags].concat());
    let threads = |flags: &[&str]| -> Vec<_> {
        let summary = run("summary", &[flags, &["--json"]].concat()).json();
        let rows = summary["vcpus"].as_array().unwrap().iter();
        let mut tids: Vec<_> = rows.map(|row| row["tid"].as_u64().unwrap()).collect();
        tids.sort_unstable();
        tids
    };
    assert_eq!(threads(&["--thread", "?fault"]), [109, 208]);
    assert_eq!(threads(&["--thread", "123,hfault"]), [123, 208]);
    assert_eq!(threads(&["--thread", "123,?fault", "--vm", "web"]), [109, 123]);

    let exits = |thread| run("print", &["--event", "kvm_exit", "--thread", thread]).text();
    assert_eq!(exits("123").matches("kvm_exit").count(), 2_669);
    assert_eq!(exits("hfault").matches("kvm_exit").count(), 0);
    assert!(run("summary", &["--thread", "nobody"]).stderr.contains("--thread selects nothing"));
}
