//! One thread's share of the CPUs.

use std::time::Duration;

use hvtrace_model::Batch;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::buffer::{Buffer, Buffers};
use crate::{Cannot, Capture, Drain, Flow, Pass, Result};

/// Kernels before 6.1 wake a reader for every event, its own wake-up included. After a wake-up that
/// brought no full page, it sleeps this long.
const RESPITE: Duration = Duration::from_millis(5);

pub(super) struct Share {
    all: Buffers,
    buffers: Vec<Buffer>,
    /// The room that pages are read into.
    space: Batch,
    /// For each buffer, whether the kernel has called for it to be read.
    called: Vec<bool>,
    woken_in_vain: bool,
}

impl Share {
    /// A share that has no CPU yet.
    pub fn new(all: &Buffers) -> Self {
        Self {
            all: all.clone(),
            buffers: Vec::new(),
            space: all.space(),
            called: Vec::new(),
            woken_in_vain: false,
        }
    }

    pub fn add(&mut self, cpu: u32, capture: &Capture) -> Result<()> {
        self.buffers.push(Buffer::open(&self.all, cpu, capture)?);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.buffers.is_empty()
    }

    /// Moves the full pages of the buffers that the kernel has called for.
    fn answer_calls(&mut self, called: &[bool], capture: &Capture) -> Result<()> {
        let mut had_pages = false;
        for (buffer, &is_called) in self.buffers.iter().zip(called) {
            if is_called {
                had_pages |= buffer.move_full(&mut self.space, capture)?;
            }
        }
        self.woken_in_vain = called.contains(&true) && !had_pages;
        Ok(())
    }
}

impl Drain for Share {
    fn wait(&mut self, limit: Duration) -> Result<()> {
        if std::mem::take(&mut self.woken_in_vain) {
            std::thread::sleep(RESPITE.min(limit));
        }
        let mut files: Vec<_> =
            self.buffers.iter().map(|buffer| PollFd::new(&buffer.file, PollFlags::IN)).collect();
        match poll(&mut files, Timespec::try_from(limit).ok().as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(cause) => return Err(cause).cannot("wait for the kernel's buffers"),
        }
        self.called = files.iter().map(|file| !file.revents().is_empty()).collect();
        Ok(())
    }

    fn drain(&mut self, capture: &Capture, pass: Pass) -> Result<Flow> {
        let called = std::mem::take(&mut self.called);
        if pass == Pass::Whole {
            self.answer_calls(&called, capture)?;
            return Ok(Flow::Idle);
        }
        let is_last = pass == Pass::Last;
        for buffer in &self.buffers {
            if is_last {
                buffer.finish(&mut self.space, capture)?;
            } else {
                buffer.flush(&mut self.space, capture)?;
            }
        }
        if let Some(stacks) = &self.all.stacks {
            stacks.store(capture, self.all.source, is_last)?;
        }
        Ok(Flow::Idle)
    }
}
