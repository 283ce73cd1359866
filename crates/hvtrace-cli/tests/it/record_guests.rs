//! `record --guest`. Sites stand in for machines: each guest is an agent that serves its own pools.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixListener;
use std::thread;

use hvtrace_formats::hvt::{Item, Stream};
use hvtrace_model::{Batch, Entry, Mark, Source};
use rustix::process::{Pid, Signal, kill_process};

use crate::flight::stall;
use crate::live::{Running, Site, eventually};
use crate::remote::{install_ssh, start_agent, with_own_ssh};

/// A machine with an agent, and a producer that waits for its cue.
struct Guest {
    agent: Running,
    address: String,
    producer: Running,
    _site: Site,
}

impl Guest {
    fn new(agent_flags: &str, producer: impl FnOnce(&Site) -> Running) -> Self {
        let site = Site::new();
        let (agent, address) = start_agent(&site, agent_flags);
        Self { agent, address, producer: producer(&site), _site: site }
    }

    fn flooding(events: u64) -> Self {
        Self::new("", |site| flood(site, events))
    }
}

fn flood(site: &Site, events: u64) -> Running {
    site.flood("wait", 8, &format!("events={events} pause=before pause=after"))
}

fn log_all(producer: &mut Running) {
    producer.resume();
    producer.paused();
}

/// Writes `guests.toml`, which names the host's pools and those of each `(vm, address, settings)`.
fn configure(host: &Site, guests: &[(&str, &str, &str)]) {
    let mut text = String::from("[record.sources]\nproviders = ['*']\n");
    for (vm, address, settings) in guests {
        text += &format!(
            "[[record.sources.guests]]\nvm = '{vm}'\naddress = '{address}'\n\
             sources.providers = ['*']\n{settings}\n"
        );
    }
    fs::write(host.path("guests.toml"), text).unwrap();
}

/// What a file holds of one source.
struct Part {
    source: Source,
    events: u64,
    /// One of its tracks ends with a gap that nothing closes.
    ends_unknown: bool,
}

fn parts(site: &Site, file: &str) -> Vec<Part> {
    let mut stream = Stream::new("the trace", fs::File::open(site.path(file)).unwrap());
    let mut batch = Batch::default();
    let mut parts: Vec<Part> = Vec::new();
    let mut source_of_track = Vec::new();
    while let Some(item) = stream.read(&mut batch).unwrap() {
        match item {
            Item::Source(number) => {
                let source = stream.source(number).unwrap().clone();
                match parts.get_mut(number) {
                    Some(part) => part.source = source,
                    None => parts.push(Part { source, events: 0, ends_unknown: false }),
                }
            }
            Item::Track { source, .. } => source_of_track.push(source),
            Item::Entries(track) => {
                let part = &mut parts[source_of_track[track]];
                part.events +=
                    batch.iter().filter(|it| matches!(it, Entry::Event(_))).count() as u64;
                part.ends_unknown =
                    matches!(batch.iter().last(), Some(Entry::Mark(_, Mark::Losing)));
            }
        }
    }
    parts
}

fn events(site: &Site) -> Vec<u64> {
    parts(site, "trace.hvt").iter().map(|part| part.events).collect()
}

fn stop(mut recorder: Running) -> String {
    recorder.signal(Signal::INT);
    let outcome = recorder.finish();
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
    outcome.stderr
}

/// Passes bytes both ways until one side ends, and returns those that `client` sent.
fn bridge(mut from: impl Read + Send, mut to: impl Write, agent: &str) -> Vec<u8> {
    let agent = TcpStream::connect(agent).unwrap();
    thread::scope(|scope| {
        let sent = scope.spawn(|| {
            let mut sent = Vec::new();
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = from.read(&mut buffer) {
                sent.extend(&buffer[..count]);
                let _ = (&agent).write_all(&buffer[..count]);
            }
            let _ = agent.shutdown(Shutdown::Both);
            sent
        });
        let _ = io::copy(&mut &agent, &mut to);
        sent.join().unwrap()
    })
}

#[test]
fn several_guests_go_into_the_hosts_file_as_systems_of_their_own() {
    let host = Site::new();
    host.run("agent --new-key db.key").text();
    let key = host.path("db.key").display().to_string();
    let mut web = Guest::flooding(20_000);
    let mut db = Guest::new(&format!("--key {key}"), |site| flood(site, 300));
    configure(&host, &[("web", &web.address, ""), ("db", &db.address, "")]);
    let mut producer = flood(&host, 1000);

    let mut recorder =
        Running::start(&mut host.command("record --config guests.toml --guest-key db=db.key"));
    assert!(recorder.message("note: recording").contains("flood, flood in web, flood in db"));
    [&mut producer, &mut web.producer, &mut db.producer].into_iter().for_each(log_all);
    let messages = stop(recorder);
    assert!(!messages.contains("warning"), "{messages}");

    let parts = parts(&host, "trace.hvt");
    let summary = parts.iter().map(|Part { source, events, ends_unknown }| {
        let system = &source.system;
        (system.id.0, system.name.as_deref(), system.host.is_some(), *events, *ends_unknown)
    });
    let expected = [
        (0, None, false, 1000, false),
        (1, Some("web"), true, 20_000, false),
        (2, Some("db"), true, 300, false),
    ];
    assert_eq!(summary.collect::<Vec<_>>(), expected);
    assert_eq!(host.run("info --json --strict trace.hvt").json()["truncated"], false);
}

