//! Tries each way to the pools and masks, and prints what happened.
//! Arguments: microseconds to wait first, the mask to set, the secure pool's id.

#![no_std]
#![no_main]

use guests::println;
use guests::vm::{Fault, hypercall, try_load, try_store};
use hvtrace_arm::{Directory, Page, control::ControlPage, smccc};
use hypervisor_abi::call;
use hypervisor_abi::layout::{guest, physical};

guests::main!(main);

fn main(start: guests::Start) {
    let [delay, mask, secure, _] = start.arguments;
    _ = hypercall(call::SLEEP, [guests::ticks_from_micros(delay), 0, 0]);
    if let Err(error) = hypercall(smccc::VERSION, [0; 3]) {
        println!("version: {error:?}");
        println!("read directory: {}", outcome(try_load(guest::DIRECTORY)));
        println!("read control page: {}", outcome(try_load(guest::CONTROL)));
        return println!("read pool: {}", outcome(try_load(guest::POOLS)));
    }

    // SAFETY: where there is tracing, every VM has both pages.
    let [directory, control] = unsafe { &*(guest::DIRECTORY as *const [Page; 2]) };
    for pool in Directory::open(directory).expect("a directory").pools() {
        let last_word = pool.address + pool.size - 8;
        let (read, write) = (outcome(try_load(last_word)), outcome(try_store(last_word, 0)));
        println!("pool {} {}: read {read}, write {write}", pool.id, pool.name());
    }
    let is_magic = |word: u64| word.to_le_bytes().starts_with(&hvtrace::MAGIC);
    println!("read pool: {}", outcome(try_load(guest::POOLS).map(|word| assert!(is_magic(word)))));
    println!("write pool: {}", outcome(try_store(guest::POOLS, 0)));
    println!("write directory: {}", outcome(try_store(guest::DIRECTORY, 0)));
    println!("read mailbox: {}", outcome(try_load(physical::MAILBOX)));
    println!("write mailbox: {}", outcome(try_store(physical::MAILBOX + 80, 1)));

    println!("set: {:x?}", hypercall(smccc::SET_MASK, [0, mask, 0]));
    println!("get: {:x?}", hypercall(smccc::GET_MASK, [0; 3]));
    println!("set secure: {:x?}", hypercall(smccc::SET_MASK, [secure, !0, 0]));
    println!("get secure: {:x?}", hypercall(smccc::GET_MASK, [secure, 0, 0]));
    println!("set pool 99: {:x?}", hypercall(smccc::SET_MASK, [99, 0, 0]));
    println!("set pool 2^32: {:x?}", hypercall(smccc::SET_MASK, [1 << 32, 0, 0]));
    println!("sidekick log: {:x?}", hypercall(smccc::SIDEKICK_LOG, [0; 3]));
    println!("unknown call: {:x?}", hypercall(0xC600_7777, [0; 3]));

    let page = ControlPage(control);
    println!("page set: {:x?}", page.set_mask(0, mask + 0x1000));
    println!("page get: {:x?}", page.mask(0));
    println!("page set secure: {:x?}", page.set_mask(secure as u32, !0));
    println!("page gap: {}", outcome(try_load(guest::CONTROL + 24)));
    // Without asking the status registers first, as a careless program would.
    _ = try_store(guest::CONTROL, mask + 0x2000);
    _ = try_store(guest::CONTROL + 32 * secure, !0);
    println!(
        "page raw: {:x?} {:x?}",
        try_load(guest::CONTROL),
        try_load(guest::CONTROL + 32 * secure)
    );
}

fn outcome<T>(result: Result<T, Fault>) -> &'static str {
    match result {
        Ok(_) => "ok",
        Err(Fault { class: 0x25, status: 0x10 }) => "abort",
        Err(_) => "an unexpected fault",
    }
}
