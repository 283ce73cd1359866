//! The viewer's server, without a browser. The page's tests are in `web/tests`.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

const HVTRACE: &str = env!("CARGO_BIN_EXE_hvtrace");

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../samples").join(name)
}

struct Served {
    child: Child,
    host: String,
    token: String,
}

impl Served {
    fn start(trace: &Path, cache: &Path) -> Self {
        let mut command = Command::new(HVTRACE);
        command.args(["view", "--no-open"]).arg(trace).env("XDG_CACHE_HOME", cache);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let parts: Vec<_> = line.split('/').collect();
        Self { child, host: parts[2].into(), token: parts[3].into() }
    }

    /// The status and the body.
    fn send(&self, request: &str) -> (u16, String) {
        let mut stream = BufReader::new(TcpStream::connect(&self.host).unwrap());
        stream.get_mut().write_all(request.as_bytes()).unwrap();
        let mut head = String::new();
        while stream.read_line(&mut head).unwrap() > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap();
        let mut body = String::new();
        stream.take(length.parse().unwrap()).read_to_string(&mut body).unwrap();
        (head[9..12].parse().unwrap(), body)
    }

    fn get(&self, route: &str) -> (u16, String) {
        self.send(&format!("GET /{}/{route} HTTP/1.1\r\nHost: {}\r\n\r\n", self.token, self.host))
    }

