//! A producer in another process, written in C or in Rust, that obeys a script.
//!
//! | Command | Does |
//! |---|---|
//! | `create ...` | Makes a pool of a [`Shape`], and sets the clock to 100 |
//! | `ring N`, `wait TICKS` | Chooses the writer; moves the clock on |
//! | `pair N`, `mixed N`, `text START BYTES`, `of PID TID` | Logs an event |
//! | `interrupted N` | Logs one, with another in the middle of it |
//! | `flood COUNT` | Logs that many numbered pairs, one for each tick |
//! | `mask`, `switch`, `tasks`, `start`, `stop`, `flush`, `poll`, `lost`, `close` | The pool's calls |
//! | `blob BYTES`, `send CALLS BYTES` | C only: logs a large event; drains the stream |
//! | `sync` | Answers `done` on standard error |

use std::cell::RefCell;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use hvtrace::{
    ANY_THREAD, Config, Geometry, Owner, Policy, Pool, PoolReader, Region, Switches, TaskRule,
    Tasks, Tracer, trace,
};
use memmap2::MmapRaw;
use proptest::prelude::*;
use tempfile::TempDir;

const MEMORY_BYTES: usize = 256 << 10;
/// Words before the pool. They, and all words after it, must keep [`GUARD`].
const GUARD_WORDS: usize = 64;
const GUARD: u32 = 0xfeed_f00d;
const MEMORY_VARIABLE: &str = "PRODUCER_MEMORY";

/// Builds `tests/c/NAME.c` with the tracer, so that it stops at any undefined behaviour.
pub fn compile(name: &str) -> PathBuf {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let mut compiler = Command::new("cc");
    compiler.current_dir(env!("CARGO_MANIFEST_DIR"));
    compiler.args([
        "-std=c99",
        "-O1",
        "-fsanitize=undefined",
        "-fsanitize-undefined-trap-on-error",
    ]);
    compiler.args(["-Iinclude", "freestanding/hvtrace.c", &format!("tests/c/{name}.c"), "-o"]);
    assert!(compiler.arg(&program).status().expect("cc starts").success());
    program
}

/// The same cases on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::TestRunner {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    let config =
        ProptestConfig { cases, rng_seed, failure_persistence: None, ..Default::default() };
    proptest::test_runner::TestRunner::new(config)
}

#[derive(Clone, Copy, Debug)]
pub enum Language {
    C,
    Rust,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Shared,
    Mailbox,
    Locked,
    Kernel,
}

/// What a pool is made with.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub rings: u32,
    /// 0 is as many as fit into `bytes`.
    pub chunks: u32,
    pub chunk_bytes: u32,
    pub page_bytes: u32,
    pub discards: bool,
    pub control: Control,
    pub bytes: u32,
}

pub fn shapes() -> impl Strategy<Value = Shape> {
    use proptest::sample::select;
    let controls = [Control::Shared, Control::Mailbox, Control::Locked, Control::Kernel];
    let sizes = (1..=3u32, select(vec![0, 2, 3, 5]), select(vec![128, 192, 512]));
    let rest =
        (select(vec![64, 4096]), any::<bool>(), select(controls.to_vec()), 25_000..30_000u32);
    (sizes, rest).prop_map(
        |((rings, chunks, chunk_bytes), (page_bytes, discards, control, bytes))| Shape {
            rings,
            chunks,
            chunk_bytes,
            page_bytes,
            discards,
            control,
            bytes,
        },
    )
}

fn map(path: &Path) -> &'static [AtomicU32] {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let mapping = Box::leak(Box::new(MmapRaw::map_raw(&file).unwrap()));
    // SAFETY: the mapping is aligned, is never unmapped, and is used only through atomics.
    unsafe { std::slice::from_raw_parts(mapping.as_ptr().cast(), MEMORY_BYTES / 4) }
}

pub struct Producer {
    child: RefCell<Child>,
    answers: RefCell<BufReader<ChildStderr>>,
    memory: &'static [AtomicU32],
    folder: TempDir,
}

