//! The Python package, put together from the workspace's own debug build.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::{Run, command, debug_builds, root, scratch};

/// Python with the package on its path, which is put in the scratch folder `name`.
pub fn python_with_package(name: &str) -> Result<impl Fn() -> Command + use<>> {
    let (builds, site) = (debug_builds()?, scratch(name)?);
    command("cp").arg("-R").arg(root().join("python/hvtrace")).arg(&site).run()?;
    fs::copy(builds.join("libhvtrace_python.so"), site.join("hvtrace/_native.abi3.so"))?;
    Ok(move || {
        let mut python = command("python3");
        python.current_dir(&site).env("PYTHONPATH", &site).env("HVTRACE_BUILDS", &builds);
        python
    })
}
