//! `agent` and `--remote`, over loopback, pipes and a socket that stands in for a serial line.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use crate::live::{Running, Site, eventually};
use crate::support::Outcome;

/// An agent on a free port of loopback, and its address.
pub fn start_agent(site: &Site, flags: &str) -> (Running, String) {
    let mut agent = Running::start(&mut site.command(format!("agent --listen 0 {flags}").trim()));
    let address = agent.message("listening on ");
    assert!(address.starts_with("127.0.0.1:"));
    (agent, address)
}

/// What is done to the bytes on their way from an agent.
#[derive(Default)]
struct Weather {
    is_stalled: AtomicBool,
    is_slow: AtomicBool,
    is_down: AtomicBool,
    /// It goes down for good once this many have passed.
    down_after: AtomicUsize,
    /// The link is cut, or a byte is changed, each time that this many more have passed.
    cut_every: AtomicUsize,
    spoil_every: AtomicUsize,
    mishaps: AtomicUsize,
    seen: Mutex<Vec<u8>>,
}

impl Weather {
    fn carry(&self, mut from: impl Read, mut to: impl Write) -> Option<()> {
        let (mut buffer, mut passed) = ([0; 4096], 0);
        loop {
            let count = from.read(&mut buffer).ok().filter(|&count| count > 0)?;
            while self.is_stalled.load(SeqCst) {
                thread::sleep(Duration::from_millis(5));
            }
            if self.is_slow.load(SeqCst) {
                thread::sleep(Duration::from_millis(20));
            }
            passed += count;
            let is_due = |every: &AtomicUsize| (1..passed).contains(&every.load(SeqCst));
            self.is_down.fetch_or(is_due(&self.down_after), SeqCst);
            if self.is_down.load(SeqCst) || is_due(&self.cut_every) {
                self.mishaps.fetch_add(1, SeqCst);
                return None;
            } else if is_due(&self.spoil_every) {
                self.mishaps.fetch_add(1, SeqCst);
                (buffer[count / 2], passed) = (!buffer[count / 2], 0);
            }
            self.seen.lock().unwrap().extend(&buffer[..count]);
            to.write_all(&buffer[..count]).ok()?;
        }
    }
}

/// A relay to the agent at `address`, and its own address.
fn relay(address: String) -> (Arc<Weather>, String) {
    let (listener, weather) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Weather>::default());
    let result = (Arc::clone(&weather), listener.local_addr().unwrap().to_string());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (agent, weather) = (TcpStream::connect(&address).unwrap(), Arc::clone(&weather));
            thread::spawn(move || {
                thread::scope(|scope| {
                    scope.spawn(|| std::io::copy(&mut &client, &mut &agent));
                    weather.carry(&agent, &client);
                    let _ = (client.shutdown(Shutdown::Both), agent.shutdown(Shutdown::Both));
                });
            });
        }
    });
    result
}

#[test]
fn with_a_key_everything_works_and_nothing_is_legible_on_the_way() {
    let site = Site::new();
    site.run("agent --new-key key").text();
    let (_agent, address) = start_agent(&site, "--key key");
    let (weather, address) = relay(address);
    let producer = site.flood("wait", 8, "events=20000 pause=before");
    let remote = format!("--remote {address} --key key");
    assert!(site.run(&format!("list {remote}")).text().contains("flood"));
    site.run(&format!("mask flood --groups load {remote}")).text();
    assert_eq!(site.providers()[0]["mask"], 1);
    let recorder = site.record(&remote);
    producer.finish().text();
    recorder.finish().text();
    let counts = site.check("trace.hvt");
    assert_eq!((counts.read, counts.cut), (20_000, false));
    assert!(!weather.seen.lock().unwrap().windows(5).any(|bytes| bytes == b"flood"));
}

#[test]
fn a_stalled_or_slow_link_never_stalls_the_producer_and_every_loss_is_counted() {
    for (policy, stall) in [("wait", true), ("discard", true), ("overwrite", true), ("wait", false)]
    {
        let site = Site::new();
        let (_agent, address) = start_agent(&site, "--timeout 2m");
        let (weather, address) = relay(address);
        let producer = site.flood(policy, 8, "events=100000 threads=2 pause=before");
        let recorder = site.record(&format!("--remote {address} --buffers 1 --timeout 2m --json"));
        weather.is_stalled.store(stall, SeqCst);
        weather.is_slow.store(true, SeqCst);
        producer.finish().text();
        weather.is_stalled.store(false, SeqCst);
        weather.is_slow.store(false, SeqCst);
        let (report, counts) = (recorder.finish().json(), site.check("trace.hvt"));
        assert_eq!((counts.read + counts.lost, counts.cut), (200_000, false), "{policy}");
        assert_eq!(report["lost"], counts.lost);
        assert!(!stall || counts.lost > 150_000, "{policy}: {counts:?}");
        assert!(!stall || policy == "overwrite" || counts.gaps > 0, "{policy}: {counts:?}");
    }
}