impl Producer {
    pub fn start(language: Language) -> Self {
        static IN_C: LazyLock<PathBuf> = LazyLock::new(|| compile("producer"));
        let folder = TempDir::new().unwrap();
        let memory = folder.path().join("memory");
        std::fs::write(&memory, vec![0; MEMORY_BYTES]).unwrap();
        let mut command;
        match language {
            Language::C => {
                command = Command::new(&*IN_C);
                command.arg(&memory).arg(folder.path().join("stream"));
            }
            Language::Rust => {
                command = Command::new(std::env::current_exe().unwrap());
                command.args(["--ignored", "--exact", "producer::in_rust", "--nocapture"]);
                command.env(MEMORY_VARIABLE, &memory).stdout(Stdio::null());
            }
        }
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stderr.take().unwrap()).into();
        Self { child: child.into(), answers, memory: map(&memory), folder }
    }

    /// Sends a command, and does not wait for it to be carried out.
    pub fn tell(&self, command: &str) {
        let line = format!("{command}\n");
        self.child.borrow().stdin.as_ref().unwrap().write_all(line.as_bytes()).unwrap();
    }

    /// Waits until every command has been carried out.
    pub fn sync(&self) {
        self.tell("sync");
        let mut answer = String::new();
        self.answers.borrow_mut().read_line(&mut answer).unwrap();
        assert_eq!(answer, "done\n");
    }

    pub fn create(&self, shape: Shape) -> PoolReader<'static> {
        self.sync();
        let Shape { rings, chunks, chunk_bytes, page_bytes, bytes, .. } = shape;
        let (policy, control) = (u8::from(shape.discards), shape.control as u8);
        self.near(shape).iter().for_each(|word| word.store(GUARD, Relaxed));
        self.tell(&format!(
            "create {rings} {chunks} {chunk_bytes} {page_bytes} {policy} {control} {bytes}"
        ));
        self.sync();
        PoolReader::open(Region::new(&self.memory[GUARD_WORDS..])).unwrap()
    }

    /// The memory that a pool was offered, and some on each side.
    fn near(&self, shape: Shape) -> &'static [AtomicU32] {
        &self.memory[..shape.bytes as usize / 4 + 2 * GUARD_WORDS]
    }

    pub fn words(&self, pool: &PoolReader<'_>) -> &'static [AtomicU32] {
        &self.memory[GUARD_WORDS..][..pool.layout().bytes() / 4]
    }

    /// What the C producer has sent since the last call.
    pub fn take_line(&self) -> Vec<u8> {
        self.sync();
        let path = self.folder.path().join("stream");
        let bytes = std::fs::read(&path).unwrap();
        File::create(path).unwrap();
        bytes
    }

    pub fn stayed_in(&self, pool: &PoolReader<'_>, shape: Shape) -> bool {
        let (before, rest) = self.near(shape).split_at(GUARD_WORDS);
        let after = &rest[pool.layout().bytes() / 4..];
        before.iter().chain(after).all(|word| word.load(Relaxed) == GUARD)
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        let _ = self.child.get_mut().kill();
        let _ = self.child.get_mut().wait();
    }
}

hvtrace::events! {
    mod ev {
        groups { plain = 0, rich = 40 }
        events {
            plain: pair(n: u32, inverse: u32);
            rich: mixed(a: u8, b: u64, c: i16, d: bool);
            rich: text(words: Str<20>, n: u16, data: Bytes<24>);
        }
    }
}

pub const SENTENCE: &str = "naïve cafés cost 5 € or more";

static TICKS: AtomicU64 = AtomicU64::new(0);
static SWITCHES: Switches = Switches::new();

type RustSink = Tracer<'static, fn() -> u64>;

