//! A guest's trace under its VM, on its host's clock.

use hvtrace_engine::{Fact, Observer, Stretch, Usage, replay};
use hvtrace_formats::linux::{self, TscReading};
use hvtrace_formats::testing::{OwnedEntry, entries_of};
use hvtrace_formats::{Input, hvt, open_input};
use hvtrace_model::{Hosting, Mark, System, SystemId, TaskKey, Trace};
use hvtrace_session::{Basis, Files, OpenError, OpenedGuest, Session, Unaligned};

use crate::nested::{Random, START, Vcpu, guest, host};
use crate::support::{GHZ, events, notes, sample};

const MS: u64 = 1_000_000;

pub fn attach(host: &Trace, guest: Trace, vm: Option<&str>) -> Result<Session, Unaligned> {
    let vm = vm.map(|vm| vm.parse().unwrap());
    let guests = vec![OpenedGuest { name: "guest".into(), trace: guest, vm }];
    Session::from(host.clone()).with_guests(guests).map_err(|error| match error {
        OpenError::Guest { why, .. } => why,
        other => panic!("{other}"),
    })
}

/// The times of the second system's events, in order.
pub fn guest_times(trace: &Trace) -> Vec<u64> {
    let lanes = trace.lanes();
    let is_guests = |cpu| lanes.iter().any(|lane| lane.cpu == cpu && lane.system == SystemId(1));
    events(trace).into_iter().filter(|&(cpu, _)| is_guests(cpu)).map(|(_, time)| time).collect()
}

fn guest_system(session: &Session) -> &System {
    &session.trace().sources().last().unwrap().system
}

/// The most by which any of the guest's events is from where it belongs.
pub fn error(session: &Session, mut truth: Vec<u64>) -> u64 {
    truth.sort_unstable();
    let found = guest_times(session.trace());
    assert_eq!(found.len(), truth.len());
    found.iter().zip(truth).map(|(found, truth)| found.abs_diff(truth)).max().unwrap()
}

fn all_events(vcpus: &[Vcpu]) -> Vec<u64> {
    vcpus.iter().flat_map(|vcpu| vcpu.events.clone()).collect()
}

fn bound(session: &Session) -> u64 {
    match session.alignments()[0].basis {
        Basis::Fitted { bound } => bound,
        Basis::Stored => panic!("it was not fitted"),
    }
}

fn assert_all_in_guest_mode(session: &Session, at_least: u64) {
    let alignment = &session.alignments()[0];
    assert_eq!(alignment.in_guest_mode, alignment.checked);
    assert!(alignment.checked >= at_least, "{alignment:?}");
}

fn random_vm(random: &mut Random, vcpus: u64) -> Vec<Vcpu> {
    (0..vcpus).map(|_| Vcpu::random(random, 300 * MS)).collect()
}

#[test]
fn a_fit_finds_the_vm_and_is_within_its_bound_of_any_true_clock() {
    for seed in 0..6 {
        let random = &mut Random(seed);
        let other = random_vm(random, 2);
        let mut own = random_vm(random, 1 + seed % 3);
        let host = host(&[("db", &other), ("web", &own)]);
        // The guest records for only part of the time.
        let from = START + random.within(0..60 * MS);
        own.iter_mut().for_each(|vcpu| vcpu.events.retain(|&time| time >= from));
        let boot = random.within(0..START);
        let drift = (random.within(0..300) as f64 - 150.0) * 1e-6;
        let clock = |time: u64| ((time - boot) as f64 * (1.0 + drift)) as u64;

        let session = attach(&host, guest(&own, clock), None).unwrap();
        assert!(error(&session, all_events(&own)) <= bound(&session), "seed {seed}");
        assert!(bound(&session) < 5_000, "seed {seed}");
        assert_all_in_guest_mode(&session, 200);
        let system = guest_system(&session);
        assert_eq!((system.id, system.name.as_deref()), (SystemId(1), Some("web")));
        let hosting = system.host.as_ref().unwrap();
        assert_eq!(hosting.vm, Some(2));
        assert_eq!(hosting.vcpus[&0], TaskKey::new(2, 0));
        assert_eq!(hosting.vcpus.len(), own.len());
    }
}