#[test]
fn a_link_that_is_cut_and_comes_back_loses_nothing() {
    let site = Site::new();
    let (_agent, address) = start_agent(&site, "");
    let (weather, address) = relay(address);
    weather.cut_every.store(150_000, SeqCst);
    let producer = site.flood("wait", 8, "events=50000 pause=before");
    let recorder = site.record(&format!("--remote {address}"));
    producer.finish().text();
    recorder.finish().text();
    let counts = site.check("trace.hvt");
    assert_eq!((counts.read, counts.cut), (50_000, false));
    assert!(weather.mishaps.load(SeqCst) >= 4);
}

#[test]
fn a_link_that_stays_cut_leaves_a_readable_file_and_a_free_agent() {
    let site = Site::new();
    let (mut agent, direct) = start_agent(&site, "");
    let (weather, address) = relay(direct.clone());
    let _producer = site.flood("discard", 4, "events=5000 pause=after");
    let recorder = site.record(&format!("--remote {address} --timeout 2s"));
    eventually(|| site.check("trace.hvt").logged == 5000);
    weather.is_down.store(true, SeqCst);
    assert!(recorder.finish().error().contains("the link was cut"));
    let counts = site.check("trace.hvt");
    assert!(counts.cut && counts.lost > 0 && counts.read + counts.lost == 5000, "{counts:?}");

    // The abandoned recording gives way; and an agent that is told to end restores the mask.
    let recorder = site.record(&format!("--remote {direct} --groups spare"));
    agent.signal(Signal::TERM);
    recorder.finish().text();
    agent.finish().text();
    assert_eq!(site.providers()[0]["mask"], u64::MAX);
}

#[test]
fn strangers_are_refused_with_a_reason_and_the_agent_keeps_serving() {
    let site = Site::new();
    site.run("agent --new-key key").text();
    site.run("agent --new-key other").text();
    let (_agent, address) = start_agent(&site, "--key key --timeout 2s");
    let answer = |bytes: &[u8]| {
        let (mut stream, mut answer) = (TcpStream::connect(&address).unwrap(), Vec::new());
        stream.write_all(bytes).unwrap();
        stream.read_to_end(&mut answer).unwrap();
        String::from_utf8_lossy(&answer).into_owned()
    };
    assert!(answer(b"GET / HTTP/1.0\r\n\r\n").contains("not hvtrace's protocol"));
    assert!(answer(b"HVA\x01\xff\xff\xff\x7f\0\0\0\0").contains("over the limit"));
    assert!(answer(b"HVA\x01\x01\0\0\0\0\0\0\0x").contains("damaged"));
    assert!(answer(b"").contains("silent for too long"));
    let list = |flags: &str| site.run(&format!("list --remote {address}{flags}"));
    assert!(list(" --key other").error().contains("the key is wrong"));
    assert!(list("").error().contains("needs a key"));
    list(" --key key").text();

    fs::set_permissions(site.path("key"), fs::Permissions::from_mode(0o644)).unwrap();
    assert!(list(" --key key").error().contains("chmod 600"));
    assert!(site.run("agent --new-key key").error().contains("exists"));
    let (_open, address) = start_agent(&site, "");
    assert!(site.run(&format!("list --remote {address} --key other")).error().contains("no key"));
    assert!(site.run("agent --listen 0.0.0.0:0").error().contains("needs a key"));
}

#[test]
fn idle_connections_do_not_keep_a_client_out() {
    let site = Site::new();
    site.run("agent --new-key key").text();
    for key in [" --key key", ""] {
        let (_agent, address) = start_agent(&site, &format!("--timeout 2m{key}"));
        let _idle: Vec<_> = (0..100).map(|_| TcpStream::connect(&address).unwrap()).collect();
        site.run(&format!("list --remote {address} --timeout 2m{key}")).text();
    }
}

#[test]
#[ignore = "needs root, to start an agent as another user"]
fn without_a_key_a_client_does_not_trust_another_users_agent() {
    let site = Site::new();
    fs::set_permissions(site.path(""), fs::Permissions::from_mode(0o755)).unwrap();
    fs::copy(env!("CARGO_BIN_EXE_hvtrace"), site.path("hvtrace")).unwrap();
    let mut command = site.prepare(std::process::Command::new(site.path("hvtrace")));
    let mut agent = Running::start(command.args(["agent", "--listen", "0"]).uid(65534));
    let address = agent.message("listening on ");
    let error = site.run(&format!("list --remote {address}")).error();
    assert!(error.contains("belongs to user 65534") && error.contains("--key"), "{error}");
}

#[test]
fn a_cut_fetch_leaves_the_older_file_and_keeps_what_arrived_beside_it() {
    let site = Site::new();
    site.run("record --policy wait -o long.hvt -- FLOOD events=50000").text();
    site.run("record -- FLOOD events=11").text();
    let (_agent, address) = start_agent(&site, "--dir .");
    let (weather, address) = relay(address);
    weather.down_after.store(300_000, SeqCst);
    let error =
        site.run(&format!("record --remote {address} --fetch long.hvt --timeout 2s")).error();
    assert!(error.contains("can be read in trace.hvt.partial"), "{error}");
    assert_eq!(site.check("trace.hvt").read, 11);
    let partial = site.check("trace.hvt.partial");
    assert!(partial.cut && partial.read > 0, "{partial:?}");
}

