//! `hvtrace profile`.

use std::path::Path;
use std::process::Command;

use crate::eventlib::on;
use crate::support::hvtrace;

const MAP: &str = "0000000000001000 T main\n0000000000001100 t work\n0000000000001200 T <a;b>&\n0000000000001300 D data\n";

/// Samples of CPU 0, as NVIDIA's text: the time, the sample's number, the VM and the stack of each.
fn text(samples: &[(u64, u64, u16, &[u64])]) -> String {
    let mut lines = Vec::new();
    for &(time, number, vm, stack) in samples {
        let mut add = |name: &str, keys: String, callers: &[u64]| {
            let frames: String = (0..10)
                .map(|n| format!(" bt{}={:x}", n + 1, callers.get(n).unwrap_or(&0)))
                .collect();
            let (seq, depth) = (lines.len(), callers.len());
            lines.push(format!("[{time}] Event {name}: pcpuid=0 seqid={seq} vm_profile_seqid={number} vmid={vm} num_bt={depth}{keys}{frames}\n"));
        };
        let mut pieces = stack[1..].chunks(10);
        add("vm_profile", format!(" pc={:x} is_sk=0", stack[0]), pieces.next().unwrap_or(&[]));
        pieces.for_each(|piece| add("vm_profile_ex", String::new(), piece));
    }
    lines.concat()
}

/// Three samples missed, then two periods idle, then a sample of the idle task.
pub fn mixed() -> String {
    // The call is `main`'s last instruction, so it returns to the first of `work`.
    let (work, odd) = (&[0x1104, 0x1100][..], &[0x1200, 0x1110, 0x1100][..]);
    text(&[
        (0, 1, 1, work),
        (100, 2, 1, work),
        (201, 3, 1, odd),
        (600, 7, 1, work),
        (950, 8, 2, &[0x1104]),
        (1050, 9, 65535, &[0]),
    ])
}

fn with_map(folder: &Path, trace: &str, arguments: &str) -> String {
    std::fs::write(folder.join("map"), MAP).unwrap();
    on(trace, &format!("profile {}", arguments.replace('%', folder.to_str().unwrap()))).text()
}

#[test]
fn jumps_are_unknown_and_empty_periods_are_idle() {
    let folder = tempfile::tempdir().unwrap();
    let folded =
        |more: &str| with_map(folder.path(), &mixed(), &format!("-f folded -s 1=%/map{more}"));
    let all = "VM 1;main;work 3\nVM 1;main;work;<a:b>& 1\nIDLE 3\nUNKNOWN 3\nVM 2;0x1104 1\n";
    assert_eq!(folded(" --period 100"), all);
    assert_eq!(folded(" --period 100us --hz 1MHz"), all);
    assert_eq!(folded(""), all, "the period is inferred");
    assert_eq!(folded(" --vm 2"), "VM 2;0x1104 1\n");
    assert_eq!(folded(" --where vmid==2 --vm 1,2"), "VM 2;0x1104 1\n");
    let total = |more| {
        folded(more)
            .lines()
            .map(|it| it.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum::<u64>()
    };
    assert_eq!(total(" --until +400") + total(" --from +400"), 11);
}

#[test]
fn jitter_does_not_hide_an_idle_period() {
    let idle = |gap| {
        let trace = text(&[(0, 1, 1, &[0x1104]), (gap, 2, 1, &[0x1104])]);
        on(trace, "profile --json --period 1000").json()["idle"].clone()
    };
    assert_eq!([1949, 1950, 2010].map(idle), [0, 1, 1]);
}

#[test]
fn sidekick_samples_follow_one_rule_and_unknown_vms_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let trace = "[1] Event vm_profile: pcpuid=0 seqid=1 vmid=65533 pc=1010 is_sk=1\n\
                 [2] Event vm_profile: pcpuid=0 seqid=2 vmid=0 pc=1010 is_sk=1\n";
    for (vm, name) in [("sidekick=", "main"), ("65533=", "main"), ("", "0x1010")] {
        assert_eq!(
            with_map(folder.path(), trace, &format!("-f folded -s {vm}%/map")),
            format!("VM 0;[sidekick];{name} 1\nsidekick;{name} 1\n")
        );
    }
    let notes = on(mixed(), &format!("profile -s linux={}/map", folder.path().display())).stderr;
    assert!(notes.contains("is `linux`; it has VM 1, VM 2"), "{notes}");
}

#[test]
fn a_module_is_part_of_a_name_but_a_source_position_is_not() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "1000 T main\t/src/p.c:4\n1100 t work\t[kvm]\n").unwrap();
    let arguments = format!("profile -f folded -s {}", file.path().display());
    let folded = on(text(&[(0, 1, 1, &[0x1104, 0x1010])]), &arguments).text();
    assert_eq!(folded, "VM 1;main;work [kvm] 1\n");
}

