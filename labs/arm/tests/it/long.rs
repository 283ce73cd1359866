//! Tests that boot Linux once more for each case. `cargo xtask test arm-long` runs them.

use crate::linux::{shell, with_tools};
use crate::support::Run;
use crate::tools::assert_has;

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
