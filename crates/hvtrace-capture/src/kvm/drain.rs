//! One thread's share of the CPUs.

use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::buffer::{Buffer, Buffers};
use super::watch::Watch;
use crate::{Cannot, Capture, Drain, Flow, Pass, Result};

/// Kernels before 6.1 wake a reader for every event, its own wake-up included. After a wake-up that
/// brought no full page, it sleeps this long.
const RESPITE: Duration = Duration::from_millis(5);

pub(super) struct Cpus {
    buffers: Vec<Buffer>,
    space: Vec<u8>,
    all: Buffers,
    /// For each buffer, whether the kernel has called for it to be read.
    called: Vec<bool>,
    woken_in_vain: bool,
    /// One of the threads looks out for new VMs, and for new CPUs, which it then drains.
    watch: Option<Watch>,
}

impl Cpus {
    pub fn new(
        all: &Buffers,
        cpus: &[u32],
        watch: Option<Watch>,
        capture: &Capture,
    ) -> Result<Self> {
        Ok(Self {
            buffers: cpus
                .iter()
                .map(|&cpu| Buffer::open(all, cpu, capture))
                .collect::<Result<_>>()?,
            space: all.space(),
            all: all.clone(),
            called: Vec::new(),
            woken_in_vain: false,
            watch,
        })
    }
}

impl Drain for Cpus {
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
        if let Some(watch) = self.watch.as_mut().filter(|_| pass != Pass::Whole) {
            for cpu in watch.look(capture, pass == Pass::Last)? {
                self.buffers.push(Buffer::open(&self.all, cpu, capture)?);
            }
        }
        let mut called = std::mem::take(&mut self.called).into_iter();
        let (mut was_called, mut had_pages) = (false, false);
        for buffer in &mut self.buffers {
            match (pass, called.next()) {
                (Pass::Last, _) => buffer.finish(&mut self.space, capture)?,
                (Pass::Flush, _) => buffer.flush(&mut self.space, capture)?,
                (Pass::Whole, Some(true)) => {
                    was_called = true;
                    had_pages |= buffer.move_full(&mut self.space, capture)?;
                }
                (Pass::Whole, _) => {}
            }
        }
        self.woken_in_vain = was_called && !had_pages;
        Ok(Flow::Idle)
    }
}
