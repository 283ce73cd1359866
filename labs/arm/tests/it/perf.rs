//! Debian's Linux: its own `perf` on a virtual PMU, and the VM profiler looking in.

use crate::sampler::stacks;
use crate::support::{Run, named, parse_events, platform};
use arm_lab::Machine;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

/// The user instructions and cycles that `perf stat` reports.
fn counts(machine: &mut Machine) -> [f64; 2] {
    [",instructions:u,", ",cycles:u,"].map(|event| {
        let line = machine.wait_for(event).unwrap();
        let number = line.trim_start_matches("[linux] ").split(',').next().unwrap();
        number.parse().unwrap_or_else(|_| panic!("{line}"))
    })
}

/// The same kernel and initramfs, with no hypervisor.
fn boot_alone(linux: &Path) -> Machine {
    let options = "-accel tcg -nic none -nodefaults -display none -no-reboot -serial stdio -m 320M \
        -machine virt,gic-version=3,its=off -cpu max,pauth=off,sve=off,sme=off \
        -icount shift=0,sleep=off -kernel Image -initrd initramfs -append";
    let mut qemu = Command::new("qemu-system-aarch64");
    qemu.args(options.split(' ')).arg("console=ttyAMA0 quiet panic=-1 nokaslr cryptomgr.notests");
    Machine::start(qemu.current_dir(linux).stdin(Stdio::null()), Duration::from_secs(240)).unwrap()
}

/// The lines of `/proc/kallsyms` that lie whole within a page of `memory`.
fn kallsyms(memory: &Path) -> String {
    let memory = std::fs::read(memory).unwrap();
    let has_symbols = |page: &&[u8]| page[2040..2200].windows(5).any(|it| it == b"\nffff");
    let pages = memory.chunks(4096).filter(has_symbols).filter_map(|it| str::from_utf8(it).ok());
    let lines = pages.flat_map(|page| page.split_inclusive('\n').skip(1));
    let whole = lines.filter(|line| line.starts_with("ffff") && line.ends_with('\n'));
    whole.collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
#[ignore = "boots QEMU"]
fn perf_counts_as_it_does_alone_and_the_kernel_gets_a_flame_graph() {
    let mut run = Run::start(&platform("perf"));
    let alone = counts(&mut boot_alone(&run.image.folder.join("linux")));
    let shared = counts(&mut run.machine);
    println!("alone {alone:?}, under the hypervisor {shared:?}");
    for (alone, shared) in alone.into_iter().zip(shared) {
        assert!(alone > 1e7 && (shared / alone - 1.0).abs() < 0.01, "{shared} against {alone}");
    }

    let line = run.machine.wait_for("[linux] samples ").unwrap();
    let samples: f64 = line.rsplit(' ').next().unwrap().parse().unwrap();
    assert!((samples * 500_000.0 / alone[0] - 1.0).abs() < 0.1, "{line}");
    run.machine.wait_for("[linux] uncore example,uncore-pmu 0x00000031").unwrap();
    let run = run.finish();
    let busy = run.machine.output_of("busy");
    assert!(busy.len() > 1 && busy.iter().all(|line| line.ends_with("exact rounds")), "{busy:?}");

    let symbols = run.image.folder.join("kallsyms");
    std::fs::write(&symbols, kallsyms(&run.image.memory())).unwrap();
    let profile = format!("profile --vm linux -s linux={} --format", symbols.display());
    let folded = run.hvtrace(&format!("{profile} folded"));
    let chain = ["el0_svc", "ksys_read", "vfs_read", "get_random_bytes_user"];
    let has_chain = |stack: &[&str]| {
        stack.iter().filter(|name| chain.contains(name)).eq(&chain)
            && stack.last().is_some_and(|leaf| leaf.starts_with("chacha_"))
    };
    let reading = stacks(&folded, "linux").into_iter().filter(|(stack, _)| has_chain(stack));
    assert!(reading.map(|(_, count)| count).sum::<u64>() > 50, "{folded}");
    assert!(run.hvtrace(&format!("{profile} svg")).contains("get_random_bytes_user"));

    // Programs are walked through their own address spaces.
    let events = parse_events(&run.hvtrace("print --json --event vm_profile"));
    let user = named(&events, "vm_profile").into_iter().filter(|it| it.fields["is_el0"] == true);
    let spaces: BTreeSet<_> =
        user.filter(|it| it.get("num_bt") > 3).map(|it| it.get("asid")).collect();
    assert!(spaces.len() > 2, "{spaces:?}");
}
