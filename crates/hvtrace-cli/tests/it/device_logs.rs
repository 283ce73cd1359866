//! VirtualBox's logs and QEMU's, through `print`, `devices` and `convert`.

use std::collections::BTreeSet;
use std::fs;

use hvtrace_formats::hvt;
use hvtrace_model::{
    Batch, DECLARED, EventType, Field, Kind, Location, Place, Source, Trace, Track,
};
use serde_json::{Value, json};

use crate::support::hvtrace;

const ARM: &str = "samples/qemu/linux-arm64.log.zst";
const PC: &str = "samples/qemu/seabios.log.zst";

fn printed(arguments: &[&str]) -> Vec<Value> {
    let text = hvtrace([&["print", "--json"], arguments].concat()).text();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn device<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["devices"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
}

/// The text of a sample, by another road than the reader's.
fn text_of(sample: &str) -> String {
    let input =
        hvtrace_formats::Input::open(format!("{}/../../{sample}", env!("CARGO_MANIFEST_DIR")))
            .unwrap();
    std::io::read_to_string(input.reader_at(0)).unwrap()
}

#[test]
fn a_real_guests_console_is_rebuilt_from_qemus_log() {
    let lines = printed(&[ARM, "--device", "pl011", "--svd", "samples/qemu/pl011.svd"]);
    let fields = lines.iter().map(|line| &line["fields"]);
    let written = fields.filter(|it| it["register"] == "UART0.DR" && it["write"] == true);
    let console: String =
        written.map(|it| char::from(it["value"].as_u64().unwrap() as u8)).collect();
    assert!(console == text_of("samples/qemu/linux-arm64.console.txt.zst"), "{console}");

    let text =
        hvtrace(["print", ARM, "--device", "pl*", "--svd", "samples/qemu/pl011.svd", "-n", "1"])
            .text();
    let expected = "device=pl011 space=mmio address=0x9000018 register=UART0.FR size=4 value=0x90 bits=\"RXFE TXFE\" vcpu=0\n";
    assert!(text.ends_with(expected), "{text}");
    let data = printed(&[ARM, "--address", "0x9000002-0x9000017,0x9000019"]);
    assert_eq!(data.len(), text_of(ARM).matches("addr 0x9000018 ").count());
}

#[test]
fn every_access_of_qemus_logs_is_counted_for_its_device() {
    for sample in [ARM, PC] {
        let (text, report) =
            (text_of(sample), hvtrace(["devices", "--json", "--strict", sample]).json());
        assert_eq!(hvtrace(["info", "--json", sample]).json()["events"], text.lines().count());
        let mut total = 0;
        for row in report["devices"].as_array().unwrap() {
            let name = row["name"].as_str().unwrap();
            let (quoted, pci) = (format!("'{name}'"), format!(" {name} @"));
            for (key, event) in [("reads", "_read "), ("writes", "_write ")] {
                let own = text.lines().filter(|it| {
                    it.contains(event) && (it.ends_with(&quoted) || it.contains(&pci))
                });
                assert_eq!(row[key], own.count(), "{name}");
                total += row[key].as_u64().unwrap() as usize;
            }
        }
        assert_eq!(
            total,
            text.matches("memory_region_ops_").count() + text.matches("pci_cfg_").count()
        );
    }
    let page = hvtrace(["devices", PC]).text();
    // The firmware waits for two empty SATA ports, and reads a timer and two more ports as it does.
    let polling = page.split_once("Polling loops").unwrap().1;
    let row = polling.lines().nth(2).unwrap();
    assert!(row.starts_with("  ahci ") && row.contains("6 a round"), "{page}");
    // Rows of spaces and zeros go out here, each byte after a look at the flags.
    let report = hvtrace(["devices", "--json", ARM]).json();
    assert_eq!(device(&report, "pl011")["polling"], json!([]));
    assert!(
        hvtrace(["devices", PC, "--device", "uart"])
            .stderr
            .contains("selects nothing; the trace has")
    );
}

#[test]
fn another_vmms_devices_survive_as_a_virtualbox_log() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("log").display().to_string();
    hvtrace(["convert", ARM, "--to", "virtualbox", "-o", &log]).text();
    let keys = ["device", "space", "write", "address", "size", "value", "vcpu", "line", "level"];
    let operations = |path: &str| {
        let lines = printed(&[path, "--strict"]).into_iter();
        let kept =
            lines.filter(|it| it["fields"]["size"].is_u64() || it["fields"]["line"].is_u64());
        kept.map(|it| (it["time"].clone(), keys.map(|key| it["fields"][key].clone())))
            .collect::<Vec<_>>()
    };
    let before = operations(ARM);
    assert!(before.len() > 1000 && before == operations(&log));

    let refusal =
        hvtrace(["convert", "samples/eventlib/two-cpus.txt", "--to", "virtualbox", "-o", &log]);
    assert!(refusal.error().contains("the trace has none"));
}

