//! No slip on the command line destroys a trace, and no output leaks one.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;

use crate::live::{Site, eventually};
use crate::remote::start_agent;
use crate::support::{self, Outcome};

const SMALL: &str = "samples/hvt/version-1.hvt";
const XEN: &str = "samples/xen/noisy-neighbour.xentrace.zst";

impl Site {
    /// A site with two small traces, `a.hvt` and `b.hvt`, and `rules.toml`.
    fn with_traces() -> Self {
        let site = Self::new();
        site.copy_sample(SMALL, "a.hvt");
        site.copy_sample(SMALL, "b.hvt");
        fs::write(site.path("rules.toml"), "[[rule]]\nrequire = 'lost_events >= 0'\n").unwrap();
        site
    }

    pub fn copy_sample(&self, sample: &str, name: &str) {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        fs::write(self.path(name), fs::read(root.join(sample)).unwrap()).unwrap();
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn mode(&self, name: &str) -> u32 {
        fs::metadata(self.path(name)).unwrap().mode() & 0o777
    }

    fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), Permissions::from_mode(mode)).unwrap();
    }

    /// The names in it, but for pools.
    fn names(&self) -> String {
        let entries = fs::read_dir(self.path("")).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| !name.ends_with(".pool")).collect();
        names.sort();
        names.join(" ")
    }

    /// Runs a script in which `"$0"` is the binary.
    fn shell(&self, script: &str) -> Outcome {
        let mut shell = self.prepare(Command::new("sh"));
        Outcome::of(shell.args(["-c", script]).arg(support::command().get_program()))
    }
}

#[test]
fn a_flag_without_its_value_replaces_no_trace_unless_it_is_forced() {
    let site = Site::with_traces();
    let trace = site.bytes("a.hvt");
    for words in [
        "view --export a.hvt b.hvt",
        "check --junit a.hvt b.hvt rules.toml",
        "profile -o a.hvt b.hvt",
        "convert --to csv -o a.hvt b.hvt",
        "convert --to perfetto -o a.hvt b.hvt",
        "traceprinter -o a.hvt -f b.hvt",
        "record --save-config a.hvt b.hvt",
    ] {
        let error = site.run(words).error();
        assert!(
            error.contains("a.hvt is a trace") && error.contains("--force"),
            "{words}: {error}"
        );
        assert!(site.bytes("a.hvt") == trace, "{words}");
    }
    assert_eq!(site.names(), "a.hvt b.hvt rules.toml");
    site.run("convert --to csv -o a.hvt b.hvt --force").text();
    assert!(site.bytes("a.hvt") != trace);
}

#[test]
fn a_trace_is_known_by_its_content_whatever_its_form_or_name() {
    let site = Site::with_traces();
    site.copy_sample(XEN, "compressed");
    fs::write(site.path("cut"), &site.bytes("a.hvt")[..40]).unwrap();
    fs::write(site.path("text"), "# tracer: nop\n a-1 [000] 1.000001: cpu_idle: state=1\n")
        .unwrap();
    site.shell("gzip <a.hvt >gzipped").text();
    symlink("a.hvt", site.path("link")).unwrap();
    let _producer = site.flood("overwrite", 4, "pause=after");
    let pool = fs::read(site.providers()[0]["location"].as_str().unwrap()).unwrap();
    fs::write(site.path("dump"), [vec![0; 100_000], pool].concat()).unwrap();
    for name in ["compressed", "cut", "text", "gzipped", "link", "dump"] {
        let error = site.run(&format!("convert b.hvt --to jsonl -o {name}")).error();
        assert!(error.contains("is a trace"), "{name}: {error}");
    }
}

#[test]
fn every_export_replaces_its_own_earlier_output() {
    let site = Site::with_traces();
    site.copy_sample(XEN, "xen.zst");
    site.run("convert xen.zst --hz 2.6GHz --until +50000000 -o part.hvt").text();
    for words in [
        "view part.hvt --export out",
        "check part.hvt rules.toml --junit out",
        "convert part.hvt --to csv -o out",
        "convert part.hvt --to jsonl -o out",
        "convert part.hvt --to chrome -o out",
        "convert part.hvt --to perfetto -o out",
        "profile part.hvt --format top -o out",
        "profile part.hvt --format tree -o out",
        "profile part.hvt --format folded -o out",
        "profile part.hvt --format svg -o out",
        "profile part.hvt --format pprof -o out",
        "traceprinter -f part.hvt -o out",
        "record -o /dev/null --save-config out -- true",
        "convert a.hvt --to csv -o out",
    ] {
        let outcome = site.run(words);
        assert_eq!(outcome.status, 0, "{words}: {}", outcome.stderr);
    }
    assert!(!site.path("out.old").exists());
}

