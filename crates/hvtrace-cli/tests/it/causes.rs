//! `why` names the cause that was planted, and accuses nobody else.

use std::path::Path;

use serde_json::Value;

use crate::support::{corpus, hvtrace};

/// The answer of `why --json`.
struct Answer(Value);

impl Answer {
    fn of(files: &[&Path]) -> Self {
        let flags = ["why", "--json"].map(Path::new);
        Self(hvtrace(flags.iter().chain(files)).json())
    }

    fn to_case(name: &str) -> Self {
        Self::of(&[&Path::new("samples/cases/answers").join(name)])
    }

    fn to_ticket(name: &str) -> Self {
        Self::of(&[&corpus().join("tickets").join(name)])
    }

    fn headline(&self) -> String {
        let lines = self.0["headline"].as_array().unwrap().iter();
        lines.map(|line| line.as_str().unwrap()).collect::<Vec<_>>().join("\n")
    }

    fn milliseconds(&self, ticks: &Value) -> f64 {
        ticks.as_f64().unwrap() / self.0["hz"].as_f64().unwrap() * 1e3
    }

    fn list(&self, key: &str) -> &[Value] {
        self.0[key].as_array().unwrap()
    }

    fn pattern(&self, kind: &str) -> Option<&Value> {
        self.list("patterns").iter().find(|pattern| pattern["kind"] == kind)
    }

    /// Asserts that the first finding has this kind, and that the ticket's lines have these words.
    #[track_caller]
    fn blames(&self, kind: &str, words: &[&str]) -> &Value {
        let headline = self.headline();
        assert_eq!(self.0["verdict"], "alarm", "{headline}");
        assert_eq!(self.0["main_cause"]["cause"]["kind"], kind, "{headline}");
        assert!(words.iter().all(|word| headline.contains(word)), "{words:?} in {headline}");
        &self.0["findings"][0]
    }

    /// Asserts that `ticks` are within a tenth of the truth.
    #[track_caller]
    fn assert_near(&self, ticks: &Value, truth_ms: f64) {
        let found = self.milliseconds(ticks);
        assert!((found - truth_ms).abs() <= truth_ms / 10.0, "{found} ms for {truth_ms} ms");
    }

    #[track_caller]
    fn assert_innocent(&self, name: &str) {
        let alarming = self.list("patterns").iter().filter(|pattern| pattern["alarm"] == true);
        assert!(!self.headline().contains(name), "{}", self.headline());
        assert!(alarming.clone().all(|it| !it["text"].as_str().unwrap().contains(name)));
    }
}

#[test]
fn a_runnable_task_that_gives_way_to_idle_is_throttled() {
    let answer = Answer::to_case("throttled.txt");
    let finding = answer.blames("throttled", &["inferred", "cpu.max"]);
    assert_eq!(finding["cause"]["inferred"], true);
}

#[test]
fn a_neighbour_that_takes_a_throttled_vms_cpu_is_not_blamed() {
    let answer = Answer::to_case("throttled-beside-neighbour.txt");
    answer.blames("throttled", &["went idle"]);
    assert!(answer.pattern("noisy_neighbour").is_none());
}

#[test]
fn a_sleep_in_an_exit_for_vector_17_is_the_penalty_for_a_split_lock() {
    let answer = Answer::to_case("sleep-in-exit.txt");
    let finding = answer.blames("kernel_wait", &["split lock", "EXCEPTION_NMI"]);
    assert_eq!(finding["count"], 5);
    answer.assert_near(&finding["worst"]["ticks"], 11.0);
}

#[test]
fn a_starved_vhost_threads_wait_is_its_vms() {
    let answer = Answer::to_case("starved-vhost.txt");
    let finding = answer.blames("thread", &["hog"]);
    answer.assert_near(&finding["worst"]["ticks"], 90.0);
}

#[test]
fn faults_of_one_instruction_at_one_address_are_a_loop() {
    let answer = Answer::to_case("fault-loop.txt.zst");
    let pattern = answer.pattern("fault_loop").unwrap();
    assert_eq!((&pattern["alarm"], &pattern["count"]), (&true.into(), &300.into()));
}

