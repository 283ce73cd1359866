//! Spends 60, 30 and 10% of its time in three functions, which have 2, 40 and 62 callers. Its
//! interrupts are masked throughout. Argument: the number of rounds.

#![no_std]
#![no_main]

use guests::work::{burn, descend};

guests::main!(main);

/// A prime, so that rounds do not keep step with the sampler.
const TENTH: u64 = 7919;

#[inline(never)]
fn main(start: guests::Start) {
    for _ in 0..start.arguments[0] {
        sixty();
        descend(38, thirty);
        descend(60, ten);
    }
}

#[inline(never)]
fn sixty() {
    burn(6 * TENTH);
}

#[inline(never)]
fn thirty() {
    burn(3 * TENTH);
}

#[inline(never)]
fn ten() {
    burn(TENTH);
}
