//! A kernel's use of the tracer, for `cargo xtask test tracer` to build and count instructions in.
#![no_std]

use hvtrace::{Clock, Config, Error, Geometry, Owner, Pool, Region, Sink, Switches, Writer, trace};

hvtrace::events! {
    pub mod ev {
        groups { probe = 0 }
        events {
            probe: two_words(a: u32, b: u32);
            probe: mixed(small: u8, wide: Hex<u64>, text: Str<16>, data: Bytes<256>);
        }
    }
}

static SWITCHES: Switches = Switches::new();

/// A CPU's own data.
pub struct Cpu(Writer<'static>);

#[cfg(target_pointer_width = "64")]
use hvtrace::clock::Native as CLOCK;
#[cfg(target_pointer_width = "32")]
const CLOCK: fn() -> u64 = || core::hint::black_box(0);

impl Sink for Cpu {
    #[inline(always)]
    fn switches(&self) -> &Switches {
        &SWITCHES
    }

    #[inline(always)]
    fn now(&self) -> u64 {
        CLOCK.now()
    }

    #[inline(always)]
    fn with_writer(&self, log: impl FnOnce(&Writer<'_>)) {
        log(&self.0);
    }
}

#[unsafe(no_mangle)]
pub fn set_up(memory: Region<'static>) -> Result<Option<Cpu>, Error> {
    if !hvtrace::ENABLED {
        return Ok(None);
    }
    let geometry = Geometry { rings: 1, chunks: 4, chunk_bytes: 1024 };
    let config = Config::new("kernel", &[ev::SCHEMA], geometry, &CLOCK).private(&SWITCHES);
    Ok(Pool::create(memory, &config)?.writer(Owner::cpu(0, 0)).map(Cpu))
}

#[unsafe(no_mangle)]
pub fn log_two(cpu: &Cpu, a: u32, b: u32) {
    trace!(cpu, ev::two_words(a, b));
}

#[unsafe(no_mangle)]
pub fn log_mixed(cpu: &Cpu, small: u8, wide: u64, text: &str, data: &[u8]) {
    trace!(cpu, ev::mixed(small, wide, text, data));
}