#[test]
fn pieces_join_and_recursion_counts_once() {
    let folder = tempfile::tempdir().unwrap();
    let stack = [&[0x1104; 40][..], &[0x1004]].concat();
    let trace = text(&[(0, 1, 1, &stack)]);
    assert_eq!(
        with_map(folder.path(), &trace, "-f folded -s %/map"),
        format!("VM 1;main{} 1\n", ";work".repeat(40))
    );
    let report: serde_json::Value =
        serde_json::from_str(&with_map(folder.path(), &trace, "--json -s %/map")).unwrap();
    let work = &report["functions"][0];
    assert_eq!(
        (work["name"].as_str(), work["self"].as_u64(), work["total"].as_u64()),
        (Some("work"), Some(1), Some(1))
    );
    // What follows a loss is not joined to what came before it.
    let holed: String =
        trace.split_inclusive('\n').filter(|line| !line.contains(" seqid=2 ")).collect();
    assert_eq!(
        with_map(folder.path(), &holed, "-f folded -s %/map"),
        format!("VM 1{} 1\n", ";work".repeat(21))
    );
}

#[test]
fn offsets_move_symbols_and_bad_files_are_explained() {
    let folder = tempfile::tempdir().unwrap();
    let trace = text(&[(0, 1, 1, &[0x5104])]);
    for place in ["0x4000", "16384", "main=5000"] {
        assert_eq!(
            with_map(folder.path(), &trace, &format!("-f folded -s 1=%/map@{place}")),
            "VM 1;work 1\n"
        );
    }
    assert_eq!(with_map(folder.path(), &trace, "-f folded -s %/map"), "VM 1;0x5104 1\n");
    let hidden = folder.path().join("kallsyms");
    std::fs::write(&hidden, "0000000000000000 T _stext\n").unwrap();
    assert!(on(&trace, &format!("profile -s {}", hidden.display())).error().contains("as root"));
    assert!(on("[1] Event e: pcpuid=0\n", "profile").error().contains("no samples"));
}

#[test]
fn dwarf_gives_inlined_frames_and_demangled_names() {
    let folder = tempfile::tempdir().unwrap();
    let source = r#"volatile int sink;
        static inline __attribute__((always_inline)) void inner(void) { __asm__ volatile(".globl here\nhere: nop"); sink++; }
        void outer(void) __asm__("_ZN2ns5outerEv");
        void outer(void) { sink--; inner(); }
        int main(void) { outer(); }"#;
    std::fs::write(folder.path().join("guest.c"), source).unwrap();
    for debug in ["-gdwarf-4", "-gz=zlib"] {
        let built = Command::new("cc")
            .args(["-g", debug, "guest.c", "-o", "guest"])
            .current_dir(&folder)
            .status();
        assert!(built.unwrap().success());
        let folded = with_map(
            folder.path(),
            &text(&[(0, 1, 1, &[0x9000])]),
            "-f folded -s %/guest@here=0x9000",
        );
        assert_eq!(folded, "VM 1;ns::outer();inner 1\n");
    }
}

#[test]
fn exits_stand_in_for_samples_on_xen_and_kvm() {
    for sample in ["samples/xen/noisy-neighbour.xentrace.zst", "samples/kvm/two-vms.dat.zst"] {
        let outcome = hvtrace(["profile", "--json", sample]);
        assert!(outcome.stderr.contains("counts guest exits"));
        let profile = outcome.json();
        let info = hvtrace(["info", "--json", sample]).json();
        let exits = info["by_event"].as_array().unwrap().iter().filter(|it| {
            it["name"] == "kvm_exit" || it["name"].as_str().unwrap().starts_with("hvm_vmexit")
        });
        assert_eq!(profile["basis"], "exits");
        assert_eq!(profile["samples"], exits.map(|it| it["count"].as_u64().unwrap()).sum::<u64>());
    }
}

#[test]
#[ignore = "needs Go's pprof and rsvg-convert"]
fn other_readers_open_the_exports() {
    let folder = tempfile::tempdir().unwrap();
    let run = |program: &str, arguments: &str| {
        let output =
            Command::new(program).args(arguments.split(' ')).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    };
    let ours = with_map(folder.path(), &mixed(), "--json -s 1=%/map --hz 1MHz");
    let ours: serde_json::Value = serde_json::from_str(&ours).unwrap();
    with_map(folder.path(), &mixed(), "-s 1=%/map --hz 1MHz -o %/out.pprof");
    let top = run("go", "tool pprof -top -sample_index=samples out.pprof");
    assert!(top.contains(&format!("of {} total", ours["total"])), "{top}");
    for function in ours["functions"].as_array().unwrap() {
        let name = function["name"].as_str().unwrap();
        let row = top
            .lines()
            .find(|row| row.ends_with(&format!("  {name}")))
            .unwrap_or_else(|| panic!("no {name} in {top}"));
        let cells: Vec<_> = row.split_whitespace().collect();
        assert_eq!(
            [cells[0], cells[3]],
            [function["self"].to_string(), function["total"].to_string()],
            "{top}"
        );
    }
    assert!(run("go", "tool pprof -top -unit=us out.pprof").contains("of 1100us total"));

    with_map(folder.path(), &mixed(), "-s 1=%/map -o %/out.svg");
    assert!(run("rsvg-convert", "out.svg").contains("PNG"));
    assert!(
        std::fs::read_to_string(folder.path().join("out.svg"))
            .unwrap()
            .contains("&lt;a;b&gt;&amp; (1 samples")
    );
}
