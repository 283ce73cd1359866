//! NVIDIA's text and binary forms.

use hvtrace_formats::testing::{assert_survives_hvt, assert_survives_mutation};
use hvtrace_formats::{Input, OpenOptions, open_input};
use serde_json::{Value, json};

use crate::support::{Outcome, command, hvtrace};

const SAMPLE: &str = include_str!("../../../../samples/eventlib/two-cpus.txt");

/// Runs `hvtrace ARGUMENTS FILE` on a file with this content.
pub fn on(content: impl AsRef<[u8]>, arguments: &str) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    Outcome::of(command().args(arguments.split(' ')).arg(file.path()))
}

fn events(outcome: Outcome) -> Vec<Value> {
    let lines: Vec<Value> =
        outcome.text().lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    // Text has no ids: the reader numbers events as it meets them.
    let without_id = |mut line: Value| {
        line["id"] = Value::Null;
        line
    };
    lines.into_iter().filter(|line| line["seq"].is_u64()).map(without_id).collect()
}

#[test]
fn summary_gives_each_vm_the_sidekick_switches_and_idle() {
    let summary = on(SAMPLE, "summary --json --strict").json();
    let times = |cpu: usize| {
        ["guest", "hypervisor", "idle", "unknown", "switching"]
            .map(|key| summary["cpus"][cpu][key].clone())
    };
    assert_eq!(times(0), [600, 200, 200, 0, 30]);
    // Both CPUs are idle at once, under one vcpuid.
    assert_eq!(times(1), [300, 50, 650, 0, 0]);
    let page = on(SAMPLE, "summary").text();
    for row in ["VM 0", "VM 4", "sidekick", "context switches", "idle"] {
        assert!(page.contains(row), "no {row} in {page}");
    }
}

#[test]
fn order_wrapping_and_brackets_change_nothing() {
    let plain = events(on(SAMPLE, "print --json"));
    let reversed: String = SAMPLE.lines().rev().map(|line| format!("{line}\n")).collect();
    let variants = [
        reversed,
        SAMPLE.replace(" from=", "\n            from="),
        SAMPLE.replace(['[', ']'], ""),
        SAMPLE.replace('\n', "\r\n").replace(' ', "\u{a0}"),
        format!("$ eventlib_format events.bin\n{SAMPLE}{SAMPLE}"),
    ];
    for text in variants {
        assert_eq!(events(on(&text, "print --json --strict")), plain, "{text}");
    }
    assert_eq!(on(SAMPLE, "eventlib_format -json /absent/hv_events.json").text(), SAMPLE);
}

#[test]
fn the_key_chooses_the_radix_and_unknown_things_are_kept() {
    let text = "[1] Event vm_profile: is_sk=0 pcpuid=3 seqid=7 pc=2440642070 bt1=2440641e98 vmid=10\n\
                [2] Event trap_end: pcpuid=3 seqid=8 ec=24 ipa=0x10 dir=1\n\
                [3] Event novel: pcpuid=3 seqid=9 a=12 b=1e9 c=\"x y\" d=-4 e=0x10\n";
    let all = events(on(text, "print --json --strict"));
    assert_eq!(
        all[0]["fields"],
        json!({"is_sk": 0, "pc": 0x24_4064_2070u64, "bt1": 0x24_4064_1e98u64, "vmid": 10})
    );
    assert_eq!(all[2]["fields"], json!({"a": 12, "b": "1e9", "c": "x y", "d": -4, "e": 16}));
    let class = |values: &[&str]| {
        let lines = values
            .iter()
            .enumerate()
            .map(|(n, ec)| format!("[{n}] Event trap_begin: pcpuid=0 seqid={n} ec={ec}\n"));
        on(lines.collect::<String>(), "eventlib_format")
            .text()
            .lines()
            .next()
            .unwrap()
            .rsplit('=')
            .next()
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        [class(&["24", "36"]), class(&["24", "16", "17"]), class(&["0x24", "22"])],
        ["24", "36", "36"]
    );
}

#[test]
fn a_width_shows_the_radix_of_a_class() {
    for (ec, width, class) in
        [(24, 4, "data_abort"), (36, 4, "data_abort"), (24, 0, "system_register")]
    {
        let text = format!(
            "[1] Event trap_begin: pcpuid=0 seqid=1 vcpuid=0 ec={ec}\n\
             [2] Event trap_end: pcpuid=0 seqid=2 vcpuid=0 ec={ec} ipa=0 dir=1 width={width}\n"
        );
        let printed = on(text, "print").text();
        assert!(printed.matches(class).count() == 2 && !printed.contains("extra"), "{printed}");
    }
}

#[test]
fn a_broken_schema_of_ours_is_an_error() {
    let schema = tempfile::NamedTempFile::new().unwrap();
    let format_with = |json: &str| {
        std::fs::write(&schema, json).unwrap();
        on(SAMPLE, &format!("eventlib_format -json {}", schema.path().display()))
    };
    let ours = on(SAMPLE, "eventlib_format -schema").text();
    assert!(format_with(&ours.replace("\"unsigned\"", "\"u32\"")).error().contains("`u32`"));
    assert!(format_with(&ours[..100]).error().contains("EOF"));
    assert_eq!(format_with("{\"events\": []}").text(), SAMPLE);
}