#[test]
fn transfers_of_several_threads_are_printed_whole_and_in_order() {
    let mut source = Source::new("vmm", DECLARED);
    let meanings: [&[&str]; 3] = [
        &[
            "device_dma(device = disk, address = 0x1000, length = n, write = true)",
            "transfer(id = 1, length = n, data = data)",
        ],
        &["transfer_data(id = 1, offset = n, data = data)"],
        &[],
    ];
    for (id, (name, meanings)) in (0..).zip(["dma", "more", "other"].into_iter().zip(meanings)) {
        let fields = vec![
            Field::at("n", 0, 1, Kind::Unsigned),
            Field::new("data", Location::Tail { offset: 1 }, Kind::Bytes),
        ];
        source.schema.add(
            meanings
                .iter()
                .fold(EventType::new(id, name, "io", fields), |it, text| it.meaning(text)),
        );
    }
    let (interpreters, mut trace) = (source.compile_meanings().unwrap(), Trace::new("test"));
    trace.add_source(source, interpreters);
    let rings: [&[(u64, u32, &[u8])]; 2] = [
        &[(0, 0, b"\x42ab"), (5, 1, &[2; 65])],
        &[(1, 0, b"\x02c"), (2, 1, b"\x01d"), (3, 2, b"\x07"), (4, 0, b"\x09e")],
    ];
    for (ring, records) in (0..).zip(rings) {
        let fill = |batch: &mut Batch| {
            records.iter().for_each(|&(time, id, payload)| batch.push_copy(time, id, payload))
        };
        trace.add_track(Track::in_memory(0, Place::Ring(ring), fill));
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    hvt::write_trace(&trace, file.as_file(), hvt::Codec::Lz4).unwrap();
    let path = file.path().to_str().unwrap();
    let expected = "\
+0 [000] dma                  device=disk address=0x1000 length=66
    00001000   61 62 02 02 02 02 02 02  02 02 02 02 02 02 02 02  |ab..............|
    00001010   02 02 02 02 02 02 02 02  02 02 02 02 02 02 02 02  |................|
    *
    00001040   02 02                                             |..|
+1 [001] dma                  device=disk address=0x1000 length=2
    00001000   63 64                                             |cd|
+3 [001] other                n=7 data=\"\"
+4 [001] dma                  device=disk address=0x1000 length=9 captured=1 cut_short=true
    00001000   65                                                |e|
";
    assert_eq!(hvtrace(["print", "--dump", path]).text(), expected);
    assert_eq!([printed(&[path, "-n", "2"]).len(), printed(&[path, "--raw"]).len()], [2, 6]);

    let log = tempfile::NamedTempFile::new().unwrap();
    let log = log.path().to_str().unwrap();
    assert!(hvtrace(["convert", path, "--to", "virtualbox", "-o", log]).error().contains("--hz"));
    hvtrace(["convert", path, "--hz", "1GHz", "--to", "virtualbox", "-o", log]).text();
    let transfers = |path| {
        let fields = printed(&[path, "--dump", "--address", "0x1000"])
            .into_iter()
            .map(|it| it["fields"].to_string());
        fields.collect::<BTreeSet<_>>()
    };
    assert_eq!((transfers(log), transfers(log).len()), (transfers(path), 3));
}

#[test]
fn the_example_vmms_trace_keeps_names_vcpus_and_data_as_a_virtualbox_log() {
    const VMM: &str = "samples/devices/vmm-quiet.devices.hvt";
    let log = tempfile::NamedTempFile::new().unwrap();
    let log = log.path().to_str().unwrap();
    hvtrace(["convert", VMM, "--to", "virtualbox", "-o", log]).text();
    let keys = [
        "device", "write", "address", "offset", "size", "value", "vcpu", "line", "level", "count",
        "data",
    ];
    let [ours, theirs] = [VMM, log].map(|path| {
        let lines = printed(&[path, "--dump", "--strict", "--device", "*"]).into_iter();
        let by_a_vcpu = lines.filter(|it| it["fields"]["vcpu"].is_u64());
        by_a_vcpu.map(|it| keys.map(|key| it["fields"][key].clone())).collect::<Vec<_>>()
    });
    assert!(ours.len() > 200 && ours == theirs);

    let [ours, theirs] = [VMM, log].map(|path| hvtrace(["devices", "--json", path]).json());
    let line = "Hello from the guest\n";
    assert_eq!(device(&ours, "mailbox")["dma_write"]["bytes"], 3 * line.len());
    let seconds = |report: &Value| {
        device(report, "serial")["handling"]["total"].as_f64().unwrap()
            / report["hz"].as_f64().unwrap()
    };
    assert!(seconds(&ours) > 0.0 && (seconds(&ours) - seconds(&theirs)).abs() < 1e-6);
}

fn in_corpus(name: &str) -> String {
    crate::support::corpus().join("devices").join(name).display().to_string()
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn corpus_logs_are_read_as_stored_and_written_back_byte_for_byte() {
    for name in ["ahci-dma", "all-types", "legacy-pio", "ring-overrun", "truncated"] {
        let path = in_corpus(&format!("{name}.tracelog"));
        let expected = fs::read_to_string(path.replace(".tracelog", ".expected.jsonl")).unwrap();
        let expected: Vec<Value> =
            expected.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let lines = printed(&["--raw", &path]);
        assert_eq!(lines.len(), expected.len(), "{name}");
        for (ours, theirs) in lines.iter().zip(&expected) {
            let ours =
                ["seq", "time", "name", "group", "parent", "flags", "fields"].map(|key| &ours[key]);
            assert_eq!(
                ours,
                ["seq", "ts", "id", "group", "parent", "flags", "items"].map(|key| &theirs[key])
            );
        }
        let info = hvtrace(["info", "--json", &path]);
        assert_eq!(info.stderr.contains("ring overrun"), name == "ring-overrun");
        let info = info.json();
        assert_eq!(info["unsized_losses"], if name == "ring-overrun" { 3 } else { 0 });
        assert_eq!(info["truncated"], name == "truncated");

        let folder = tempfile::tempdir().unwrap();
        let [hvt, back] =
            ["hvt", "back"].map(|name| folder.path().join(name).display().to_string());
        hvtrace(["convert", &path, "-o", &hvt]).text();
        hvtrace(["convert", &hvt, "--to", "virtualbox", "-o", &back]).text();
        let mut original = fs::read(&path).unwrap();
        for record in &expected {
            // The uninitialised word.
            original[record["offset"].as_u64().unwrap() as usize + 56..][..8].fill(0);
        }
        original.truncate(if name == "truncated" { 21126 } else { usize::MAX });
        assert!(fs::read(&back).unwrap() == original, "{name}");
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn corpus_transfers_are_whole_or_shown_as_cut_short() {
    let ahci = in_corpus("ahci-dma.tracelog");
    let (raw, resolved) = (printed(&["--raw", &ahci]), printed(&["--dump", &ahci]));
    let data = |lines: &[Value], key| {
        lines.iter().filter_map(|it| it["fields"].get(key).cloned()).collect::<Vec<_>>()
    };
    assert_eq!(data(&resolved, "data"), data(&raw, "abData"));
    // The region is mapped at one address, and then moved.
    assert_eq!([3, 12].map(|at| &resolved[at]["fields"]["address"]), [0xf080_6000u64, 0xe100_8100]);
    let report = hvtrace(["devices", "--json", &ahci]).json();
    let disk = device(&report, "device 0");
    let moved: u64 =
        data(&raw, "abData").iter().map(|it| it.as_str().unwrap().len() as u64 / 2).sum();
    assert_eq!(
        ["dma_read", "dma_write"]
            .map(|key| disk[key]["bytes"].as_u64().unwrap())
            .iter()
            .sum::<u64>(),
        moved
    );
    let msis = disk["interrupts"].as_array().unwrap().iter().filter(|it| it["line"].is_null());
    assert_eq!(msis.map(|it| it["count"].as_u64().unwrap()).sum::<u64>(), 6);

    for (name, expected) in [("ring-overrun", json!([26, 28])), ("truncated", json!([185]))] {
        let lines = printed(&[&in_corpus(&format!("{name}.tracelog"))]);
        assert!(lines.is_sorted_by_key(|it| it["seq"].as_u64()));
        let cut = lines.iter().filter(|it| it["fields"]["cut_short"] == true);
        assert_eq!(cut.map(|it| it["seq"].clone()).collect::<Value>(), expected);
    }
    let qemu = in_corpus("qemu-seabios.trace.zst");
    let report = hvtrace(["devices", "--json", "--strict", &qemu]).json();
    let frame_buffer = device(&report, "vga-lowmem");
    assert_eq!(
        ["reads", "writes"].map(|key| frame_buffer[key].as_u64().unwrap()).iter().sum::<u64>(),
        37_115
    );
}