thread_local! {
    /// The chosen one is first.
    static SINKS: RefCell<Vec<(u64, RustSink)>> = const { RefCell::new(Vec::new()) };
    static INTERRUPTS: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

fn with_sink(log: impl FnOnce(&RustSink)) {
    SINKS.with_borrow(|sinks| log(&sinks[0].1));
}

fn now() -> u64 {
    if INTERRUPTS.take() {
        with_sink(|sink| trace!(sink, ev::pair(0, !0)));
    }
    TICKS.load(Relaxed)
}

extern "C" fn describe() {
    with_sink(|sink| trace!(sink, ev::pair(7, !7)));
}

fn create(memory: &'static [AtomicU32], with: &[u64]) -> Pool<'static> {
    TICKS.store(100, Relaxed);
    let geometry =
        Geometry { rings: with[0] as u32, chunks: with[1] as u32, chunk_bytes: with[2] as u32 };
    let mut config = Config::new("script", &[ev::SCHEMA, "declare vm(id = 1)"], geometry, &now);
    config.page_bytes = with[3] as u32;
    config.policy = if with[4] == 1 { Policy::Discard } else { Policy::Overwrite };
    let is = |control: Control| with[5] == control as u64;
    config.switches = (!is(Control::Shared)).then_some(&SWITCHES);
    config.mailbox = is(Control::Mailbox) || is(Control::Kernel);
    config.describe = is(Control::Kernel).then_some(describe);
    if geometry.chunks == 0 {
        config = config.fit(with[6] as usize).unwrap();
    }
    let mut pool = Pool::create(Region::new(&memory[GUARD_WORDS..]), &config).unwrap();
    let mut sinks = Vec::new();
    for ring in 0..geometry.rings {
        let writer = pool.writer(Owner::cpu(10 + ring / 2, ring as u8 % 2)).unwrap();
        sinks.push((ring.into(), RustSink::new(writer, pool.switches(), now)));
    }
    SINKS.set(sinks);
    pool
}

fn tasks(count: u64, bits: u64) -> Tasks {
    let mut rules = Vec::new();
    for rule in bits.to_le_bytes().map(u32::from).into_iter().take(count as usize) {
        let tid = if rule & 16 != 0 { ANY_THREAD } else { rule >> 2 & 3 };
        rules.push(TaskRule { pid: rule & 3, tid, exclude: rule & 32 != 0 });
    }
    Tasks::new(&rules).unwrap()
}

fn obey(pool: &mut Pool<'static>, command: &str, with: &[u64]) {
    let first = with.first().copied().unwrap_or(0);
    let n = first as u32;
    let is_kernel = pool.header().is_kernel;
    match command {
        "ring" => SINKS.with_borrow_mut(|sinks| sinks.sort_by_key(|(ring, _)| *ring != first)),
        "wait" => drop(TICKS.fetch_add(first, Relaxed)),
        "pair" => with_sink(|sink| trace!(sink, ev::pair(n, !n))),
        "mixed" => with_sink(|sink| trace!(sink, ev::mixed(n as u8, first, n as i16, n % 2 == 1))),
        "text" => {
            let data = &SENTENCE.as_bytes()[..with[1] as usize];
            with_sink(|sink| trace!(sink, ev::text(&SENTENCE[n as usize..], n as u16, data)));
        }
        "interrupted" => {
            INTERRUPTS.set(true);
            with_sink(|sink| trace!(sink, ev::pair(n, !n)));
            INTERRUPTS.set(false);
        }
        "of" => with_sink(|sink| trace!(sink, of = [(n, with[1] as u32)], ev::pair(n, !n))),
        "mask" => pool.set_mask(first, now()),
        "switch" => pool.switch_event(n as u16, with[1] != 0, now()),
        "tasks" | "start" | "stop" if !is_kernel => {}
        "tasks" => pool.set_tasks(tasks(first, with[1]), now()),
        "start" => pool.start(now()),
        "stop" => pool.stop(now()),
        "flush" => pool.flush(),
        "poll" => drop(pool.poll_mailbox(now())),
        "lost" => pool.count_ringless(),
        "close" => pool.close(),
        "flood" => {
            for i in 0..n {
                with_sink(|sink| trace!(sink, ev::pair(i, !i)));
                TICKS.fetch_add(1, Relaxed);
            }
        }
        _ => panic!("`{command}` is no command"),
    }
}

#[test]
#[ignore = "other tests start it, as their producer"]
fn in_rust() {
    let memory = map(std::env::var(MEMORY_VARIABLE).unwrap().as_ref());
    let mut pool = None;
    for line in std::io::stdin().lines().map(Result::unwrap) {
        let mut words = line.split(' ');
        let command = words.next().unwrap();
        let with: Vec<u64> = words.map(|word| word.parse().unwrap()).collect();
        match command {
            "sync" => eprintln!("done"),
            "create" => pool = Some(create(memory, &with)),
            _ => obey(pool.as_mut().unwrap(), command, &with),
        }
    }
}
