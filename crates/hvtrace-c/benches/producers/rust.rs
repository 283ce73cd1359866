//! The Rust subjects of `main.c`, which times them beside the others.

#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{LazyLock, Mutex};

use hvtrace::clock::Tsc;
use hvtrace::process::{Options, Provider, Session};
use hvtrace::{
    Clock, Config, Geometry, Owner, Policy, Pool, PoolReader, Region, Sink, Switches, Take, Writer,
    trace,
};

hvtrace::events! {
    mod ev {
        groups { bench = 0 }
        events { bench: pair(a: u32, b: u32); }
    }
}

const GEOMETRY: Geometry = Geometry { rings: 1, chunks: 16, chunk_bytes: 1 << 16 };
const FIELD_BYTES: f64 = 8.0;

static SWITCHES: Switches = Switches::new();

struct Load;

impl Clock for Load {
    #[inline(always)]
    fn now(&self) -> u64 {
        static TIME: AtomicU64 = AtomicU64::new(0);
        // SAFETY: the pointer is to a static. Volatile, as the compiler sees that nobody stores.
        unsafe { TIME.as_ptr().read_volatile() }
    }
}

/// A kernel's sink: static switches, and the CPU's own writer.
struct Cpu<C>(Writer<'static>, C);

impl<C: Clock> Sink for Cpu<C> {
    #[inline(always)]
    fn switches(&self) -> &Switches {
        &SWITCHES
    }

    #[inline(always)]
    fn now(&self) -> u64 {
        self.1.now()
    }

    #[inline(always)]
    fn with_writer(&self, log: impl FnOnce(&Writer<'_>)) {
        log(&self.0);
    }
}

fn start_cpu<C: Clock>(clock: C, policy: Policy) -> (Cpu<C>, Region<'static>) {
    let mut config = Config::new("rust", &[ev::SCHEMA], GEOMETRY, &clock).private(&SWITCHES);
    config.policy = policy;
    let words: &[_] = Vec::from_iter((0..1 << 19).map(AtomicU32::new)).leak();
    let region = Region::new(&words[words.as_ptr().align_offset(4096)..]);
    let mut pool = Pool::create(region, &config).expect("a valid pool");
    (Cpu(pool.writer(Owner::cpu(0, 0)).expect("one ring"), clock), region)
}

#[inline(never)]
fn log(sink: &impl Sink, events: u32) {
    assert!(sink.is_on(ev::pair::ID));
    for i in 0..events {
        trace!(sink, ev::pair(i, !i));
    }
}

macro_rules! subjects {
    ($clock:ident, $kernel:ident, $process:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn $kernel(events: u32) {
            static CPU: LazyLock<Mutex<Cpu<$clock>>> =
                LazyLock::new(|| Mutex::new(start_cpu($clock, Policy::Overwrite).0));
            log(black_box(&*CPU.lock().expect("one thread")), events);
        }

        #[unsafe(no_mangle)]
        extern "C" fn $process(events: u32) {
            static PROVIDER: Provider<$clock> = Provider::with_clock($clock);
            static SESSION: LazyLock<Session> = LazyLock::new(|| {
                let mut options = Options::new("rust", &[ev::SCHEMA]);
                options.geometry = GEOMETRY;
                PROVIDER.start(options).expect("HVTRACE_DIR is writable")
            });
            LazyLock::force(&SESSION);
            log(&PROVIDER, events);
        }
    };
}

subjects!(Tsc, rust_kernel_tsc, rust_process_tsc);
subjects!(Load, rust_kernel_load, rust_process_load);

/// The events that a reader finds after `events` were logged, and the bytes that hold them.
fn read_back(events: u32) -> (f64, f64) {
    let (cpu, region) = start_cpu(Load, Policy::Discard);
    log(&cpu, events);
    let reader = PoolReader::open(region).expect("a valid pool");
    let (mut ring, mut buffer) =
        (reader.oldest(0).expect("one ring"), vec![0; reader.piece_bytes()]);
    let (mut found, mut bytes) = (0.0, 0.0);
    while let Some(piece) = ring.read(Take::All, &mut buffer) {
        (found, bytes) = (found + piece.events as f64, bytes + piece.as_bytes().len() as f64);
    }
    (found, bytes)
}

/// The bytes that one more event takes, beyond its fields.
#[unsafe(no_mangle)]
extern "C" fn rust_record_overhead() -> f64 {
    let (few, more) = (read_back(1000), read_back(2000));
    (more.1 - few.1) / (more.0 - few.0) - FIELD_BYTES
}

/// The same for a full ring, with its chunks' headers and unused ends.
#[unsafe(no_mangle)]
extern "C" fn rust_ring_overhead() -> f64 {
    f64::from(GEOMETRY.chunks * GEOMETRY.chunk_bytes) / read_back(1 << 17).0 - FIELD_BYTES
}
