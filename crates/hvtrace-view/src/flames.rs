//! A profile as the frames of a flame graph.

use hvtrace_analysis::profile::{Basis, FrameKind, Profile};
use serde::Serialize;

/// Frames with less than one part in this many of a profile are left out.
const FINEST_FRAME: u64 = 20_000;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Flames {
    /// The trace has no samples, so guest exits are counted in their place.
    counts_exits: bool,
    /// Those that found a guest at work.
    samples: u64,
    idle: u64,
    unknown: u64,
    total: u64,
    /// Those whose address has no symbol.
    unnamed: u64,
    /// Each is followed by those that it calls.
    frames: Vec<Frame>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Frame {
    name: String,
    is_vm: bool,
    depth: usize,
    own: u64,
    total: u64,
}

impl Flames {
    pub fn new(profile: &Profile) -> Self {
        let tree = profile.tree();
        let least = profile.total / FINEST_FRAME;
        let mut frames = Vec::new();
        for node in tree.nodes.iter().filter(|node| node.total >= least) {
            let function = tree.function(node);
            frames.push(Frame {
                name: function.name.clone(),
                is_vm: function.kind == FrameKind::Vm,
                depth: node.depth,
                own: node.own,
                total: node.total,
            });
        }
        Self {
            counts_exits: profile.basis == Basis::Exits,
            samples: profile.samples,
            idle: profile.idle,
            unknown: profile.unknown,
            total: profile.total,
            unnamed: profile.unnamed,
            frames,
        }
    }
}