#[test]
fn a_guest_that_is_always_found_at_one_address_gets_a_remark() {
    let answer = Answer::to_case("one-address.txt");
    assert_eq!(answer.pattern("one_address").unwrap()["alarm"], false);
    assert_eq!(answer.0["alarms"], 0);
}

#[test]
fn a_stopped_vcpu_is_told_by_its_error() {
    let answer = Answer::to_case("vm-stopped.txt");
    assert_eq!(answer.0["verdict"], "alarm");
    assert!(answer.headline().contains("stopped with KVM_EXIT_INTERNAL_ERROR"));
}

#[test]
fn timerlat_events_are_late_timers() {
    let answer = Answer::to_case("timerlat.txt");
    let worst = &answer.list("delays")[0];
    assert_eq!((&worst["kind"], &worst["alarm"]), (&"timer_latency".into(), &true.into()));
    answer.assert_near(&worst["duration"], 7.2);
}

#[test]
fn a_worker_that_never_wakes_from_the_kernel_has_hung_its_io() {
    let answer = Answer::to_case("hung-worker.txt");
    answer.blames("kernel_wait", &[]);
    let worst = &answer.list("delays")[0];
    assert_eq!((&worst["kind"], &worst["finished"]), (&"io_latency".into(), &false.into()));
}

#[test]
fn a_slow_or_hung_disk_is_found_in_a_trace_that_gives_no_processes() {
    for case in ["hung-disk.txt", "slow-disk-no-kick.txt"] {
        Answer::to_case(case).blames("disk", &[]);
    }
}

#[test]
fn the_cpu_that_pulls_a_preempted_vcpu_over_is_not_blamed() {
    let answer = Answer::to_case("pulled.txt");
    answer.blames("thread", &["rthog"]);
    answer.assert_innocent("nginx");
}

#[test]
fn an_inferred_quota_does_not_hide_a_neighbour_that_follows_it() {
    let answer = Answer::to_case("quota-then-neighbour.txt");
    answer.blames("throttled", &[]);
    let neighbour = &answer.list("findings")[1];
    assert!(neighbour["text"].as_str().unwrap().contains("rthog"));
    answer.assert_near(&neighbour["worst"]["ticks"], 60.0);
}

#[test]
fn a_vcpu_that_is_unplugged_is_not_paused() {
    assert_eq!(Answer::to_case("unplugged.txt").0["alarms"], 0);
}

/// The longest delays of a guest's thread, each with the cause that took most of it.
fn stalls(answer: &Answer, thread: &str) -> Vec<(f64, String, String)> {
    let is_its = |delay: &&Value| delay["label"].as_str().unwrap().contains(thread);
    let alarms = answer.list("delays").iter().filter(|delay| delay["alarm"] == true);
    let stall = |delay: &Value| {
        let cause = &delay["causes"][0];
        let [side, name] = ["side", "name"].map(|key| cause[key].as_str().unwrap().to_owned());
        (answer.milliseconds(&delay["duration"]), side, name)
    };
    alarms.filter(is_its).map(stall).collect()
}

#[track_caller]
fn assert_stalls(files: [&str; 2], thread: &str, truths: &[(f64, &str, &str)]) {
    let arguments = ["why", "--json", "--top", "100", files[0], "--guest"];
    let answer = Answer(hvtrace(arguments.iter().chain([&files[1]])).json());
    let found = stalls(&answer, thread);
    for &(duration, side, culprit) in truths {
        let matches = |(ms, its_side, name): &(f64, String, String)| {
            (ms - duration).abs() < 1.0 && its_side == side && name.contains(culprit)
        };
        assert!(found.iter().any(matches), "{duration} ms by {culprit} in {found:?}");
    }
}

#[test]
fn a_wait_behind_a_guests_thread_is_the_hosts_while_the_vcpu_has_no_cpu() {
    let files = ["samples/guests/agent.host.hvt", "samples/guests/agent.guest.hvt"];
    assert_stalls(files, "encoder", &[(51.1, "host", "hfault")]);
}

