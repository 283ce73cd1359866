//! A noisy neighbour: computes for ever, and never gives up the CPU.

#![no_std]
#![no_main]

guests::main!(main);

fn main(_: guests::Start) {
    loop {
        guests::work_for(1_000_000);
    }
}
