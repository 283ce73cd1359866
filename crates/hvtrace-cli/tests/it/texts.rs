//! Every text that is read gives the same answer, however it was saved.

use crate::eventlib::on;
use crate::support::{Outcome, hvtrace};

const FTRACE: &str = "# tracer: nop
       CPU 1/KVM-113     [000] d..1.     8.834283: kvm_entry: vcpu 1, rip 0x1000
       CPU 1/KVM-113     [000] .....     8.835534: kvm_exit: vcpu 1 reason npf rip 0x1000
";
const QEMU: &str = "7@1.000001:pic_set_irq master 1 irq 4 level 0
7@1.000002:memory_region_ops_write cpu 0 mr 0x5 addr 0x9000000 value 0x41 size 4 name 'pl011'
";
const SAMPLES: &str =
    "[1] Event vm_profile: pcpuid=0 seqid=0 vm_profile_seqid=1 vmid=1 num_bt=0 pc=1004 is_sk=0\n";

/// As editors, terminals and web pages save `text`; and with `title`, under a prompt.
fn variants(text: &str, title: bool) -> Vec<(&'static str, Vec<u8>)> {
    let crlf = text.replace('\n', "\r\n");
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{crlf}").encode_utf16().flat_map(order).collect()
    };
    let mut all = vec![
        ("CRLF", crlf.clone().into()),
        ("a byte-order mark", format!("\u{feff}{text}").into()),
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        ("blank lines", format!("\n \n{}", text.replace('\n', "\n\n")).into()),
        ("colours", text.replace(' ', "\x1b[0m \x1b[01;31m\x1b[K").into()),
        ("no-break spaces", text.replace(' ', "\u{a0}").into()),
    ];
    if title {
        let prompt = "\x1b]0;root@board: ~\x07[root@board ~]# cat log\r\n\x1b[?2004l\r";
        all.push(("a prompt", format!("{prompt}{crlf}").into()));
        all.push(("a title", format!("The run of Tuesday\n=====\n\n{text}").into()));
    }
    all
}

#[track_caller]
fn assert_alike(text: &str, title: bool, has: &str, run: impl Fn(&[u8]) -> Outcome) {
    let expected = run(text.as_bytes()).text();
    assert!(expected.contains(has), "{expected}");
    for (name, variant) in variants(text, title) {
        let outcome = run(&variant);
        assert_eq!((outcome.status, &outcome.stdout), (0, &expected), "{name}: {}", outcome.stderr);
    }
}

fn saved(content: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

#[test]
fn traces() {
    let eventlib = include_str!("../../../../samples/eventlib/two-cpus.txt");
    for (text, has) in [(FTRACE, "exit_reason=npf"), (QEMU, "pl011"), (eventlib, "irqid=27")] {
        assert_alike(text, true, has, |content| on(content, "print --strict"));
    }
}

#[test]
fn symbol_maps() {
    assert_alike("0000000000001000 T main\n0000000000001100 t work\n", true, ";main 1", |map| {
        let map = saved(map);
        on(SAMPLES, &format!("profile -f folded -s {}", map.path().display()))
    });
}

#[test]
fn register_names() {
    assert_alike(include_str!("../../../../samples/qemu/pl011.svd"), true, "DR", |svd| {
        let svd = saved(svd);
        on(QEMU, &format!("devices --svd {}", svd.path().display()))
    });
}

#[test]
fn toml_in_which_a_prompt_is_an_error_at_its_line() {
    let rules = include_str!("../../../../samples/faults/budget.toml");
    let check = |content: &[u8]| on(content, "check samples/faults/kvm-quiet.hvt");
    assert_alike(rules, false, "3 rules passed", check);
    assert!(check(format!("\n$ cat budget.toml\n{rules}").as_bytes()).error().contains("line 2"));
    assert!(check(b"\n\n# caf\xe9\n").error().contains("line 3 is not UTF-8"));
}

#[test]
fn a_device_is_no_text() {
    let outcome = hvtrace(["profile", "samples/eventlib/two-cpus.txt", "-s", "/dev/zero"]);
    assert!(outcome.error().contains("it is a device"));
}
