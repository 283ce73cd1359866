//! Producers, recorders and agents as real processes, in a directory of their own.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use tempfile::TempDir;

use crate::support::{self, Outcome};

/// The example `flood`, which `cargo test` builds unless it is given `--test`.
pub fn flood_program() -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_hvtrace")).with_file_name("examples/flood");
    assert!(path.exists(), "build it with `cargo build -p hvtrace-cli --example flood`");
    path
}

/// What `flood check` says of a trace.
#[derive(Debug, Deserialize)]
pub struct Counts {
    pub read: u64,
    pub lost: u64,
    pub logged: u64,
    pub gaps: u64,
    pub torn: u64,
    pub cut: bool,
}

/// Holds the pools and the files of one test, and is its commands' working directory.
pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn prepare(&self, mut command: Command) -> Command {
        command.current_dir(self.0.path()).env("HVTRACE_DIR", self.0.path());
        command
    }

    /// The binary with these words, of which `FLOOD` stands for the producer.
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.prepare(support::command());
        let word = |word: &str| if word == "FLOOD" { flood_program() } else { word.into() };
        command.args(words.split(' ').map(word));
        command
    }

    pub fn run(&self, words: &str) -> Outcome {
        Outcome::of(&mut self.command(words))
    }

    /// Starts a recorder, and returns when it is recording.
    pub fn record(&self, words: &str) -> Running {
        let mut recorder = Running::start(&mut self.command(&format!("record {words}")));
        recorder.message("note: recording");
        recorder
    }

    /// Starts a producer with rings of `chunks` chunks of 4 KiB, and returns at its first pause.
    pub fn flood(&self, policy: &str, chunks: u32, settings: &str) -> Running {
        let mut command = self.prepare(Command::new(flood_program()));
        command.args(settings.split(' ')).env("HVTRACE_POLICY", policy).env("HVTRACE_RINGS", "4");
        command.env("HVTRACE_CHUNKS", chunks.to_string()).env("HVTRACE_CHUNK_BYTES", "4096");
        // For good, as far as a test goes: nothing may depend on the machine's speed.
        let mut producer = Running::start(command.env("HVTRACE_WAIT_MS", "4000000"));
        producer.paused();
        producer
    }

    /// The counts of a trace, none of whose events is torn.
    #[track_caller]
    pub fn check(&self, file: &str) -> Counts {
        let outcome = Outcome::of(Command::new(flood_program()).arg("check").arg(self.path(file)));
        let counts: Counts = serde_json::from_value(outcome.json()).unwrap();
        assert_eq!(counts.torn, 0, "{counts:?}");
        counts
    }

    pub fn providers(&self) -> Vec<serde_json::Value> {
        self.run("list --json").json()["providers"].as_array().unwrap().clone()
    }
}

#[track_caller]
pub fn eventually(mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A process that is killed if the test ends first.
pub struct Running {
    child: Child,
    stdout: BufReader<std::process::ChildStdout>,
    stderr: BufReader<std::process::ChildStderr>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        Self { child, stdout: BufReader::new(stdout), stderr: BufReader::new(stderr) }
    }

    /// What follows `start` in the next line of standard error that has it.
    #[track_caller]
    pub fn message(&mut self, start: &str) -> String {
        let mut all = String::new();
        while self.stderr.read_line(&mut all).unwrap() > 0 {
            if let Some((_, rest)) = all.split_once(start) {
                return rest.trim().into();
            }
        }
        panic!("no {start:?} in: {all}");
    }

    /// Waits for the producer's next pause.
    #[track_caller]
    pub fn paused(&mut self) {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        assert!(line == "paused\n", "{line}{}", self.message(""));
    }

    pub fn resume(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    pub fn signal(&mut self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Whether a signal has stopped all its threads.
    pub fn is_stopped(&self) -> bool {
        let mut threads = std::fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap();
        threads.all(|thread| {
            let status = std::fs::read_to_string(thread.unwrap().path().join("status"));
            status.is_ok_and(|status| status.contains("State:\tT"))
        })
    }

    /// Closes its input, and waits for its end.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        drop(self.child.stdin.take());
        eventually(|| self.child.try_wait().unwrap().is_some());
        let (mut stdout, mut stderr) = (String::new(), String::new());
        self.stdout.read_to_string(&mut stdout).unwrap();
        self.stderr.read_to_string(&mut stderr).unwrap();
        let status = self.child.wait().unwrap().code().expect("no signal ends it");
        Outcome { status, stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
