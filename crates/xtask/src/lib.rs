//! What test steps and benchmarks are written with. `docs/internals/testing.md` shows how to add one.

mod build;
mod deb;
mod kvm;
mod measure;
mod python;
mod runner;
mod shell;

pub use build::{
    Arch, debug_builds, flood_release, flood_static, hvtrace_dist, hvtrace_release, hvtrace_static,
    ignored_tests, test_program,
};
pub use deb::debian_package;
pub use kvm::{kvm_lab, lab_program};
pub use measure::{Target, Usage, best_of, in_turn, measure, report};
pub use python::python_with_package;
pub use runner::{Bench, Kind, Step, Tally};
pub use shell::{
    Run, cache_dir, cargo, command, corpus, make, root, scratch, setup, source_files, target_dir,
};
