//! Tests that boot Linux once more for each case, or need GDB. `cargo xtask test arm-long` runs them.

use crate::linux::{shell, with_tools};
use crate::support::{Run, vcpu};
use crate::tools::{assert_has, host, json};
use arm_lab::{Image, Machine, Platform, root};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_secs(120);

#[test]
#[ignore = "boots QEMU"]
fn the_tools_name_the_missing_right() {
    for reads in [true, false] {
        let mut platform = with_tools();
        platform.partitions.truncate(1);
        platform.secure_log_size = 0;
        platform.partitions[0].log_access = reads;
        platform.partitions[0].can_access_trace_mask = !reads;
        let mut run = Run::start(&platform);
        run.machine.wait_for("[linux] ready").unwrap();
        let expected = match reads {
            true => ["hypervisor 0", "0 lost", "can_access_trace_mask", "can_access_trace_mask"],
            false => ["log_access", "log_access", "0x3", "mask 0x2"],
        };
        let commands = [
            "eventlib_dump -L 2>&1",
            "eventlib_dump -m 0 2>&1",
            "eventlib_dump -s 3 -g 2>&1",
            "hvtrace mask --mempool 0 --groups sched 2>&1 | grep mask",
        ];
        for (command, part) in commands.into_iter().zip(expected) {
            assert_has(&shell(&mut run, command), part);
        }
    }
}

#[test]
#[ignore = "boots QEMU, and needs gdb-multiarch"]
fn the_manuals_recipe_for_gdb_dumps_the_pool_and_sets_the_mask() {
    let text = "log_size = '16M'\n[[vm]]\nname = 'busy'\nprogram = 'spin'\n\
        [[vm]]\nname = 'brief'\nprogram = 'ticker'\narguments = [1000, 100, 3]";
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("gdb");
    let image = Image::build(&Platform::parse(text).unwrap(), &folder).unwrap();
    let mut qemu = image.qemu();
    qemu.args(["-gdb", "unix:stub,server=on,wait=off"]).current_dir(&folder).stdin(Stdio::null());
    let mut run = Run { machine: Machine::start(&mut qemu, LIMIT).unwrap(), image };
    run.machine.wait_for("[brief] 3 ticks").unwrap();

    let manual = std::fs::read_to_string(root().join("docs/reference/eventlib.md")).unwrap();
    let recipe = manual.lines().filter_map(|line| line.strip_prefix("(gdb) "));
    let commands = recipe.flat_map(|line| match line {
        "target remote localhost:3333" => {
            vec!["target remote stub", "maintenance packet Qqemu.PhyMemMode:1"]
        }
        "continue" => vec!["detach"],
        _ => vec![line],
    });
    let mut gdb = Command::new("gdb-multiarch");
    gdb.args(["-nx", "-batch"]).args(commands.flat_map(|line| ["-ex", line])).current_dir(&folder);
    let shown = String::from_utf8(gdb.output().unwrap().stdout).unwrap();
    assert_has(&shown, "0x0000000041000000\t0x0000000001000000");

    let summary = json(&run, "summary %/pools.bin");
    assert!((0..2).all(|vm| vcpu(&summary, vm, 0)["running"].as_u64() > Some(0)), "{summary:#}");
    let start = Instant::now();
    while host(&run, "eventlib_dump --pool {} -g").unwrap() != "0x6\n" {
        assert!(start.elapsed() < LIMIT, "the mask did not change");
        std::thread::sleep(Duration::from_millis(20));
    }
}
