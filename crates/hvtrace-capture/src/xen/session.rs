//! Taking over Xen's trace buffers, and putting things back afterwards.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::abi::PAGE;
use super::device::Signal;
use super::error::{Result, XenError};
use super::hypervisor::{CpuPools, Hypervisor};
use super::masks::{CpuChoice, EventMask, cpu_list};
use super::ring::Ring;
use crate::Undo;

pub const DEVICES: &str = "/dev/xen";

/// What to trace.
#[derive(Clone, Debug)]
pub struct XenOptions {
    /// The events to log.
    pub events: EventMask,
    /// The CPUs to log them on.
    pub cpus: CpuChoice,
    /// Pages of 4 KiB for each CPU. Xen takes a size once a boot; asking for another gives a warning.
    pub buffer_pages: Option<u32>,
}

impl Default for XenOptions {
    fn default() -> Self {
        Self { events: EventMask::ALL, cpus: CpuChoice::All, buffer_pages: None }
    }
}

/// How to leave Xen.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Leave {
    /// The event mask to go back to, with every CPU: Xen does not tell what its CPU mask was.
    pub events: Option<EventMask>,
    pub tracing: Option<bool>,
}

impl Leave {
    fn apply(self, xen: &mut Hypervisor) -> Result<()> {
        let off = if self.tracing == Some(false) { switch_off(xen) } else { Ok(()) };
        let masks =
            self.events.map_or(Ok(()), |events| xen.set_events(events).and(xen.set_cpus(|_| true)));
        let on = if self.tracing == Some(true) { xen.set_tracing(true) } else { Ok(()) };
        off.and(masks).and(on)
    }
}

/// Records that an error left behind would otherwise open the next trace.
fn switch_off(xen: &mut Hypervisor) -> Result<()> {
    xen.set_tracing(false)?;
    xen.map_buffers()?.iter_mut().try_for_each(|ring| ring.discard().map(drop))
}

fn lock(leave: &Mutex<Leave>) -> MutexGuard<'_, Leave> {
    leave.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The sole use of Xen's trace buffers. Dropping it leaves Xen as [`Session::leave`] says.
pub struct Session {
    pub xen: Hypervisor,
    leave: Arc<Mutex<Leave>>,
    _at_last: Undo,
    /// Dropped after Xen is put back, so that the next recorder finds it so.
    pub signal: Arc<Signal>,
    /// The CPUs that are recorded, in order.
    pub cpus: Vec<u32>,
    pub pools: CpuPools,
    pub warnings: Vec<String>,
}

impl Session {
    /// Gives every buffer, also those of CPUs that are not chosen. It does not set the masks, and
    /// if it has to allocate the buffers it leaves them empty and tracing off.
    pub fn claim(options: &XenOptions, default_pages: u32) -> Result<(Self, Vec<Ring>)> {
        let mut xen = Hypervisor::open(Path::new(DEVICES))?;
        let signal = Arc::new(Signal::bind(Path::new(DEVICES))?);
        let pools = xen.cpu_pools()?;
        let mut rings = if xen.has_buffers()? { xen.map_buffers()? } else { Vec::new() };
        let has_buffer = |cpu| rings.is_empty() || rings.iter().any(|ring| ring.cpu() == cpu);
        let (cpus, warnings) = choose_cpus(&options.cpus, xen.last_cpu, &pools.online, has_buffer)?;

        // Nothing has changed so far. From here, an error drops the session.
        let leave = Arc::new(Mutex::new(Leave { events: Some(xen.events()?), tracing: None }));
        let left = Arc::clone(&leave);
        // Only an earlier error leaves work to do here, and that one is the one to report.
        let _at_last = Undo::new(move || {
            let leave = *lock(&left);
            if leave != Leave::default() {
                let _ =
                    Hypervisor::open(Path::new(DEVICES)).and_then(|mut xen| leave.apply(&mut xen));
            }
        });
        let mut session = Self { xen, leave, _at_last, signal, cpus, pools, warnings };
        if rings.is_empty() {
            session.xen.set_events(EventMask(0))?;
            session.xen.allocate_buffers(options.buffer_pages.unwrap_or(default_pages))?;
            session.leave().tracing = Some(false);
            session.xen.set_tracing(false)?;
            rings = session.xen.map_buffers()?;
        }
        let pages = rings.first().ok_or(XenError::BadTable)?.capacity().div_ceil(PAGE);
        if let Some(wanted) = options.buffer_pages.filter(|&wanted| wanted as usize != pages) {
            let warning = format!(
                "Xen's buffers have {pages} pages each, not {wanted}, and keep that size until it reboots"
            );
            session.warnings.push(warning);
        }
        Ok((session, rings))
    }

