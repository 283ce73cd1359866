//! Outputs as the command line has them: with `--force`, standard output, and Ctrl-C.
//! The rules are in [`hvtrace_formats::output`].

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hvtrace_formats::output::{Claim, Content, Folder, Guard, Older, WholeFile};

use crate::leftover::Leftover;
use crate::output::{self, CANNOT_WRITE, Stdout};

/// `--force`.
#[derive(clap::Args, Clone, Copy, Debug)]
#[command(about = None, long_about = None)]
pub struct Force {
    /// Let the output replace an input, or a trace
    #[arg(long)]
    force: bool,
}

impl Force {
    /// The guard of a command that reads `inputs`.
    pub fn guard(self, inputs: impl IntoIterator<Item = impl Into<PathBuf>>) -> Guard {
        Guard::new(inputs).force(self.force)
    }
}

/// What a command writes. Only text may go to a terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A trace that hvtrace can read again.
    Trace,
    Binary,
    Text,
}

/// An output that appears whole, at [`Destination::commit`], or not at all.
pub enum Destination {
    Stdout(Stdout),
    File(WholeFile, Leftover),
}

impl Destination {
    pub fn open(path: &Path, guard: &Guard, kind: Kind) -> Result<Self> {
        let content = if kind == Kind::Trace { Content::Trace } else { Content::Other };
        let admitted = guard.admit(path, content)?;
        if is_stdout(path) {
            return Ok(Self::Stdout(stdout_for(kind)?));
        }
        if admitted.is_stream() {
            return Ok(Self::File(admitted.whole_file()?, Leftover::default()));
        }
        let (file, leftover) = Leftover::watch(|| admitted.whole_file(), WholeFile::draft_path)?;
        Ok(Self::File(file, leftover))
    }

    /// It has no buffer.
    pub fn writer(&mut self) -> &mut (dyn Write + Send) {
        match self {
            Self::Stdout(out) => out,
            Self::File(file, _) => file,
        }
    }

    /// The context for an error in writing.
    pub fn failure(&self) -> String {
        match self {
            Self::Stdout(_) => CANNOT_WRITE.into(),
            Self::File(file, _) => cannot_write(file.path()),
        }
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer().write_all(bytes).with_context(|| self.failure())
    }

    pub fn commit(self) -> Result<()> {
        if let Self::File(file, _leftover) = self {
            tell_if_kept(&file.commit()?);
        }
        Ok(())
    }
}

/// Starts a folder, which a signal removes for as long as the [`Leftover`] lives.
pub fn open_folder(path: &Path, guard: &Guard) -> Result<(Folder, Leftover)> {
    Leftover::watch(|| guard.folder(path), |folder| Some(folder.draft_path().into()))
}

/// Starts a recording's file.
pub fn open_recording(path: &Path, guard: &Guard) -> Result<(Box<dyn Write + Send>, Claim)> {
    let admitted = guard.admit(path, Content::Trace)?;
    if is_stdout(path) {
        return Ok((Box::new(stdout_for(Kind::Trace)?), Claim::default()));
    }
    let (file, claim) = admitted.recording()?;
    Ok((Box::new(file), claim))
}

/// Ends a recording's file, and tells what became of an older one. Returns whether the recording
/// is at `path`.
pub fn finish_recording(path: &Path, claim: &Claim) -> bool {
    let older = claim.finish();
    tell_if_kept(&older);
    if older == Older::LeftInPlace {
        warn_of_no_event(path);
    }
    older != Older::LeftInPlace
}

pub fn warn_of_no_event(path: &Path) {
    output::warning(format_args!("no event was recorded, so {} is left as it was", path.display()));
}

pub fn tell_if_kept(older: &Older) {
    if let Older::KeptAs(path) = older {
        output::note(format_args!("the older file is kept as {}", path.display()));
    }
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

/// For something binary that is about to go to standard output.
pub fn refuse_terminal() -> Result<()> {
    ensure!(!io::stdout().is_terminal(), "this format is binary; name a file, or pipe it");
    Ok(())
}

fn stdout_for(kind: Kind) -> Result<Stdout> {
    if kind != Kind::Text {
        refuse_terminal()?;
    }
    Stdout::new().context(CANNOT_WRITE)
}
