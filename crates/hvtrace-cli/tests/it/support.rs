//! Running the binary.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// The binary, to run from the repository's root: `samples/...` names a sample.
pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hvtrace"));
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).stdin(Stdio::null());
    command
}

/// Runs the binary to its end.
pub fn hvtrace<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Outcome {
    Outcome::of(command().args(arguments))
}

/// The folder of large traces: `HVTRACE_CORPUS` names it or its parent. A test that calls this
/// has `#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]`.
pub fn corpus() -> PathBuf {
    let named = PathBuf::from(std::env::var_os("HVTRACE_CORPUS").expect("HVTRACE_CORPUS is set"));
    let inner = named.join("corpus");
    if inner.is_dir() { inner } else { named }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().expect("the binary starts");
        Self {
            status: output.status.code().expect("no signal ends the binary"),
            stdout: String::from_utf8(output.stdout).expect("results are UTF-8"),
            stderr: String::from_utf8(output.stderr).expect("messages are UTF-8"),
        }
    }

    /// The output of a run that succeeded.
    #[track_caller]
    pub fn text(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }

    /// The JSON document of a run that succeeded.
    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.text()).expect("the output is JSON")
    }

    /// The message of a run that could not do its job.
    #[track_caller]
    pub fn error(self) -> String {
        assert_eq!(self.status, 2, "{}", self.stderr);
        self.stderr
    }
}
