//! The `hvtrace` command line: arguments and rendering. The logic is in the other crates.
//!
//! **Internal to hvtrace:** any release may change it. Programs use `hvtrace-parser` or `hvtrace`.
//!
//! Each command is a file in `commands` with its `Args` and a `run`. Reading commands flatten the
//! shared `args`, lay their results out with `render` and write them through `output`.

mod advice;
mod args;
mod asking;
mod commands;
mod config;
mod destination;
mod help;
mod leftover;
mod output;
mod progress;
mod render;
mod selection;
mod signals;
mod status;

use std::ffi::OsString;
use std::path::Path;

use clap::{CommandFactory, FromArgMatches, Parser};

use commands::Command;
pub use status::Status;

/// Other tools whose flags and output the binary takes on when it is called by their name.
const IMPERSONATED: [&str; 4] = ["xentrace", "eventlib_dump", "eventlib_format", "traceprinter"];

/// What to do about a command that the static binary lacks.
const USE_THE_FULL_BUILD: &str = "this is the static hvtrace, for the machine under test. Copy the \
    trace to a machine with the full one (`cargo install --path crates/hvtrace-cli` in its source)";

/// Event tracing for hypervisors: record, read and explain traces
#[derive(Parser)]
#[command(name = "hvtrace", bin_name = "hvtrace", version, max_term_width = 100)]
#[command(after_help = "\
Examples:
  hvtrace record --kvm -d 10s        # record this host, into trace.hvt
  hvtrace why trace.hvt              # why a VM was late
  hvtrace summary trace.hvt          # where the time went
  hvtrace help record                # the flags and examples of a command

Exit status: 0 done, 1 a check failed, 2 could not do it.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// The definition of every command and flag.
pub fn command() -> clap::Command {
    help::grouped(Cli::command(), commands::GROUPS)
}

/// Runs the command that `arguments` name; the first is the program's own name.
pub fn run(arguments: Vec<OsString>) -> Status {
    hvtrace_capture::kvm::on_long_wait(|complaint| output::warning(complaint));
    match parse(&as_hvtrace(arguments)).and_then(|parsed| parsed.run(command)) {
        Ok(status) => status,
        Err(_) if output::pipe_closed() => Status::Done,
        Err(error) => {
            output::error(advice::explain(&error));
            Status::Failed
        }
    }
}

/// Ends the process if `arguments` ask for help or are wrong.
fn parse(arguments: &[OsString]) -> anyhow::Result<Command> {
    let mut words = arguments.iter().skip(1).map(|word| word.to_str().unwrap_or_default());
    if let Some(name) = words.clone().find(|&word| word != "help") {
        let is_left_out = commands::LEFT_OUT.contains(&name);
        anyhow::ensure!(!is_left_out, "`{name}` is left out: {USE_THE_FULL_BUILD}");
    }
    // Help and errors come from the whole tree, so that they do not depend on this short cut.
    let quickly = words.next().and_then(Command::flags_of).and_then(|flags| {
        let alone = clap::Command::new("hvtrace").subcommand(flags);
        Command::from_arg_matches_mut(&mut alone.try_get_matches_from(arguments).ok()?).ok()
    });
    match quickly {
        Some(parsed) => Ok(parsed),
        None => Ok(Command::from_arg_matches_mut(&mut command().get_matches_from(arguments))?),
    }
}

/// Turns the call of an impersonated tool into one of its command.
fn as_hvtrace(mut arguments: Vec<OsString>) -> Vec<OsString> {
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
    arguments
}

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;

    use super::*;

    /// The lines under `Examples:`, as a shell would run them, each up to its pipe or redirection.
    fn examples(command: &clap::Command) -> Vec<Vec<OsString>> {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(help.starts_with("Example"), "`{command}` has no example");
        let words = |line: &str| {
            let words = shlex::split(line).expect(line).into_iter();
            as_hvtrace(words.take_while(|it| it != "|" && it != ">").map(Into::into).collect())
        };
        help.lines().skip(1).take_while(|line| !line.is_empty()).map(words).collect()
    }

    #[test]
    fn every_command_has_examples_and_each_can_be_pasted_into_a_shell() {
        command().debug_assert();
        let hvtrace = command();
        for command in hvtrace.get_subcommands().chain([&hvtrace]) {
            let examples = examples(command);
            let is_own = |words: &Vec<_>| words[..2].contains(&command.get_name().into());
            assert!(examples.iter().any(is_own), "`{command}` has no example of itself");
            for words in examples {
                // Some examples use what the static binary lacks.
                let is_whole = cfg!(feature = "default");
                match Cli::try_parse_from(&words) {
                    // The files that an example names are the reader's.
                    Err(error) if error.to_string().contains("No such file") => {}
                    Err(error) if is_whole && error.kind() != ErrorKind::DisplayHelp => {
                        panic!("{words:?}: {error}")
                    }
                    _ => {}
                }
            }
        }
    }
}