#[test]
fn a_rounded_rate_and_a_texts_microseconds_are_allowed_for() {
    let own = random_vm(&mut Random(1), 1);
    let rounded = |time: u64| (time as f64 * 1.002) as u64 / 1_000 * 1_000;
    let session = attach(&host(&[("web", &own)]), guest(&own, rounded), None).unwrap();
    assert!(error(&session, all_events(&own)) < 3_000);
}

#[test]
fn a_guest_from_another_run_is_refused() {
    for seed in 0..2 {
        let random = &mut Random(seed);
        let host = host(&[("web", &random_vm(random, 1))]);
        let refusal = attach(&host, guest(&random_vm(random, 1), |time| time), None).err();
        assert_eq!(refusal, Some(Unaligned::NoFit), "seed {seed}");
    }
}

#[test]
fn a_guest_that_fits_at_every_tick_or_logs_too_little_is_refused() {
    let ticking = [Vcpu::ticking(200 * MS)];
    let refusal = attach(&host(&[("web", &ticking)]), guest(&ticking, |time| time), None).err();
    assert_eq!(refusal, Some(Unaligned::Ambiguous));

    let mut own = random_vm(&mut Random(2), 1);
    let host = host(&[("web", &own)]);
    own[0].events = own[0].events.iter().copied().step_by(60).collect();
    assert_eq!(attach(&host, guest(&own, |time| time), None).err(), Some(Unaligned::Ambiguous));
}

#[test]
fn a_name_chooses_among_vms_that_fit_alike() {
    let own = random_vm(&mut Random(3), 1);
    let host = host(&[("a", &own), ("b", &own)]);
    let with = |vm| attach(&host, guest(&own, |time| time - GHZ), vm);
    let both = vec!["a (VM 1)".to_string(), "b (VM 2)".to_string()];
    assert_eq!(with(None).err(), Some(Unaligned::SeveralVms(both.clone())));
    assert_eq!(with(Some("c")).err(), Some(Unaligned::NoSuchVm(both)));
    let session = with(Some("b")).unwrap();
    assert_eq!(session.alignments()[0].vm, "b (VM 2)");

    let again = attach(session.trace(), guest(&own, |time| time), Some("b"));
    assert_eq!(again.err(), Some(Unaligned::Taken("b (VM 2)".into())));
}

#[test]
fn time_that_only_one_side_recorded_is_masked_on_the_other() {
    let own = random_vm(&mut Random(4), 1);
    let mut later = own.clone();
    later[0].runs.drain(..20);
    let session = attach(&host(&[("web", &later)]), guest(&own, |time| time), None).unwrap();
    let guest_start = guest_times(session.trace())[0];
    let host_start = later[0].runs[0].0;
    let masked = [
        OwnedEntry::Mark(guest_start, Mark::Masked(true)),
        OwnedEntry::Mark(host_start, Mark::Masked(false)),
    ];
    assert_eq!(entries_of(&session.trace().tracks()[0])[..2], masked);
}

/// The sample's host, as if it had stored that its guest's TSC is half its own plus `offset`, and
/// the sample's guest with readings of such a TSC. The sample's own TSCs run at 1 GHz.
fn with_stored_offsets(offset: i64) -> (Trace, Trace, Vec<u64>) {
    let mut host = sample("guests/monotonic.host.hvt.zst").trace().clone();
    let mut guest = sample("guests/monotonic.guest.hvt.zst").trace().clone();
    let own_times: Vec<_> = events(&guest).into_iter().map(|(_, time)| time).collect();
    let truth = guest_times(attach(&host, guest.clone(), None).unwrap().trace());

    let host_tsc = |time: u64| 3 * time;
    let guest_tsc = |time: u64| host_tsc(time) / 2 - 1_000;
    let ends = [0, truth.len() - 1];
    let vm = host.sources()[0].groups[0].id;
    let vcpu = linux::Vcpu {
        vm,
        tid: Some(123),
        tsc_offset: Some(offset),
        tsc_ratio: Some(1 << 47),
        tsc_fraction_bits: Some(48),
        ..Default::default()
    };
    let tsc = ends.map(|end| TscReading { tsc: host_tsc(truth[end]), time: truth[end] }).into();
    linux::Host { vcpus: vec![vcpu], tsc, ..Default::default() }.store(&mut host.sources_mut()[0]);
    let tsc =
        ends.map(|end| TscReading { tsc: guest_tsc(truth[end]), time: own_times[end] }).into();
    linux::Host { tsc, ..Default::default() }.store(&mut guest.sources_mut()[0]);
    (host, guest, truth)
}