    fn json(&self, route: &str) -> Value {
        let (status, body) = self.get(route);
        assert_eq!(status, 200, "{route}: {body}");
        serde_json::from_str(&body).unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

#[test]
fn only_its_own_address_is_answered() {
    let cache = tempfile::tempdir().unwrap();
    let served = Served::start(&sample("qnx/control-loop.kev"), cache.path());
    let token = &served.token;
    let status = |method: &str, path: &str, host: &str| {
        served.send(&format!("{method} {path} HTTP/1.1\r\nHost: {host}\r\n\r\n")).0
    };
    let layout = format!("/{token}/layout");
    assert!(served.host.starts_with("127.0.0.1:"));
    assert_eq!(status("GET", &layout, "localhost:9"), 200);
    for host in ["rebound.example", "localhost.example:80", "127.0.0.1.example", "a@localhost", ""]
    {
        assert_eq!(status("GET", &layout, host), 403, "{host}");
    }
    let (short, wrong) =
        (format!("/{}/layout", &token[..31]), format!("/{}/layout", "0".repeat(32)));
    for path in ["/", "/layout", "//layout", &short, &wrong] {
        assert_eq!(status("GET", path, "localhost"), 403, "{path}");
    }
    assert_eq!(status("POST", &layout, "localhost"), 405);
    assert_eq!(served.get("../../Cargo.toml").0, 404);
    assert_eq!(served.get("nothing").0, 404);
    assert_eq!(served.send("\0\0\r\n\r\n").0, 400);
    for route in [
        "slices?layers=0&from=9&until=1&shift=0",
        "slices?layers=0&from=0&until=18446744073709551615&shift=0",
        "slices?layers=0&from=0&until=1&shift=64",
        "slices?layers=99999&from=0&until=1&shift=0",
        "explain?track=0&start=0&end=1",
        "events?cpu=%zz",
    ] {
        assert_eq!(served.get(route).0, 400, "{route}");
    }
    for route in ["events", "statistics", "slices", "heat", "gaps"] {
        served.json(&format!(
            "{route}?from=18446744073709551615&until=18446744073709551615&layers=0&shift=0"
        ));
    }
}

/// Whether the server answers this request with a page.
fn is_served(stream: &mut TcpStream, request: &str) -> bool {
    let mut status = [0; 12];
    let sent = stream.write_all(request.as_bytes());
    sent.and_then(|()| stream.read_exact(&mut status)).is_ok() && &status == b"HTTP/1.1 200"
}

#[test]
fn connections_and_requests_have_limits() {
    let cache = tempfile::tempdir().unwrap();
    let served = Served::start(&sample("boot/two-cpus.bin"), cache.path());
    let connect = || TcpStream::connect(&served.host).unwrap();
    let request = |padding: usize| {
        let (token, padding) = (&served.token, "x".repeat(padding));
        format!("GET /{token}/progress HTTP/1.1\r\nHost: localhost\r\nX: {padding}\r\n\r\n")
    };
    let mut open: Vec<_> = (0..64).map(|_| connect()).collect();
    assert!(!is_served(&mut connect(), &request(1)));
    assert!(is_served(&mut open[62], &request(60_000)));
    assert!(!is_served(&mut open[63], &request(200_000)));
}

#[test]
fn a_filter_that_selects_nothing_says_what_there_is() {
    let cache = tempfile::tempdir().unwrap();
    let served = Served::start(&sample("faults/kvm-noisy.hvt"), cache.path());
    for (filter, hint) in [("cpu=77", "the trace's CPUs are"), ("vm=nobody", "the trace has")] {
        let hints = served.json(&format!("events?{filter}"))["hints"].to_string();
        assert!(hints.contains(hint), "{hints}");
    }
    assert_eq!(served.json("events?limit=1")["hints"], serde_json::json!([]));
    let (status, text) = served.get("events?where=reason==HLT");
    assert!(status == 400 && text.contains("`exit_reason`"), "{text}");
}

#[test]
fn a_file_that_is_no_trace_starts_no_server() {
    let output = Command::new(HVTRACE).arg("view").arg(sample("xen/README.md")).output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
}

/// A trace that is long enough to have bookmarks, and to be worth caching.
fn long_trace(path: &Path, events: u32) {
    let mut words = Vec::new();
    for window in 0..events / 1000 {
        words.extend([2 << 28 | 0x1f003, window % 2, 1000 * 16]);
        for event in window / 2 * 1000..window / 2 * 1000 + 1000 {
            // A hypercall; three at a time have one time.
            words.extend([1 << 31 | 1 << 28 | 0x20100d, 1000 + event / 3 * 10, 0, event % 7]);
        }
    }
    fs::write(path, words.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>()).unwrap();
}

#[test]
fn pages_of_events_join_up_in_both_directions() {
    let folder = tempfile::tempdir().unwrap();
    let [plain, packed] = ["long", "long.hvt"].map(|name| folder.path().join(name));
    long_trace(&plain, 300_000);
    assert!(
        Command::new(HVTRACE)
            .arg("convert")
            .arg(&plain)
            .arg("-o")
            .arg(&packed)
            .output()
            .unwrap()
            .status
            .success()
    );
    for trace in [plain, packed] {
        let served = Served::start(&trace, folder.path());
        let rows = |query: &str| {
            served.json(&format!("events?{query}"))["rows"].as_array().unwrap().clone()
        };
        let times = |rows: &[Value]| {
            rows.iter().map(|row| row["time"].as_u64().unwrap()).collect::<Vec<_>>()
        };
        // The first request leaves the bookmarks from which the others start.
        let whole = rows("from=490000&until=490400&limit=1000");
        assert_eq!(times(&whole), (0..240).map(|n| 490_000 + n / 6 * 10).collect::<Vec<_>>());
        assert_eq!(rows("from=490000&limit=100"), whole[..102]);
        assert_eq!(rows("until=490400&limit=100&backwards=true"), whole[138..]);
    }
}

#[test]
fn an_index_is_kept_until_its_trace_changes() {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("long");
    long_trace(&trace, 270_000);
    let whole = "slices?layers=0,1&from=0&until=450000&shift=8";
    let first = Served::start(&trace, folder.path());
    let drawn = first.json(whole);
    let (kept, start) = (folder.path().join("hvtrace/view"), Instant::now());
    let is_index = |file: fs::DirEntry| file.path().extension().is_some_and(|it| it == "index");
    while !fs::read_dir(&kept).unwrap().flatten().any(is_index) {
        assert!(start.elapsed() < Duration::from_secs(60), "no index was kept");
        std::thread::sleep(Duration::from_millis(20));
    }
    drop(first);

    let again = Served::start(&trace, folder.path());
    assert_eq!(again.json(whole), drawn);
    assert_eq!(again.json("progress")["events"], 0, "it was indexed again");
    drop(again);

    long_trace(&trace, 272_000);
    assert_eq!(Served::start(&trace, folder.path()).json("layout")["events"], 272_000);
}