#[test]
fn only_a_jump_in_seqid_is_a_loss() {
    let line = |&(time, seq): &(u32, u32)| format!("[{time}] Event e: pcpuid=0 seqid={seq}\n");
    // Equal times in the wrong order, a step back in time, then three missing.
    let text: String =
        [(1, 100), (2, 102), (2, 101), (4, 103), (3, 104), (9, 108)].iter().map(line).collect();
    assert_eq!(on(text, "info --json").json()["lost"], 3);
}

#[test]
fn damage_is_named_and_the_rest_is_read() {
    let broken = SAMPLE.replacen("seqid=12 ", "seqid=x ", 1);
    assert!(on(&broken, "info --strict").error().contains("`x` is no value for seqid"));
    assert_eq!(on(&broken, "info --json").json()["events"], SAMPLE.lines().count() - 1);
    assert_eq!(on(&SAMPLE[..SAMPLE.len() - 11], "info --json").json()["truncated"], true);
    assert_survives_mutation("eventlib-text", SAMPLE.as_bytes(), 100);
    assert_survives_hvt(
        &open_input(&Input::from_bytes("text", SAMPLE), &OpenOptions::default()).unwrap(),
    );
}

/// A ring of 128 bytes, with entries of 40 that end where `entries` say.
fn buffer(reserve: u64, valid: u64, entries: &[(usize, u64)]) -> Vec<u8> {
    let mut bytes =
        [*b"ELWR", [1, 0, 0, 0], [24, 0, 0, 0], [168, 0, 0, 0], [0; 4], [0; 4]].concat();
    bytes.extend(
        [0, 0x10020, reserve << 24 | valid, 0, 128]
            .iter()
            .flat_map(|word: &u64| word.to_le_bytes()),
    );
    let mut data = [0; 128];
    data[120..].copy_from_slice(&0xffff_cafe_0000_0008u64.to_le_bytes());
    for &(end, seq) in entries {
        data[end - 40..end]
            .copy_from_slice(&[seq, 10 * seq, seq, 7 << 32 | 1, 40].map(u64::to_le_bytes).concat());
    }
    [bytes, data.into()].concat()
}

#[test]
fn a_buffer_is_read_backwards_across_its_wrap() {
    let numbers = |bytes| {
        events(on(bytes, "print --json --strict"))
            .iter()
            .map(|it| it["seq"].clone())
            .collect::<Vec<_>>()
    };
    let wrapped = buffer(40, 40, &[(40, 4), (80, 2), (120, 3)]);
    assert_eq!(numbers(wrapped.clone()), [2, 3, 4]);
    // The writer was caught wrapping, and then caught writing its next entry.
    assert_eq!(numbers(buffer(40, 120, &[(40, 1), (80, 2), (120, 3)])), [2, 3]);
    assert_eq!(numbers(buffer(80, 40, &[(40, 4), (80, 2), (120, 3)])), [3, 4]);
    assert_survives_mutation("eventlib-buffer", &wrapped, 300);
    assert_survives_mutation(
        "eventlib-records",
        &[[1, 0, 0, 0, 7, 0, 0, 0], [9; 8], [0; 8]].concat(),
        100,
    );

    let schema = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &schema,
        on(&wrapped, "eventlib_format -schema").text().replace("type_7", "tick"),
    )
    .unwrap();
    let text = on(&wrapped, &format!("eventlib_format -json {}", schema.path().display())).text();
    assert_eq!(text.lines().next(), Some("[20] Event tick: pcpuid=0 seqid=2 payload=\"02\""));
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn the_corpus_is_read_exactly() {
    let corpus = crate::support::corpus();
    let folder = corpus.join("eventlib");
    for name in ["plain", "wrapped"] {
        let path = |ending: &str| format!("{}/{name}.{ending}", folder.display());
        let truth: Value =
            serde_json::from_slice(&std::fs::read(path("expected.json")).unwrap()).unwrap();
        let (mut lines, mut records) = (Vec::new(), Vec::new());
        for ring in truth["buffers"].as_array().unwrap() {
            for it in ring["events"].as_array().unwrap() {
                let head = format!("[{}] Event type_{}:", it["timestamp"], it["type"]);
                lines.push(format!(
                    "{head} pcpuid={} seqid={} payload={}",
                    ring["index"], it["seqid"], it["payload"]
                ));
                records.push(format!("{head} payload={}", it["payload"]));
            }
        }
        let sorted = |mut all: Vec<String>| {
            all.sort();
            all
        };
        let text = hvtrace(["eventlib_format", "--strict", &path("shm")]).text();
        assert_eq!(sorted(text.lines().map(String::from).collect()), sorted(lines));
        assert_eq!(hvtrace(["info", "--json", &path("shm")]).json()["lost"], truth["lost_total"]);
        let text = hvtrace([
            "eventlib_format",
            "--strict",
            "--input-format",
            "eventlib-records",
            &path("records"),
        ])
        .text();
        let bare = |line: &str| {
            line.split(' ').filter(|it| !it.contains("id=")).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(sorted(text.lines().map(bare).collect()), sorted(records));
    }
}
