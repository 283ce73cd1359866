//! Where guests spend their time: stack samples, or else the places at which they exit.
//!
//! [`Stacks`] counts raw stacks. [`Profile`] gives their addresses names, and folds them into a
//! [`Tree`], from which every view is drawn.
//!
//! ```no_run
//! use hvtrace_analysis::profile::{Options, profile};
//! use hvtrace_analysis::symbols::{SymbolFile, Symbols};
//! # let trace = hvtrace_model::Trace::new("demo");
//!
//! let mut symbols = Symbols::default();
//! symbols.add("linux".parse()?, SymbolFile::parse("System.map", &std::fs::read("System.map")?)?);
//! let profile = profile(&trace, &Default::default(), Options::default(), &symbols);
//! std::fs::write("flames.svg", profile.tree().svg("linux"))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod naming;
mod period;
mod pprof;
mod sampler;
mod stacks;
mod svg;
mod tree;

use hvtrace_engine::{Counts, Focus, Machine, Need, Observer, replay_focused};
use hvtrace_model::{Selector, Ticks, Topic, Trace};
use serde::Serialize;

use crate::symbols::Symbols;
pub use period::Period;
pub use sampler::{Owner, Sampled, Sampler};
pub use stacks::Stacks;
pub use tree::{FunctionRow, Node, Tree};

/// What a profile counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// A profiler's samples: shares of them are shares of time.
    Samples,
    /// Guest exits, by program counter: they show where a guest exits, not where its time goes.
    Exits,
}

/// What the user can say about a profile.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// By default samples, or exits if the trace has no sample.
    pub basis: Option<Basis>,
    /// The time between samples, where the trace does not state it.
    pub period: Option<Ticks>,
}

/// What a level of a stack stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FrameKind {
    /// The VM, at the base of its stacks.
    Vm,
    /// User mode, the sidekick, or the reason for an exit.
    Context,
    /// A function with a symbol.
    Function,
    /// An address with none.
    Address,
    /// Sampling periods in which the CPU had nothing to run.
    Idle,
    /// Samples that were taken but are not in the trace.
    Unknown,
}

/// A name in a stack. Functions of different VMs differ, even if their names do not.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Function {
    pub name: String,
    pub kind: FrameKind,
    /// The VM's own entry in [`Profile::functions`].
    pub vm: Option<usize>,
}

/// One address, or one level that has none.
#[derive(Clone, Debug)]
struct Location {
    address: u64,
    /// Outermost first: a function, then those inlined in it.
    lines: Vec<Line>,
}

#[derive(Clone, Debug)]
struct Line {
    function: usize,
    file: Option<String>,
    number: u32,
}

/// The stacks that differ only in their innermost location. Numbers index [`Profile::locations`].
#[derive(Clone, Debug)]
struct Family {
    /// Outermost first.
    callers: Vec<u32>,
    leaves: Vec<(u32, u64)>,
}

/// Counted stacks, with names.
#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    /// What is counted.
    pub basis: Basis,
    /// Samples, or exits, that found a guest at work.
    pub samples: u64,
    /// Samples of the idle task, and periods that passed without a sample being due.
    pub idle: u64,
    /// Samples that are missing from the trace.
    pub unknown: u64,
    /// The sum of those three.
    pub total: u64,
    /// The part of `samples` whose program counter has no symbol.
    pub unnamed: u64,
    /// The time between samples.
    pub period: Option<Period>,
    /// The clock's rate.
    pub hz: Option<u64>,
    /// Every name.
    #[serde(skip)]
    pub functions: Vec<Function>,
    #[serde(skip)]
    locations: Vec<Location>,
    #[serde(skip)]
    families: Vec<Family>,
}

/// Profiles the part of a trace in `selector`.
pub fn profile(trace: &Trace, selector: &Selector, options: Options, symbols: &Symbols) -> Profile {
    let may_sample =
        options.basis != Some(Basis::Exits) && trace.how_to_enable(Topic::Samples).is_some();
    let period = may_sample.then(|| Period::of(trace, options.period)).flatten();
    let mut stacks = Stacks::new(trace, selector, options.basis, period);
    let machine = replay_samples(trace, selector, &mut stacks);
    stacks.finish();
    let profile = Profile::new(trace, &machine, &stacks, symbols);
    if profile.total == 0 {
        hvtrace_engine::note_unmatched_vms(trace, &selector.vms, &machine);
    }
    profile
}

/// Tells `observer` all that a [`Sampler`] needs for the window, and returns the finished machine.
pub fn replay_samples(trace: &Trace, selector: &Selector, observer: &mut impl Observer) -> Machine {
    let period = selector.window.into();
    let focus = Focus { period, needs: &[Need::Samples], counts: Counts::All };
    replay_focused(trace, selector, focus, observer).machine
}
