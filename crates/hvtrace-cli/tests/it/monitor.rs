//! `hvtrace monitor`, without tracing. The lab test `monitor-lab` has VMs, tracing and Prometheus.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use crate::support::{command, hvtrace};

/// Starts a monitor on a free port, and returns its address.
fn serving(flags: &[&str]) -> (Child, String) {
    let mut monitor = command();
    monitor.args(["monitor", "--kvm", "--budget", "0", "--listen", "0"]).args(flags);
    let mut monitor = monitor.stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(monitor.stderr.take().unwrap()).lines();
    let address = said.find_map(|line| {
        let line = line.unwrap();
        Some(line.split_once("http://")?.1.strip_suffix("/metrics")?.to_owned())
    });
    (monitor, address.unwrap())
}

fn get(address: &str, path: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

fn terminate(mut monitor: Child) {
    let pid = rustix::process::Pid::from_child(&monitor);
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    assert!(monitor.wait().unwrap().success());
}

#[test]
fn once_prints_the_metrics_and_traces_nothing() {
    let metrics = hvtrace(["monitor", "--kvm", "--once"]).text();
    assert!(metrics.contains("# TYPE hvtrace_vms gauge\n"), "{metrics}");
    assert!(metrics.contains("\nhvtrace_traced_seconds_total 0\n"), "{metrics}");
}

#[test]
fn once_serves_one_scrape_on_loopback() {
    let (mut monitor, address) = serving(&["--once"]);
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    assert!(get(&address, "/").starts_with("HTTP/1.1 404"));
    let answer = get(&address, "/metrics");
    assert!(answer.contains("text/plain; version=0.0.4") && answer.contains("\nhvtrace_vms "));
    assert!(monitor.wait().unwrap().success());
}

#[test]
fn clients_that_stall_keep_no_scraper_out() {
    let (monitor, address) = serving(&[]);
    let stalled: Vec<_> = (0..100).map(|_| TcpStream::connect(&address).unwrap()).collect();
    let answer = get(&address, "/metrics");
    terminate(monitor);
    assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
    drop(stalled);
}

#[test]
fn a_text_file_on_a_full_disk_is_counted_and_stops_nothing() {
    let (monitor, address) = serving(&["--textfile", "/dev/full", "--interval", "10ms"]);
    while get(&address, "/metrics").contains("errors_total{task=\"textfile\"} 0\n") {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    assert!(get(&address, "/metrics").starts_with("HTTP/1.1 200"));
    terminate(monitor);
}

#[test]
fn a_text_file_replaces_its_predecessor_but_no_trace() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("hvtrace.prom");
    let write = ["monitor", "--kvm", "--once", "--textfile", path.to_str().unwrap()];
    for _ in 0..2 {
        assert_eq!(hvtrace(write).text(), "");
        assert!(fs::read_to_string(&path).unwrap().starts_with("# HELP hvtrace_vms "));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
    fs::write(&path, include_bytes!("../../../../samples/faults/kvm-noisy.hvt")).unwrap();
    assert!(hvtrace(write).error().contains("is a trace"));
}

#[test]
fn slips_are_refused_at_the_start() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    for (flags, cause) in [
        (["--listen", &taken], "cannot listen on"),
        (["--listen", "99999"], "expected HOST:PORT"),
        (["--textfile", "no/such/folder.prom"], "no/such"),
        (["--rules", "README.md"], "README.md"),
        (["--evidence", "folder"], "--rules"),
        (["--budget", "101"], "0 to 100"),
    ] {
        let error = hvtrace(["monitor", "--kvm"].into_iter().chain(flags)).error();
        assert!(error.contains(cause), "{flags:?}: {error}");
    }
}