#[test]
fn files_stay_inside_the_directory() {
    let site = Site::new();
    fs::create_dir_all(site.path("inside/deeper")).unwrap();
    fs::write(site.path("secret"), "secret").unwrap();
    symlink("../secret", site.path("inside/link")).unwrap();
    symlink("..", site.path("inside/up")).unwrap();
    fs::hard_link(site.path("secret"), site.path("inside/deeper/t.hvt")).unwrap();
    let (_agent, address) = start_agent(&site, "--dir inside");
    let _producer = site.flood("overwrite", 8, "pause=after");
    let record = |flags: String| site.run(&format!("record --remote {address} {flags}"));
    for name in ["../secret", site.path("secret").to_str().unwrap(), "link", "up/secret", "deeper"]
    {
        for flag in ["-d 1ms --on-target", "--fetch"] {
            let error = record(format!("{flag} {name}")).error();
            assert!(error.contains("no file in the agent's directory"), "{error}");
        }
    }
    assert!(record("--pool secret".into()).error().contains("not started with `--pool secret`"));

    record("-d 1ms --on-target deeper/t.hvt".into()).text();
    assert_eq!(site.check("trace.hvt").read, 1000);
    assert_eq!(fs::read(site.path("secret")).unwrap(), b"secret");
    record("-d 1ms --on-target deeper/t.hvt nobody".into()).error();
    record("--fetch deeper/t.hvt -o again.hvt".into()).text();
    assert!(fs::read(site.path("again.hvt")).unwrap() == fs::read(site.path("trace.hvt")).unwrap());

    let (_bare, address) = start_agent(&site, "");
    assert!(
        site.run(&format!("record --remote {address} --on-target t")).error().contains("--dir")
    );
}

/// Writes a script that stands in for ssh.
pub fn install_ssh(site: &Site, script: &str) {
    // Written by another process, so that no child of this one holds it open when it is run.
    let mut write = site.prepare(Command::new("sh"));
    Outcome::of(write.args(["-c", "printf %s \"$0\" >ssh && chmod +x ssh", script])).text();
}

/// The binary with these words, for which `ssh` is the site's script.
pub fn with_own_ssh(site: &Site, words: &str) -> Command {
    let mut command = site.command(words);
    command.env_remove("HVTRACE_SSH").env("PATH", format!("{}:/bin", site.path("").display()));
    command
}

#[test]
fn ssh_starts_the_agent_and_ctrl_c_ends_the_trace_whole() {
    let site = Site::new();
    let script = "#!/bin/sh\necho \"$@\" >arguments\necho Welcome to the board\n\
                  while [ $# -gt 1 ]; do shift; done\nexec sh -c \"$1\"\n";
    install_ssh(&site, script);
    let _producer = site.flood("discard", 8, "pause=after");
    let address = format!("ssh://me@board.invalid:2222{}", env!("CARGO_BIN_EXE_hvtrace"));
    let mut recorder =
        Running::start(&mut with_own_ssh(&site, &format!("record --remote {address}")));
    recorder.message("recording flood");
    recorder.signal(Signal::INT);
    recorder.finish().text();
    let counts = site.check("trace.hvt");
    assert_eq!((counts.read, counts.cut), (1000, false));
    let arguments = fs::read_to_string(site.path("arguments")).unwrap();
    assert!(arguments.starts_with("-T -p 2222 -- me@board.invalid '"), "{arguments}");
    let missing =
        Outcome::of(&mut with_own_ssh(&site, "list --remote ssh://board.invalid/missing"));
    assert!(missing.error().contains("no agent started"));
}

#[test]
fn a_noisy_serial_line_delivers_everything() {
    let site = Site::new();
    let [target, host] =
        ["target", "host"].map(|name| UnixListener::bind(site.path(name)).unwrap());
    let mut agent = Running::start(&mut site.command("agent --serial target"));
    agent.message("serving");
    let weather = Arc::<Weather>::default();
    weather.spoil_every.store(60_000, SeqCst);
    let line = Arc::clone(&weather);
    thread::spawn(move || {
        let (target, host) = (target.accept().unwrap().0, host.accept().unwrap().0);
        (&target).write_all(b"login: HVA\x04\xff\xff\0\0").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| std::io::copy(&mut &host, &mut &target));
            line.carry(&target, &host);
        });
    });
    let producer = site.flood("wait", 8, "events=10000 pause=before");
    let recorder = site.record("--remote serial:host --timeout 1m");
    producer.finish().text();
    recorder.finish().text();
    let counts = site.check("trace.hvt");
    assert_eq!((counts.read, counts.cut), (10_000, false));
    assert!(weather.mishaps.load(SeqCst) >= 2);
}
