//! Puts a guest's trace under its VM, on its host's clock.
//!
//! | File | Job |
//! |---|---|
//! | `host`, `events` | Read what each side says of when the guest could log, and when it did |
//! | `stored` | The relations between the clocks that recorders store |
//! | `tsc` | Follows a guest's TSC through the changes of its offset |
//! | `fit` | The relation that the events alone give |
//! | `placement` | Chooses among them, or refuses |
//! | `joining` | Makes the one trace |
//! | `recorded` | Does the same for guests that are in their host's file |

mod alignment;
mod events;
mod fit;
mod host;
mod joining;
mod placement;
mod recorded;
mod stored;
mod tsc;

use hvtrace_model::{Trace, VmSelector};

use crate::error::OpenError;
use crate::files::Offset;
use crate::timeline::OpenedFile;
pub use alignment::{Alignment, Basis, Unaligned};
use host::{Host, Vm};
use joining::PlacedGuest;
use placement::{Claim, place};
pub(crate) use recorded::align_recorded;

/// A guest's file that has been opened by itself.
#[derive(Clone)]
pub struct OpenedGuest {
    /// What messages call it.
    pub name: String,
    /// What it holds.
    pub trace: Trace,
    /// The VM that it is said to be of.
    pub vm: Option<VmSelector>,
}

/// A trace, and how each guest came into it.
pub(crate) struct Aligned {
    pub trace: Trace,
    pub alignments: Vec<Alignment>,
}

/// Puts each of `guests` under its VM in `host`.
pub(crate) fn attach(host: &Trace, guests: Vec<OpenedGuest>) -> Result<Aligned, OpenError> {
    let host = Host::read(host);
    let mut placed = Vec::new();
    for OpenedGuest { name, trace, vm } in guests {
        let claim = vm.as_ref().map_or(Claim::SomeVm, Claim::Vm);
        placed.push(place_beside(&host, &placed, name, trace, claim)?);
    }
    let trace = joining::join(&host, &placed);
    Ok(Aligned { trace, alignments: joining::alignments(placed) })
}

/// Moves each file that proves to be a guest of another into that one's trace.
///
/// The proof is that it names the other, or else that its events fit one of the other's VMs. If
/// the user has placed any file, all stay as they are.
pub(crate) fn gather(files: &mut Vec<OpenedFile>) -> Result<Vec<Alignment>, OpenError> {
    let mut alignments = Vec::new();
    if files.iter().skip(1).any(|file| file.offset != Offset::Auto) {
        return Ok(alignments);
    }
    let mut index = 0;
    while index < files.len() {
        let (taken, placed) = guests_among(files, index)?;
        if let Some((host, placed)) = placed {
            files[index].trace = joining::join(&host, &placed);
            alignments.extend(joining::alignments(placed));
        }
        for &guest in taken.iter().rev() {
            files.remove(guest);
        }
        index = index + 1 - taken.iter().filter(|&&guest| guest < index).count();
    }
    Ok(alignments)
}

/// Says so if a guest's file, which names its host's, is read without that.
pub(crate) fn note_missing_hosts(trace: &Trace) {
    let mut sources = trace.sources().iter();
    if sources.any(|source| source.pairing.host.is_some() && source.system.host.is_none()) {
        trace.diagnostics.note("time_shift", || {
            "a guest's trace was recorded along with its host's; name both files to see what the \
             host did meanwhile"
                .into()
        });
    }
}

type Family = (Host, Vec<PlacedGuest>);

/// The indices of the files that are guests of file `host`, and their places.
fn guests_among(
    files: &[OpenedFile],
    host: usize,
) -> Result<(Vec<usize>, Option<Family>), OpenError> {
    let host_trace = &files[host].trace;
    let mut surveyed = None;
    let mut taken = Vec::new();
    let mut placed = Vec::new();
    for (index, file) in files.iter().enumerate().filter(|&(index, _)| index != host) {
        let is_named = stored::names_as_host(&file.trace, host_trace);
        let boot = &file.trace.clock.boot_id;
        let is_same_machine = boot.is_some() && *boot == host_trace.clock.boot_id;
        if !is_named && (is_same_machine || has_vms(&file.trace)) {
            continue;
        }
        let host = surveyed.get_or_insert_with(|| Host::read(host_trace));
        if !is_named && !host.has_vcpus() {
            continue;
        }
        let claim = if is_named { Claim::SomeVm } else { Claim::Perhaps };
        match place_beside(host, &placed, file.name.clone(), file.trace.clone(), claim) {
            Ok(guest) => {
                taken.push(index);
                placed.push(guest);
            }
            Err(error) if is_named => return Err(error),
            Err(_) => {}
        }
    }
    Ok((taken, surveyed.filter(|_| !placed.is_empty()).map(|host| (host, placed))))
}

/// Whether a trace is plainly a host's. That spares a search for the one host under the other.
fn has_vms(trace: &Trace) -> bool {
    let is_vcpu = |kind| kind == hvtrace_model::TaskKind::Vcpu;
    trace.sources().iter().any(|source| {
        is_vcpu(source.default_kind)
            || source.tasks.iter().any(|task| task.kind.is_some_and(is_vcpu))
    })
}

/// Places one more guest, whose VM must not be that of any other.
fn place_beside(
    host: &Host,
    others: &[PlacedGuest],
    name: String,
    trace: Trace,
    claim: Claim<'_>,
) -> Result<PlacedGuest, OpenError> {
    let outcome = place(host, &trace, claim).and_then(|placement| {
        match is_taken(&placement.vm, host, others) {
            true => Err(Unaligned::Taken(placement.vm.label())),
            false => Ok(placement),
        }
    });
    match outcome {
        Ok(placement) => Ok(PlacedGuest { name, trace, placement }),
        Err(why) => Err(OpenError::Guest { file: name, why }),
    }
}

fn is_taken(vm: &Vm, host: &Host, others: &[PlacedGuest]) -> bool {
    let earlier = host.trace.sources().iter().filter_map(|source| source.system.host.as_ref());
    let all = earlier.chain(others.iter().map(|guest| &guest.placement.vm.hosting));
    let mut vcpus =
        all.filter(|it| it.system == vm.hosting.system).flat_map(|it| it.vcpus.values());
    vcpus.any(|taken| vm.hosting.vcpus.values().any(|own| own == taken))
}