#[test]
fn a_converted_trace_keeps_the_older_one_and_repeating_it_does_not_lose_that() {
    let site = Site::with_traces();
    let older = site.bytes("a.hvt");
    assert!(site.run("convert -o a.hvt b.hvt").stderr.contains("kept as a.hvt.old"));
    site.run("convert -o a.hvt b.hvt").text();
    assert!(site.bytes("a.hvt.old") == older && site.bytes("a.hvt") != older);
    let error = site.run("convert a.hvt.old --until 300 -o a.hvt").error();
    assert!(error.contains("which is an input"), "{error}");
    assert_eq!(site.names(), "a.hvt a.hvt.old b.hvt rules.toml");
}

#[test]
fn an_input_is_known_by_any_name() {
    let site = Site::with_traces();
    let trace = site.bytes("a.hvt");
    fs::create_dir(site.path("below")).unwrap();
    fs::hard_link(site.path("a.hvt"), site.path("hard")).unwrap();
    for script in [
        r#""$0" convert a.hvt -o below/../a.hvt"#,
        r#""$0" convert a.hvt -o hard"#,
        r#""$0" convert /dev/stdin -o a.hvt <a.hvt"#,
        r#""$0" convert a.hvt -o - >>a.hvt"#,
        r#""$0" convert a.hvt -o /dev/fd/3 3>>a.hvt"#,
        r#""$0" convert a.hvt@0x10 -o a.hvt"#,
        r#""$0" check a.hvt rules.toml --junit rules.toml"#,
        r#""$0" record --pool a.hvt -o a.hvt"#,
        r#""$0" record --pool a.hvt@0 -o ./a.hvt --flight 1s"#,
        r#""$0" record --save-config new.toml -o new.toml -- true"#,
    ] {
        let error = site.shell(script).error();
        assert!(error.contains("the output is the input"), "{script}: {error}");
    }
    assert!(site.bytes("a.hvt") == trace);
}

#[test]
fn a_link_stays_a_link_and_pipes_and_descriptors_are_written() {
    let site = Site::with_traces();
    let csv = site.run("convert a.hvt --to csv -o -").text();
    symlink("later.csv", site.path("link")).unwrap();
    site.run("convert a.hvt --to csv -o link").text();
    assert!(site.path("link").is_symlink() && site.bytes("later.csv") == csv.as_bytes());

    let through_pipe = r#"mkfifo pipe; cat pipe & "$0" convert a.hvt --to csv -o pipe; wait"#;
    assert_eq!(site.shell(through_pipe).text(), csv);
    let appended = r#"echo first >log; "$0" convert a.hvt --to csv -o /dev/stdout >>log; cat log"#;
    assert_eq!(site.shell(appended).text(), format!("first\n{csv}"));
    assert!(site.run("convert a.hvt -o /dev/full").error().contains("No space left"));
}

