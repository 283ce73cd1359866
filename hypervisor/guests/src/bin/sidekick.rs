//! A sidekick that keeps watch on the partitions. Each period it logs, by trapping, how long each
//! has run: code 1, the partition's id, ticks. Argument: the period in microseconds.

#![no_std]
#![no_main]

use guests::process::{kernel_call, sleep};
use hvtrace_arm::smccc;
use hypervisor_abi::call;

guests::main!(main, process);

const RUN_TIME_RECORD: u64 = 1;

fn main(start: guests::Start) {
    loop {
        sleep(start.arguments[0]);
        for reply in (0..).map_while(|index| kernel_call(call::RUN_TIME, [index, 0, 0]).ok()) {
            if hvtrace::ENABLED {
                _ = kernel_call(
                    smccc::SIDEKICK_LOG,
                    [RUN_TIME_RECORD, reply >> 48, reply << 16 >> 16],
                );
            }
        }
    }
}
