//! What a flight recorder tells its caller, and asks of it.

use std::path::{Path, PathBuf};

use hvtrace_formats::output::Older;

use crate::{Control, Report};

/// The caller's side of a flight recording.
pub trait Observer {
    /// Called as the recording starts, and then many times a second.
    fn tick(&mut self, report: &Report) -> Control;

    /// Whether the user has asked for a save since the last call.
    fn wants_save(&mut self) -> bool;

    /// Takes something that the user should know now.
    fn notice(&mut self, notice: Notice<'_>);
}

/// Why a window is saved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A trigger fired, and described itself so.
    Trigger(String),
    /// [`Observer::wants_save`].
    Request,
    /// A recording without triggers has ended.
    End,
    /// The recording failed, perhaps because its target crashed.
    Failure,
}

/// A window that has been saved.
#[derive(Clone, Debug)]
pub struct SavedFile {
    /// Where.
    pub path: PathBuf,
    /// Its size there.
    pub bytes: u64,
    /// Why.
    pub cause: Cause,
}

/// Something that has happened in a flight recording.
#[derive(Debug)]
pub enum Notice<'a> {
    /// A window will be saved.
    Triggered(&'a Cause),
    /// It has been, and this became of the file that had its name.
    Saved(&'a SavedFile, Older),
    /// It held no event, so the older file at this path was left in place.
    NothingToSave(&'a Path),
    /// This file of the same run was deleted, to stay under the limit on disk.
    Deleted(&'a Path),
    /// The memory ran out, so the window is shorter than was asked for.
    WindowIsShort,
    /// That is so only of a guest's part.
    GuestIsShort,
    /// It ran out so soon that the trigger's own moment may be gone.
    WindowMayLackTrigger,
    /// The triggers are behind, and have missed this many bytes so far. The window is whole.
    TriggersAreBehind(u64),
    /// Why a trigger cannot fire, in its own words.
    TriggerProblem(&'a str),
}