#[test]
fn a_guest_learns_nothing_of_the_hosts_plan() {
    let host = Site::new();
    let guest = Guest::flooding(1);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    configure(&host, &[("secret-vm", &listener.local_addr().unwrap().to_string(), "")]);
    let _producer = flood(&host, 1);
    let agent = guest.address.clone();
    let sent = thread::spawn(move || {
        let (client, _) = listener.accept().unwrap();
        bridge(&client, &client, &agent)
    });
    host.run("record --config guests.toml -o secret.hvt -A secret=1 -g load -d 123ms").text();
    let sent = String::from_utf8_lossy(&sent.join().unwrap()).into_owned();
    assert!(sent.contains("\"record\""), "{sent}");
    for word in ["secret", "load", "123ms"] {
        assert!(!sent.contains(word), "{word} in {sent}");
    }
}

#[test]
fn a_guest_that_dies_ends_only_its_own_part() {
    let host = Site::new();
    let mut web = Guest::flooding(500);
    let mut db = Guest::flooding(300);
    configure(&host, &[("web", &web.address, "timeout = '2s'"), ("db", &db.address, "")]);
    let mut producer = flood(&host, 1000);
    let mut recorder = host.record("--config guests.toml");
    log_all(&mut web.producer);
    eventually(|| events(&host).get(1) == Some(&500));
    web.agent.signal(Signal::KILL);
    recorder.message("the guest web is no longer recorded");

    log_all(&mut producer);
    log_all(&mut db.producer);
    stop(recorder);
    assert_eq!(events(&host), [1000, 500, 300]);
    let parts = parts(&host, "trace.hvt");
    assert_eq!(Vec::from_iter(parts.iter().map(|part| part.ends_unknown)), [false, true, false]);
}

#[test]
fn a_guest_that_is_absent_silent_or_no_agent_does_not_stop_the_host() {
    let host = Site::new();
    let _producer = host.flood("overwrite", 8, "pause=after");
    let _silent = UnixListener::bind(host.path("silent")).unwrap();
    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    let strange = stranger.local_addr().unwrap().to_string();
    thread::spawn(move || stranger.accept().unwrap().0.write_all(&[b'x'; 100_000]));
    let soon = "timeout = '1s'";
    let guests = [("a", "vsock:./absent", ""), ("b", "serial:silent", soon), ("c", &strange, "")];
    configure(&host, &guests);

    let outcome = host.run("record --config guests.toml -d 1ms");
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
    for vm in ["a", "b", "c"] {
        let warning = format!("the guest {vm} is not recorded");
        assert!(outcome.stderr.contains(&warning), "{}", outcome.stderr);
    }
    assert_eq!(events(&host), [1000]);
}

#[test]
fn a_guest_cannot_use_up_the_limit_on_size() {
    let host = Site::new();
    let mut guest = Guest::flooding(100_000);
    configure(&host, &[("web", &guest.address, "")]);
    let mut producer = flood(&host, 1000);
    let mut recorder = host.record("--config guests.toml --max-size 200K");
    guest.producer.resume();
    assert!(recorder.message("the guest web is no longer recorded").contains("its share"));
    log_all(&mut producer);
    stop(recorder);
    assert_eq!(events(&host)[0], 1000);
}

#[test]
fn a_guest_is_reached_through_a_vmms_socket_for_vsock() {
    let host = Site::new();
    let mut guest = Guest::flooding(300);
    let vmm = UnixListener::bind(host.path("v.sock")).unwrap();
    let agent = guest.address.clone();
    let request = thread::spawn(move || {
        let (client, _) = vmm.accept().unwrap();
        let mut reader = BufReader::new(&client);
        let mut request = String::new();
        reader.read_line(&mut request).unwrap();
        (&client).write_all(b"OK 1073741824\n").unwrap();
        bridge(reader, &client, &agent);
        request
    });
    configure(&host, &[("web", "vsock:./v.sock:52", "")]);
    let _producer = flood(&host, 1);
    let recorder = host.record("--config guests.toml");
    log_all(&mut guest.producer);
    stop(recorder);
    assert_eq!(events(&host), [0, 300]);
    assert_eq!(request.join().unwrap(), "CONNECT 52\n");
}