#[test]
fn a_stored_tsc_offset_and_ratio_are_applied_and_a_wrong_one_is_not() {
    let (host, guest, truth) = with_stored_offsets(-1_000);
    let session = attach(&host, guest, None).unwrap();
    assert_eq!(session.alignments()[0].basis, Basis::Stored);
    assert!(error(&session, truth) <= 2);

    for wrong_by in [30_000, 200 * MS as i64] {
        let (host, guest, truth) = with_stored_offsets(-1_000 + wrong_by);
        let session = attach(&host, guest, None).unwrap();
        assert!(error(&session, truth) <= 2 * bound(&session));
    }
}

fn open(paths: &[&str], guests: &[&str]) -> Result<Session, OpenError> {
    let path = |name: &&str| format!("../../samples/guests/{name}");
    let guests = guests.iter().map(|name| path(name).parse().unwrap()).collect();
    let paths = paths.iter().map(|name| path(name).into()).collect();
    Session::open(&Files { paths, guests, ..Files::default() })
}

#[test]
fn files_that_name_each_other_need_no_flag_in_either_order() {
    for paths in [["tiny.host.dat", "tiny.guest.dat"], ["tiny.guest.dat", "tiny.host.dat"]] {
        let session = open(&paths, &[]).unwrap();
        let start = 900 * GHZ;
        let truth = [start + MS / 2, start + 3 * MS / 2, start + 5 * MS / 2];
        assert_eq!(guest_times(session.trace()), truth);
        let hosting = guest_system(&session).host.as_ref().unwrap();
        assert_eq!(hosting.vcpus, [(0, TaskKey::thread(7101))].into());
        assert!(!notes(session.trace()).contains(&"time_shift"));
    }
    assert!(notes(open(&["tiny.guest.dat"], &[]).unwrap().trace()).contains(&"time_shift"));
}

/// The guest's own times, plus `offset`.
fn shifted(guest: &str, offset: u64) -> Vec<u64> {
    events(open(&[guest], &[]).unwrap().trace()).into_iter().map(|(_, it)| it + offset).collect()
}

#[test]
fn a_converted_pair_of_trace_cmds_keeps_its_offset() {
    let session = open(&["agent.host.hvt", "agent.guest.hvt"], &[]).unwrap();
    assert_eq!(session.alignments()[0].basis, Basis::Stored);
    assert_eq!(error(&session, shifted("agent.guest.hvt", 4_209_222_416)), 0);
    assert_eq!(guest_system(&session).host.as_ref().unwrap().vcpus[&0], TaskKey::thread(123));
    assert_all_in_guest_mode(&session, 3_000);
}

#[test]
fn the_tsc_offset_of_a_real_guest_is_found_from_its_events() {
    let session = open(&["tsc.host.hvt"], &["tsc.guest.hvt"]).unwrap();
    assert!(error(&session, shifted("tsc.guest.hvt", 4_217_191_236)) <= bound(&session));
    assert!(bound(&session) < 5_000);
    assert_all_in_guest_mode(&session, 3_800);
}

#[test]
fn a_guest_that_is_merely_named_beside_its_host_is_not_placed_by_the_wall_clock() {
    let session = open(&["monotonic.guest.hvt.zst", "monotonic.host.hvt.zst"], &[]).unwrap();
    assert_all_in_guest_mode(&session, 2_000);
    assert_eq!(notes(session.trace()), ["guest_aligned"]);

    let alone = open(&["monotonic.guest.hvt.zst"], &[]).unwrap();
    let by_guest = alone.trace().clock.wall_ns(events(alone.trace())[0].1).unwrap();
    let by_host = session.trace().clock.wall_ns(guest_times(session.trace())[0]).unwrap();
    assert!((by_host - by_guest).abs_diff(132_845_233) < 20_000, "{}", by_host - by_guest);
}