    /// Always both, because Xen keeps the masks of whoever traced last.
    pub fn set_masks(&mut self, options: &XenOptions) -> Result<()> {
        self.xen.set_cpus(|cpu| options.cpus.contains(cpu))?;
        self.xen.set_events(options.events)
    }

    /// What is still to be put back.
    pub fn leave(&self) -> MutexGuard<'_, Leave> {
        lock(&self.leave)
    }

    /// Does now what dropping would, and reports a failure.
    pub fn put_back(&mut self) -> Result<()> {
        let leave = std::mem::take(&mut *self.leave());
        leave.apply(&mut self.xen)
    }
}

/// The chosen CPUs that can be recorded, and a message about those that cannot.
fn choose_cpus(
    choice: &CpuChoice,
    last: u32,
    online: &BTreeSet<u32>,
    has_buffer: impl Fn(u32) -> bool,
) -> Result<(Vec<u32>, Vec<String>)> {
    if let Some(cpu) = choice.highest_named().filter(|&cpu| cpu > last) {
        return Err(XenError::NoSuchCpu { cpu, last });
    }
    let (up, offline): (Vec<_>, Vec<_>) =
        (0..=last).filter(|&cpu| choice.contains(cpu)).partition(|cpu| online.contains(cpu));
    let (cpus, bare): (Vec<_>, Vec<_>) = up.into_iter().partition(|&cpu| has_buffer(cpu));
    let mut warnings = Vec::new();
    // Empty sockets and unused hyperthreads count as offline; `all` does not mean those.
    if !offline.is_empty() && *choice != CpuChoice::All {
        warnings.push(format!("CPU {} is offline and is not recorded", cpu_list(&offline)));
    }
    if !bare.is_empty() {
        let list = cpu_list(&bare);
        warnings.push(format!("CPU {list} was offline when Xen allocated its trace buffers, and has none until Xen reboots"));
    }
    if cpus.is_empty() { Err(XenError::NoCpus(warnings)) } else { Ok((cpus, warnings)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// CPU 2 is offline, and CPU 3 came online too late for a buffer.
    fn choose(choice: &str) -> Result<(Vec<u32>, Vec<String>), String> {
        choose_cpus(&choice.parse().unwrap(), 3, &[0, 1, 3].into(), |cpu| cpu != 3)
            .map_err(|error| error.to_string())
    }

    #[test]
    fn cpus_that_cannot_be_recorded_are_named() {
        assert_eq!(
            choose("1-2"),
            Ok((vec![1], vec!["CPU 2 is offline and is not recorded".into()]))
        );
        assert_eq!(choose("0xfffffff3"), Ok((vec![0, 1], vec![])));
        let (cpus, warnings) = choose("all").unwrap();
        assert_eq!((cpus, warnings.len()), (vec![0, 1], 1));
        assert!(warnings[0].starts_with("CPU 3 was offline when"));
        assert!(
            choose("2")
                .unwrap_err()
                .ends_with("can be recorded; CPU 2 is offline and is not recorded")
        );
        assert_eq!(choose("0-4").unwrap_err(), "there is no CPU 4: Xen's CPUs are 0 to 3");
        assert_eq!(choose("9-").unwrap_err(), "there is no CPU 9: Xen's CPUs are 0 to 3");
    }
}
