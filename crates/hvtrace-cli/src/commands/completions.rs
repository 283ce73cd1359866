//! `hvtrace completions`.

use anyhow::Result;
use clap_complete::Shell;

use crate::{Status, output};

/// Print the script with which a shell completes commands and flags
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvtrace completions bash > ~/.local/share/bash-completion/completions/hvtrace
  hvtrace completions fish > ~/.config/fish/completions/hvtrace.fish
  hvtrace completions zsh > ~/.zfunc/_hvtrace      # a folder of $fpath")]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: Args, definition: fn() -> clap::Command) -> Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut definition(), "hvtrace", &mut script);
    output::print(script).map(|()| Status::Done)
}
