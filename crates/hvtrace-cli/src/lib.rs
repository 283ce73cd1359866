//! The `hvtrace` command line: arguments and rendering. The logic is in the other crates.
//!
//! **Internal to hvtrace:** any release may change it. Programs use `hvtrace-parser` or `hvtrace`.
//!
//! Each command is a file in `commands` with its `Args` and a `run`. Reading commands flatten the
//! shared [`args`], lay their results out with [`render`] and write them through [`output`].

#![cfg_attr(doc, doc(hidden))]

pub mod args;
mod commands;
mod config;
pub mod output;
pub mod progress;
pub mod render;
mod selection;
pub mod signals;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

/// Other tools whose flags and output the binary takes on when it is called by their name.
const IMPERSONATED: [&str; 4] = ["xentrace", "eventlib_dump", "eventlib_format", "traceprinter"];

/// Event tracing for hypervisors: record, read and explain traces
#[derive(Parser)]
#[command(name = "hvtrace", bin_name = "hvtrace", version, max_term_width = 100)]
#[command(after_help = "\
Examples:
  hvtrace summary trace.bin           where the time went
  hvtrace print trace.bin --cpu 1     the events of one CPU
  hvtrace help print                  the flags and examples of a command

Exit status: 0 done, 1 a check failed, 2 could not do it.")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// How a command ended. A command that returns an error ends as [`Status::Failed`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// 0.
    Done,
    /// 1.
    CheckFailed,
    /// 2; the cause has been told already.
    Failed,
    /// The status of a child process or of an impersonated tool.
    Other(u8),
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(match status {
            Status::Done => 0,
            Status::CheckFailed => 1,
            Status::Failed => 2,
            Status::Other(code) => code,
        })
    }
}

/// Runs the command that `arguments` name; the first is the program's own name.
pub fn run(mut arguments: Vec<OsString>) -> Status {
    let program = arguments.first().and_then(|path| Path::new(path).file_name());
    if let Some(tool) = IMPERSONATED.into_iter().find(|&tool| program == Some(tool.as_ref())) {
        arguments.splice(..1, ["hvtrace".into(), tool.into()]);
    }
    // Its long flags have one dash.
    if arguments.get(1).is_some_and(|command| command == "eventlib_format") {
        for flag in arguments.iter_mut().filter(|flag| *flag == "-json" || *flag == "-schema") {
            *flag = format!("-{}", flag.display()).into();
        }
    }
    match Cli::parse_from(arguments).command.run() {
        Ok(status) => status,
        Err(_) if output::pipe_closed() => Status::Done,
        Err(error) => {
            output::error(format_args!("{error:#}"));
            Status::Failed
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_well_formed_and_has_an_example() {
        super::Cli::command().debug_assert();
        for command in super::Cli::command().get_subcommands() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains("Example"), "`{}` has no example", command.get_name());
        }
    }
}
