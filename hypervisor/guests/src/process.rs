//! Calls and tracing, for a program at EL0.

use crate::Start;
use core::arch::asm;
use core::sync::atomic::{AtomicU64, Ordering};
use hvtrace::clock::ArmVirtual;
use hvtrace::{Config, Geometry, Owner, Pool, Region, Switches, Tracer};
use hvtrace_arm::{CallError, smccc};
use hypervisor_abi::{call, layout};

pub fn init() {}

/// Ends the thread.
pub fn exit() -> ! {
    loop {
        _ = kernel_call(call::EXIT, [0; 3]);
    }
}

pub fn kernel_call(function: u32, [x1, x2, x3]: [u64; 3]) -> Result<u64, CallError> {
    let (status, value);
    // SAFETY: the kernel changes only x0 and x1.
    unsafe {
        asm!("svc #0", inout("x0") u64::from(function) => status, inout("x1") x1 => value,
            in("x2") x2, in("x3") x3, options(nostack));
    }
    smccc::result(status).map(|()| value)
}

pub fn sleep(micros: u64) {
    _ = kernel_call(call::SLEEP, [crate::ticks_from_micros(micros), 0, 0]);
}

/// A process's own pool, with one ring. Logging to it makes no call.
pub struct OwnPool {
    pool: Pool<'static>,
    pub tracer: Tracer<'static, ArmVirtual>,
}

impl OwnPool {
    /// Makes the pool, if the platform gave this process one. Only one thread may call this.
    pub fn create(start: &Start, name: &str, schema: &str) -> Option<Self> {
        static SWITCHES: Switches = Switches::new();
        let [address, size, mask] = start.pool;
        if !hvtrace::ENABLED || size == 0 {
            return None;
        }
        let (schema, geometry) = ([schema], Geometry { rings: 1, chunks: 0, chunk_bytes: 4096 });
        // With the id that the kernel uses, readers know that both pools speak of one process.
        let pid = kernel_call(call::OWN_ID, [0; 3]).ok()? as u32;
        let mut config = Config::new(name, &schema, geometry, &ArmVirtual);
        (config.mask, config.pid) = (mask, pid);
        // SAFETY: the kernel mapped this for us, and only the pool touches it.
        let memory = unsafe { Region::from_raw(address as *mut u8, size as usize) };
        let pool = config
            .private(&SWITCHES)
            .fit(size as usize)
            .and_then(|config| Pool::create(memory, &config));
        let mut pool = pool.unwrap_or_else(|error| panic!("cannot make the trace pool: {error}"));
        let writer = pool.writer(Owner::thread(start.number as u32, name))?;
        Some(Self { pool, tracer: Tracer::new(writer, &SWITCHES, ArmVirtual) })
    }

    /// Takes up any change of the global mask. The secure producer cannot see that mask.
    pub fn follow_global_mask(&mut self) {
        if !hvtrace::ENABLED {
            return;
        }
        // SAFETY: the kernel maps this page for every process that has a pool.
        let mask =
            unsafe { &*(layout::guest::GLOBAL_MASK as *const AtomicU64) }.load(Ordering::Relaxed);
        if mask != self.pool.switches().mask() {
            self.pool.set_mask(mask, crate::now());
        }
    }
}