/// Gives `host` an ssh that logs in to `guest`, and that refuses the destination `locked.invalid`.
/// It leaves its arguments and its pid in the guest's directory.
fn install_ssh_to(guest: &Site, host: &Site) {
    let script = format!(
        r#"#!/bin/sh
case "$*" in *locked.invalid*) echo 'Permission denied (publickey).' >&2; exit 255 ;; esac
export HVTRACE_DIR='{}'
cd "$HVTRACE_DIR"
echo "$@" >arguments
echo $$ >pid
echo Welcome to the guest
while [ $# -gt 1 ]; do shift; done
exec sh -c "exec $1"
"#,
        guest.path("").display()
    );
    install_ssh(host, &script);
}

fn ssh_address(destination: &str) -> String {
    format!("ssh://{destination}{}", env!("CARGO_BIN_EXE_hvtrace"))
}

#[test]
fn ssh_starts_a_guests_agent_and_forwards_nothing_to_it() {
    let host = Site::new();
    let guest = Site::new();
    install_ssh_to(&guest, &host);
    let web = ssh_address("root@guest.invalid:2222");
    configure(&host, &[("web", &web, ""), ("db", &ssh_address("locked.invalid"), "")]);
    let mut in_host = flood(&host, 1000);
    let mut in_guest = flood(&guest, 300);

    let mut recorder = Running::start(&mut with_own_ssh(&host, "record --config guests.toml"));
    assert!(recorder.message("note: recording").contains("flood in web"));
    let refusal = recorder.message("the guest db is not recorded");
    assert!(refusal.contains("Permission denied (publickey)"), "{refusal}");
    log_all(&mut in_host);
    log_all(&mut in_guest);
    let messages = stop(recorder);
    assert!(!messages.contains("warning"), "{messages}");

    assert_eq!(events(&host), [1000, 300]);
    let part = &parts(&host, "trace.hvt")[1];
    assert_eq!(part.source.system.name.as_deref(), Some("web"));
    assert!(!part.ends_unknown);
    let arguments = fs::read_to_string(guest.path("arguments")).unwrap();
    let expected = "-T -a -x -o ClearAllForwardings=yes -p 2222 -- root@guest.invalid '";
    assert!(arguments.starts_with(expected), "{arguments}");
}

#[test]
fn a_guest_whose_ssh_dies_ends_only_its_own_part() {
    let host = Site::new();
    let guest = Site::new();
    install_ssh_to(&guest, &host);
    configure(&host, &[("web", &ssh_address("guest.invalid"), "")]);
    let mut in_host = flood(&host, 1000);
    let mut in_guest = flood(&guest, 300);
    let mut recorder = Running::start(&mut with_own_ssh(&host, "record --config guests.toml"));
    recorder.message("note: recording");
    log_all(&mut in_guest);
    eventually(|| events(&host).get(1) == Some(&300));

    let pid = fs::read_to_string(guest.path("pid")).unwrap().trim().parse().unwrap();
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    recorder.message("the guest web is no longer recorded");
    log_all(&mut in_host);
    stop(recorder);
    assert_eq!(events(&host), [1000, 300]);
    assert!(parts(&host, "trace.hvt")[1].ends_unknown);
}

#[test]
fn a_trigger_in_a_guest_saves_the_window_of_both() {
    let host = Site::new();
    let mut guest = Guest::new("", |site| stall(site, "pause quiet:20 stall quiet:20 pause"));
    configure(&host, &[("web", &guest.address, "")]);
    let mut producer = flood(&host, 1000);
    let recorder =
        host.record("--config guests.toml --flight 1m --after 1s --trigger wake_latency>1ms");
    log_all(&mut producer);
    log_all(&mut guest.producer);
    let outcome = recorder.finish();
    assert!(outcome.status == 0 && outcome.stderr.contains("in the guest web at"), "{outcome:?}");
    assert_eq!(events(&host), [1000, 41 * 5 + 1]);
}

#[test]
fn mistakes_on_the_hosts_side_are_refused_and_an_agent_takes_no_guests() {
    let host = Site::new();
    let _producer = flood(&host, 1);
    let (_agent, address) = start_agent(&host, "");
    let web = "--guest web=vsock:./absent";
    for (flags, words) in [
        (format!("flood {web} {web}"), "named twice"),
        (format!("flood {web} --guest-key db=key"), "no --guest is called db"),
        (format!("flood {web} --guest-key web=missing"), "cannot read the key"),
        ("flood --guest web=vsock:three".into(), "vsock:CID"),
        (format!("flood {web} --remote {address}"), "does not connect to other agents"),
        (web.into(), "add --kvm"),
        (format!("other {web} --wait"), "add --kvm"),
    ] {
        let error = host.run(&format!("record {flags}")).error();
        assert!(error.contains(words), "{flags}: {error}");
    }
    assert!(!host.path("trace.hvt").exists());
}
