//! Running programs from the root of the checkout, and finding its files.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("xtask is in crates/xtask")
}

/// Cargo's build folder.
pub fn target_dir() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Where set-up and the labs keep what they download, outside the checkout.
pub fn cache_dir() -> PathBuf {
    let named = env::var_os("XDG_CACHE_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
    named.unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache")).join("hvtrace-lab")
}

/// An empty folder for a step's files. It stays afterwards, for a look at a failure.
pub fn scratch(name: &str) -> Result<PathBuf> {
    let dir = target_dir().join("xtask").join(name);
    if dir.exists() {
        fs::remove_dir_all(&dir)?;
    }
    fs::create_dir_all(&dir)?;
    Ok(dir)
}

/// The folder of large sample traces, if `HVTRACE_CORPUS` names it or its parent.
pub fn corpus() -> Option<PathBuf> {
    let named = PathBuf::from(env::var_os("HVTRACE_CORPUS")?);
    let inner = named.join("corpus");
    Some(if inner.is_dir() { inner } else { named })
}

/// A command that starts in the checkout's root, with set-up's Python tools first on `PATH`.
/// A `program` with a slash in it is relative to that root.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let program = Path::new(program.as_ref());
    let mut command = Command::new(if program.components().count() > 1 {
        root().join(program)
    } else {
        program.into()
    });
    let mut path = cache_dir().join("venv/bin:").into_os_string();
    path.push(env::var_os("PATH").unwrap_or_default());
    command.current_dir(root()).env("PATH", path).stdin(Stdio::null());
    // `cargo run` sets these for xtask. Build scripts that watch them would rebuild.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            command.env_remove(name);
        }
    }
    command
}

/// Cargo with these space-separated arguments, run through `XTASK_CARGO_WRAPPER` if that is set.
pub fn cargo(arguments: &str) -> Command {
    let wrapper = env::var_os("XTASK_CARGO_WRAPPER");
    let mut cargo = command(wrapper.as_deref().unwrap_or("cargo".as_ref()));
    cargo.args(wrapper.map(|_| "cargo")).args(arguments.split_whitespace());
    cargo
}

/// `make` in a folder of `crates`. Every such build shares its libraries.
pub fn make(folder: &str) -> Command {
    let mut make = command("make");
    make.args(["--silent", "--directory", &format!("crates/{folder}")]);
    make.env("HVTRACE_BUILD", target_dir().join("c")).env("CARGO_TARGET_DIR", target_dir());
    if let Ok(wrapper) = env::var("XTASK_CARGO_WRAPPER") {
        make.env("CARGO", format!("{wrapper} cargo"));
    }
    make
}

/// Installs these parts of `scripts/setup.d`.
pub fn setup(parts: &[&str]) -> Result<()> {
    if parts.is_empty() { Ok(()) } else { command("scripts/setup").args(parts).run() }
}

/// The files of the checkout that git does not ignore, relative to its root.
pub fn source_files() -> Result<Vec<String>> {
    let listing = command("git")
        .args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"])
        .text()?;
    Ok(listing.split('\0').filter(|file| root().join(file).is_file()).map(String::from).collect())
}

/// Runs a [`Command`]; any exit status but 0 is an error that names it.
pub trait Run {
    /// Lets its output through.
    fn run(&mut self) -> Result<()>;
    /// Returns its standard output.
    fn text(&mut self) -> Result<String>;
    /// Parses its standard output.
    fn json(&mut self) -> Result<serde_json::Value> {
        serde_json::from_str(&self.text()?).context("the output is not JSON")
    }
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot start {}", describe(self)))?;
        ensure!(status.success(), "{}: {status}", describe(self));
        Ok(())
    }

    fn text(&mut self) -> Result<String> {
        let output = self.output().with_context(|| format!("cannot start {}", describe(self)))?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{}: {}\n{}",
            describe(self),
            output.status,
            errors.trim_end()
        );
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// The start of a command line, for messages.
pub(crate) fn describe(command: &Command) -> String {
    const SHOWN: usize = 10;
    let words = [command.get_program()].into_iter().chain(command.get_args().take(SHOWN));
    let words: Vec<_> = words.map(OsStr::to_string_lossy).collect();
    format!("`{}{}`", words.join(" "), if command.get_args().len() > SHOWN { " ..." } else { "" })
}
