//! What a traced window adds. It is a recording from the lab, in which `batch` keeps `web` waiting.

use std::fs::{self, File};
use std::path::Path;
use std::sync::{Arc, Mutex};

use hvtrace_analysis::why::{self, CauseKind, Question};
use hvtrace_capture::Report;
use hvtrace_monitor::{Breach, EvidenceFolder, Monitor, Reporter, Tracer, Window};
use hvtrace_session::{Files, Session, Watch};

use crate::simulated::{Host, Metrics, VERSION_2};

const NOISY: &str = "../../samples/faults/kvm-noisy.hvt";
const QUIET: &str = "../../samples/faults/kvm-quiet.hvt";
const RULES: &str = r#"
[[rule]]
name = "web is prompt"
vm = "web"
require = "max(preempted) < 5ms"
"#;

/// Keeps the culprit of each breach, and whether its report was saved.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<(String, bool)>>>);

impl Reporter for Log {
    fn report(&self, breaches: &[Breach], _host: &why::Report) -> String {
        breaches[0].outcome.name.clone()
    }

    fn announce(&self, breach: &Breach, report: Option<&Path>) {
        let (_, cause) = breach.cause().unwrap();
        self.0.lock().unwrap().push((cause.name.clone(), report.is_some()));
    }
}

fn why_of(path: impl AsRef<Path>, vm: &str) -> why::Report {
    let session = Session::open(&Files::one(path.as_ref())).unwrap();
    let mut question = Question::default();
    question.selector.vms = vm.parse().unwrap();
    why::ask(session.trace(), &question)
}

fn take_in(tracer: &mut Tracer, monitor: &Monitor, sample: &str) -> Metrics {
    let recording = Report { events: 1000, lost: 7, ..Report::default() };
    let window = Window::of_file(File::open(sample).unwrap(), recording);
    tracer.take_in(&window, monitor, &[], &Watch::default()).unwrap();
    Metrics(monitor.last_metrics())
}

fn tracer_with_rules(folder: &Path, log: &Log) -> Tracer {
    let folder = EvidenceFolder::open(folder, 1 << 30).unwrap();
    Tracer::new(Default::default()).with_rules(toml::from_str(RULES).unwrap(), folder, log.clone())
}

#[test]
fn windows_add_up_to_what_why_says() {
    let expected = why_of(NOISY, "web");
    let seconds = |ticks: u64| ticks as f64 / expected.hz.unwrap() as f64;
    let id = expected.ranking[0].who.vm.unwrap();
    let mut host = Host::new(VERSION_2);
    host.start_vm(id, "web");
    let monitor = host.monitor();
    let mut tracer = Tracer::new(Default::default());
    take_in(&mut tracer, &monitor, NOISY);
    let metrics = take_in(&mut tracer, &monitor, NOISY);

    let of_web = |name: &str, more: &str| {
        metrics.get(&format!(r#"vm_{name}{{vm="web",id="{id}"{more}}}"#)).expect(&metrics.0)
    };
    let assert_twice = |found: f64, ticks| assert!((found - 2.0 * seconds(ticks)).abs() < 1e-6);
    assert_twice(of_web("traced_seconds_total", ""), expected.duration);
    let to_vcpus = expected.ranking.iter().filter(|row| row.cause.kind == CauseKind::Vcpu);
    let to_vcpus = to_vcpus.map(|row| row.cause.ticks).sum();
    assert!(seconds(to_vcpus) > 0.1);
    assert_twice(of_web("lost_seconds_total", r#",cause="vcpu""#), to_vcpus);
    for row in &expected.kinds {
        let kind = format!(r#",kind="{}""#, row.kind.name());
        let count = of_web("delay_seconds_count", &kind);
        assert_eq!(count, 2.0 * row.time.count as f64);
        assert_twice(of_web("delay_seconds_sum", &kind), row.time.total);
        for bound in [0.0001, 0.001, 0.01, 0.1] {
            let within = of_web("delay_seconds_bucket", &format!(r#"{kind},le="{bound}""#));
            assert!(seconds(row.time.max) > bound * 0.97 || within == count, "{kind} {bound}");
            assert!(
                seconds(row.time.p50) < bound * 1.03 || within <= count / 2.0,
                "{kind} {bound}"
            );
        }
    }
    assert_eq!(metrics.get("trace_lost_events_total"), Some(14.0));
    assert!(!metrics.0.contains("batch"), "a VM that has ended has no series");
}

#[test]
fn a_broken_rule_is_counted_each_time_and_saved_once() {
    let (mut host, log) = (Host::new(VERSION_2), Log::default());
    let (monitor, folder) = (host.monitor(), host.path("evidence"));
    let mut tracer = tracer_with_rules(&folder, &log);
    take_in(&mut tracer, &monitor, QUIET);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);

    take_in(&mut tracer, &monitor, NOISY);
    let metrics = take_in(&mut tracer, &monitor, NOISY);
    assert_eq!(metrics.get(r#"rule_violations_total{rule="web is prompt"}"#), Some(2.0));
    let [(culprit, true)] = &log.0.lock().unwrap()[..] else { panic!("not one saved breach") };
    assert!(culprit.contains("batch"), "{culprit}");

    let mut files: Vec<_> = fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path()).collect();
    files.sort();
    let [trace, report] = &files[..] else { panic!("{files:?}") };
    assert_eq!(fs::read_to_string(report).unwrap(), "web is prompt");
    assert_eq!(why_of(trace, "web").ranking, why_of(NOISY, "web").ranking);
}

#[test]
fn the_cause_is_told_even_if_nothing_can_be_saved() {
    let (mut host, log) = (Host::new(VERSION_2), Log::default());
    let monitor = host.monitor();
    let mut tracer = tracer_with_rules(&host.path("evidence"), &log);
    host.remove("evidence");
    host.write("evidence", "a file in the folder's place");

    let metrics = take_in(&mut tracer, &monitor, NOISY);
    assert_eq!(metrics.get(r#"monitor_errors_total{task="evidence"}"#), Some(1.0));
    assert!(matches!(&log.0.lock().unwrap()[..], [(culprit, false)] if culprit.contains("batch")));
}

#[test]
fn the_packaged_rules_pass_a_quiet_host_and_catch_a_neighbour() {
    let rules = fs::read_to_string("../../packaging/rules.toml").unwrap();
    let mut host = Host::new(VERSION_2);
    let (monitor, log) = (host.monitor(), Log::default());
    let folder = EvidenceFolder::open(host.path("evidence"), 1 << 30).unwrap();
    let rules = toml::from_str(&rules).unwrap();
    let mut tracer = Tracer::new(Default::default()).with_rules(rules, folder, log.clone());
    take_in(&mut tracer, &monitor, QUIET);
    assert!(log.0.lock().unwrap().is_empty());
    take_in(&mut tracer, &monitor, NOISY);
    assert!(log.0.lock().unwrap().iter().any(|(culprit, _)| culprit.contains("batch")));
}