#[test]
fn real_guests_of_the_same_workload_in_other_runs_are_refused() {
    let pairs = [
        ("tsc.host.hvt", "monotonic.guest.hvt.zst"),
        ("monotonic.host.hvt.zst", "tsc.guest.hvt"),
        ("tsc.host.hvt", "agent.guest.hvt"),
    ];
    for (host, guest) in pairs {
        let refusal = open(&[host], &[guest]).err();
        assert!(matches!(refusal, Some(OpenError::Guest { .. })), "{host} and {guest}");
    }
}

#[test]
fn a_host_and_its_guest_stay_aligned_in_one_converted_file() {
    let session = open(&["tsc.host.hvt"], &["tsc.guest.hvt"]).unwrap();
    let bytes = hvt::write_trace(session.trace(), Vec::new(), hvt::Codec::None).unwrap();
    let file = open_input(&Input::from_bytes("both.hvt", bytes), &Default::default()).unwrap();
    let reopened = Session::from(file);
    assert_eq!(events(reopened.trace()), events(session.trace()));
    assert_eq!(guest_system(&reopened), guest_system(&session));
}

/// Gathers the stretches in which a guest's own code ran.
struct InGuest(Vec<Stretch>);

impl Observer for InGuest {
    fn observe(&mut self, fact: Fact<'_>) {
        if let Fact::Stretch(stretch) = fact
            && stretch.usage == Usage::Guest
        {
            self.0.push(*stretch);
        }
    }
}

#[test]
fn a_made_up_guest_is_fitted_to_a_real_xen_domain_with_exits_or_without() {
    const XEN_HZ: u128 = 2_596_139_000;
    let xen = sample("xen/noisy-neighbour.xentrace.zst");
    let mut stretches = InGuest(Vec::new());
    let (machine, _) = replay(xen.trace(), &Default::default(), &mut stretches);
    for domain in [1, 2] {
        let task = machine.find_on(0, TaskKey::new(domain, 0));
        let own = stretches.0.iter().filter(|it| it.task.map(|id| machine.resolve(id)) == task);
        let middles = own.map(|it| it.period.start.ticks().midpoint(it.period.end.ticks()));
        let vcpu = [Vcpu { runs: Vec::new(), events: middles.collect() }];
        let nanoseconds = |ticks: u64| (u128::from(ticks) * u128::from(GHZ) / XEN_HZ) as u64;

        let name = domain.to_string();
        let session = attach(xen.trace(), guest(&vcpu, nanoseconds), Some(&name)).unwrap();
        assert!(error(&session, all_events(&vcpu)) <= bound(&session), "domain {domain}");
    }
}

/// One recording that holds both, as a recorder leaves it when it finds no clock offset.
fn recorded_together(mut host: Trace, mut guest: Trace) -> Session {
    let hosting = Hosting { vm: Some(1), ..Hosting::default() };
    guest.sources_mut()[0].system =
        System { id: SystemId(1), name: Some("web".into()), host: Some(hosting) };
    let unchanged = Default::default();
    host.add_file(&guest, |_| &unchanged);
    Session::from(host.recorded_together())
}

#[test]
fn a_guest_in_its_hosts_file_is_fitted() {
    let own = random_vm(&mut Random(5), 2);
    let session = recorded_together(host(&[("web", &own)]), guest(&own, |time| time - 7 * GHZ));
    assert!(error(&session, all_events(&own)) <= bound(&session));
    assert_eq!(notes(session.trace()), ["guest_aligned"]);
}

#[test]
fn a_lying_guest_in_its_hosts_file_spoils_only_its_own_part() {
    let own = random_vm(&mut Random(6), 1);
    let host = host(&[("web", &own)]);
    let session = recorded_together(host.clone(), guest(&own, |time| (time - START) * 1_000));
    let all = events(session.trace());
    let hosts_own: Vec<_> = all.iter().copied().filter(|&(cpu, _)| cpu == 0).collect();
    assert_eq!(hosts_own, events(&host));
    assert!(all.last().unwrap().1 < START + 3 * GHZ);
    assert_eq!(guest_system(&session).host, None);
    assert_eq!(notes(session.trace()), ["guest_cut", "guest_unaligned"]);
}