#[test]
fn an_output_is_no_more_readable_than_its_inputs() {
    let site = Site::with_traces();
    let mode_after = |words: &str, name: &str| {
        site.shell(&format!(r#"umask 022; "$0" {words}"#)).text();
        site.mode(name)
    };
    site.set_mode("a.hvt", 0o644);
    assert_eq!(mode_after("convert a.hvt --to csv -o out", "out"), 0o644);
    site.set_mode("a.hvt", 0o640);
    assert_eq!(mode_after("convert a.hvt --to csv -o out", "out"), 0o640);
    site.set_mode("a.hvt", 0o600);
    assert_eq!(mode_after("convert a.hvt --to csv -o out", "out"), 0o600);
    assert_eq!(mode_after("convert - -o piped <a.hvt", "piped"), 0o600);
    assert_eq!(mode_after("convert b.hvt a.hvt --offset 1s -o both", "both"), 0o600);
    assert_eq!(mode_after("view a.hvt --export page", "page"), 0o600);
    assert_eq!(mode_after("check a.hvt rules.toml --junit xml", "xml"), 0o600);
    assert_eq!(mode_after("convert a.hvt --to ctf -o ctf", "ctf"), 0o700);
    assert_eq!(site.mode("ctf/metadata"), 0o600);
}

#[test]
fn a_recording_without_an_event_leaves_the_older_file_and_any_other_keeps_it() {
    let site = Site::new();
    site.run("record -- FLOOD events=11").text();
    let failed = site.run("record -- false");
    assert!(failed.status == 1 && failed.stderr.contains("left as it was"), "{failed:?}");
    site.run("record -- ./missing").error();
    site.run("record -o new.hvt -- ./missing").error();
    site.run("record -g lode -- FLOOD").text();
    site.run("record --ring -- true").text();
    site.run("record --flight 1s -- true").text();
    assert_eq!(site.names(), "trace.hvt");
    assert_eq!(site.check("trace.hvt").read, 11);

    site.set_mode("trace.hvt", 0o644);
    assert!(site.run("record -- FLOOD events=22").stderr.contains("kept as trace.hvt.old"));
    assert_eq!([site.check("trace.hvt.old").read, site.check("trace.hvt").read], [11, 22]);
    assert_eq!(site.mode("trace.hvt"), 0o600);
    site.run("record --flight 1m -- FLOOD events=33").text();
    assert_eq!([site.check("trace.hvt.old").read, site.check("trace.hvt").read], [22, 33]);
    assert_eq!(site.names(), "trace.hvt trace.hvt.old");
}

#[test]
fn a_full_disk_leaves_the_older_recording_in_place() {
    let site = Site::new();
    site.run("record -- FLOOD events=11").text();
    let _producer = site.flood("overwrite", 8, "pause=after");
    // A limit on the size of files stands in for a full disk.
    let error = site.shell(r#"trap '' XFSZ; ulimit -f 1; exec "$0" record"#).error();
    assert!(error.contains("File too large"), "{error}");
    assert_eq!(site.names(), "trace.hvt");
    assert_eq!(site.check("trace.hvt").read, 11);
}

#[test]
fn a_killed_recorder_leaves_its_file_and_the_older_one() {
    let site = Site::new();
    site.run("record -- FLOOD events=11").text();
    let _producer = site.flood("overwrite", 8, "pause=after");
    let (_agent, address) = start_agent(&site, "");
    for flags in ["--flush 10ms".to_owned(), format!("--remote {address}")] {
        let older = site.bytes("trace.hvt");
        let mut recorder = site.record(&flags);
        eventually(|| fs::read(site.path("trace.hvt.old")).is_ok_and(|kept| kept == older));
        eventually(|| site.path("trace.hvt").exists() && site.check("trace.hvt").read == 1000);
        recorder.signal(Signal::KILL);
        drop(recorder);
        assert_eq!(site.run("info --json trace.hvt").json()["events"], 1000);
    }
}

#[test]
fn a_recording_goes_into_an_empty_file_that_was_made_for_it() {
    let site = Site::new();
    let held = File::create(site.path("trace.hvt")).unwrap();
    site.run("record -- FLOOD").text();
    assert_eq!(held.metadata().unwrap().len(), site.bytes("trace.hvt").len() as u64);
    assert_eq!(site.names(), "trace.hvt");
    assert_eq!(site.mode("trace.hvt"), 0o600);
}

#[test]
fn the_agent_keeps_its_older_file_and_a_fetch_onto_it_changes_nothing() {
    let site = Site::new();
    fs::create_dir(site.path("dir")).unwrap();
    let (_agent, address) = start_agent(&site, "--dir dir");
    let record = |flags: &str| site.run(&format!("record --remote {address} {flags}"));
    for events in [11, 22] {
        let producer = site.flood("overwrite", 8, &format!("events={events} pause=after"));
        record("-d 1ms --on-target t.hvt -o dir/t.hvt").text();
        producer.finish().text();
    }
    record("--fetch t.hvt -o dir/t.hvt").text();
    assert!(record("-d 1ms --wait --on-target t.hvt").stderr.contains("nothing is fetched"));
    assert!(record("-d 1ms --wait -o dir/t.hvt").stderr.contains("left as it was"));
    record("--fetch missing -o dir/t.hvt").error();
    assert_eq!([site.check("dir/t.hvt.old").read, site.check("dir/t.hvt").read], [11, 22]);
    assert_eq!(fs::read_dir(site.path("dir")).unwrap().count(), 2);
    assert_eq!(site.names(), "dir");
}