#[test]
fn a_late_timer_in_a_guest_goes_to_the_side_that_caused_it() {
    let files = ["samples/guests/tsc.host.hvt", "samples/guests/tsc.guest.hvt"];
    let truths = [
        (21.7, "guest", "gfault"),
        (28.2, "guest", "gfault"),
        (41.2, "host", "hfault"),
        (41.0, "host", "hfault"),
    ];
    assert_stalls(files, "app", &truths);
}

#[test]
fn two_recordings_with_wrong_wall_clocks_give_each_stall_to_its_side() {
    let files = ["samples/guests/monotonic.host.hvt.zst", "samples/guests/monotonic.guest.hvt.zst"];
    assert_stalls(files, "app", &[(21.6, "guest", "gfault"), (22.6, "guest", "gfault")]);
    // This guest recorded no timers, so the host's stalls show only as its vCPU's.
    assert_stalls(files, "vCPU 0", &[(47.1, "host", "hfault"), (46.3, "host", "hfault")]);
}

#[test]
fn the_headline_shares_a_guests_lost_time_between_the_two_sides() {
    let files = ["samples/guests/monotonic.host.hvt.zst", "samples/guests/monotonic.guest.hvt.zst"];
    let headline = Answer::of(&files.map(Path::new)).headline();
    let share = |words| -> f64 {
        let (_, rest) = headline.split_once(words).unwrap();
        rest.split('%').next().unwrap().parse().unwrap()
    };
    assert!((40.0..60.0).contains(&share("the guest took ")), "{headline}");
    assert!((40.0..60.0).contains(&share("and the host ")), "{headline}");
}

/// Both files of a ticket: the recorder's older defaults, and trace-cmd with every event of use.
fn both(name: &str) -> [Answer; 2] {
    ["hvt.zst", "rich.dat.zst"].map(|ending| Answer::to_ticket(&format!("{name}.{ending}")))
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn corpus_quiet_ticket_raises_no_alarm() {
    for answer in both("quiet") {
        assert_eq!(answer.0["verdict"], "no_alarm", "{}", answer.headline());
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn corpus_real_time_neighbour_is_named_with_its_priority() {
    for answer in both("fifo") {
        let finding = answer.blames("thread", &["rtpoll", "real-time"]);
        answer.assert_near(&finding["worst"]["ticks"], 40.0);
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn corpus_quota_is_named_and_the_bystander_is_not() {
    for (name, throttled_ms) in [("quota", 1010.0), ("quota-bystander", 960.0)] {
        let [default, rich] = both(name);
        assert_eq!(default.blames("throttled", &[])["cause"]["inferred"], true);
        let finding = rich.blames("throttled", &[]);
        assert_eq!(finding["cause"]["inferred"], false);
        rich.assert_near(&finding["ticks"], throttled_ms);
        default.assert_innocent("backup");
        rich.assert_innocent("backup");
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn corpus_slow_disk_is_named_where_its_requests_were_recorded() {
    let [default, rich] = both("slow-disk");
    assert_eq!(default.0["verdict"], "cannot_tell");
    rich.assert_near(&rich.blames("disk", &["253:1"])["worst"]["ticks"], 40.0);
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn corpus_starved_iothread_waits_for_the_real_time_thread() {
    for answer in both("iothread-starved") {
        let finding = answer.blames("thread", &["rtpoll"]);
        answer.assert_near(&finding["worst"]["ticks"], 80.0);
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn corpus_swapping_is_a_wait_for_memory() {
    for answer in both("swap") {
        answer.blames("memory", &[]);
    }
    let answer = Answer::to_ticket("swap-async.rich.dat.zst");
    assert!(answer.blames("memory", &[])["count"].as_u64().unwrap() > 170);
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn corpus_pauses_are_told_by_their_signal_or_freezer() {
    for (name, how) in [("sigstop", "SIGSTOP"), ("freeze", "freezer")] {
        let [default, rich] = both(name);
        default.assert_near(&default.blames("paused", &[])["worst"]["ticks"], 400.0);
        rich.assert_near(&rich.blames("paused", &[how])["worst"]["ticks"], 400.0);
    }
}
