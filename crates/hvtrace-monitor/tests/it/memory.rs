//! The monitor's memory follows the VMs that run, and not those that have run.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs;

use crate::simulated::{Host, VERSION_2};

const VMS: u32 = 100;
const GENERATIONS: u32 = 100;

thread_local! {
    /// The bytes that this thread has allocated and not freed.
    static HELD: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes every call on to the system's allocator, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.set(HELD.get() + layout.size() as isize);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(block, layout) }
    }
}

/// All have six digits, so that paths and labels keep their lengths.
fn pid(generation: u32, vm: u32) -> u32 {
    100_000 + 2 * (generation * VMS + vm)
}

/// Ends a VM and starts another, by giving its files the other's ids.
fn restart(host: &Host, old: u32, new: u32) {
    for (from, to) in [
        (format!("proc/{old}"), format!("proc/{new}")),
        (format!("proc/{new}/task/{old}"), format!("proc/{new}/task/{new}")),
        (format!("proc/{new}/task/{}", old + 1), format!("proc/{new}/task/{}", new + 1)),
        (format!("sys/kernel/debug/kvm/{old}-7"), format!("sys/kernel/debug/kvm/{new}-7")),
    ] {
        fs::rename(host.path(from), host.path(to)).unwrap();
    }
    host.write(&format!("proc/{new}/cmdline"), &format!("qemu\0-name\0vm{new}\0"));
    host.set_cgroup(new, new, &format!("0::/vm{new}\n"));
}

#[test]
fn memory_is_flat_through_10_000_lifetimes() {
    let mut host = Host::new(VERSION_2);
    for vm in 0..VMS {
        host.start_vm(pid(0, vm), "first");
    }
    let monitor = host.monitor();
    let mut held = Vec::with_capacity(GENERATIONS as usize);
    for generation in 1..=GENERATIONS {
        for vm in 0..VMS {
            restart(&host, pid(generation - 1, vm), pid(generation, vm));
        }
        let metrics = host.after(10, &monitor).0;
        assert_eq!(metrics.matches("\nhvtrace_vm_steal_seconds_total{").count(), VMS as usize);
        assert!(metrics.contains(&format!("vm{}", pid(generation, 0))));
        drop(metrics);
        held.push(HELD.get());
    }
    // A leak of one byte for each VM would come to 9,000.
    let growth = held[90..].iter().max().unwrap() - held[..10].iter().max().unwrap();
    assert!(growth < 4096, "{held:?}");
}
