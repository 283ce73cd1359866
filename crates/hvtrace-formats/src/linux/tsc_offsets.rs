//! The changes of vCPUs' TSC offsets, from KVM's `kvm_write_tsc_offset` events.
//!
//! KVM logs one whenever it sets an offset: when the VMM resets or restores a vCPU, when the guest
//! writes its TSC, and at every switch to a vCPU if the host's own TSC is unstable.

use std::collections::BTreeMap;

use hvtrace_model::{Batch, Entry, EventType, TaskKey, Ticks, Trace};

use super::host::Vcpu;

/// Where every event of Linux has the thread that logged it.
const TID_OFFSET: usize = 4;

/// One vCPU's guest has a new TSC from this moment on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TscOffsetChange {
    /// On the trace's clock.
    pub time: Ticks,
    /// The offset until then, in the sense of [`Vcpu::tsc_offset`].
    pub previous: i64,
    /// The offset from then on.
    pub next: i64,
    /// As [`Vcpu::id`]. Every VM has a vCPU 0, so only the thread tells which is meant.
    vcpu_id: u32,
    /// The thread that made the change.
    tid: u32,
}

impl TscOffsetChange {
    /// Those that the source with this index has logged, oldest first, by the VM and the id of their
    /// vCPU. It reads that source's tracks.
    pub fn by_vcpu(
        trace: &Trace,
        source: usize,
        vcpus: &[Vcpu],
    ) -> BTreeMap<(u32, u32), Vec<Self>> {
        // A VMM may set an offset from any of its threads.
        let threads = trace.sources()[source].tasks.iter();
        let mut vm_of_thread: BTreeMap<_, _> =
            threads.filter_map(|thread| Some((thread.key, thread.group?))).collect();
        vm_of_thread.extend(vcpus.iter().filter_map(|it| Some((TaskKey::thread(it.tid?), it.vm))));

        let mut by_vcpu = BTreeMap::<_, Vec<_>>::new();
        for change in Self::all_in(trace, source) {
            if let Some(&vm) = vm_of_thread.get(&TaskKey::thread(change.tid)) {
                by_vcpu.entry((vm, change.vcpu_id)).or_default().push(change);
            }
        }
        by_vcpu
    }

    fn all_in(trace: &Trace, source: usize) -> Vec<Self> {
        let described = &trace.sources()[source];
        let Some(event_type) = described.schema.named("kvm_write_tsc_offset").next() else {
            return Vec::new();
        };
        let mut changes = Vec::new();
        let mut batch = Batch::default();
        for track in trace.tracks().iter().filter(|track| track.source == source) {
            let mut reader = track.reader();
            while reader.read(&mut batch) {
                for entry in batch.iter() {
                    if let Entry::Event(event) = entry
                        && event.id == event_type.id
                    {
                        changes.extend(Self::decode(event.time, event.payload, event_type));
                    }
                }
            }
        }
        changes.retain(|change| change.previous != change.next);
        changes.sort_by_key(|change| change.time);
        changes
    }

    fn decode(time: Ticks, payload: &[u8], event_type: &EventType) -> Option<Self> {
        // Only x86 has this event, so it is never big-endian.
        let field = |name| event_type.field(name)?.integer(payload, false);
        let tid = payload.get(TID_OFFSET..)?.first_chunk()?;
        Some(Self {
            time,
            previous: field("previous_tsc_offset")? as i64,
            next: field("next_tsc_offset")? as i64,
            vcpu_id: field("vcpu_id")? as u32,
            tid: u32::from_le_bytes(*tid),
        })
    }
}
