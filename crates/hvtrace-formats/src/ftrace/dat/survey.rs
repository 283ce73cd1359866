//! Looks at the start of each CPU for what the metadata leaves out: who is a vCPU, and on what.

use std::collections::BTreeMap;

use hvtrace_model::{Batch, Entry, Schema, Track};

use crate::ftrace::Isa;
use crate::ftrace::format::TID;

/// Events looked at in all. A vCPU that first runs later is found when it does.
const EVENTS: usize = 1 << 18;
/// The least for each CPU, however many there are.
const EVENTS_PER_CPU: usize = 1 << 10;

#[derive(Default)]
pub(super) struct Survey {
    pub isa: Option<Isa>,
    /// The threads that enter guests, with their vCPU numbers where events give them.
    pub vcpus: BTreeMap<u32, Option<u32>>,
}

pub(super) fn survey(schema: &Schema, tracks: &[Track]) -> Survey {
    let mut found = Survey::default();
    let kinds = ["kvm_entry", "kvm_exit"].map(|name| schema.named(name).next());
    let kinds = kinds
        .iter()
        .flatten()
        .map(|kind| (kind.id, [TID, "vcpu_id", "isa"].map(|name| kind.field(name))));
    let kinds: Vec<_> = kinds.collect();
    let (share, mut batch) = ((EVENTS / tracks.len().max(1)).max(EVENTS_PER_CPU), Batch::default());
    for track in tracks.iter().filter(|_| !kinds.is_empty()) {
        let mut reader = track.reader();
        while reader.tally().events < share as u64 && reader.read(&mut batch) {
            for entry in batch.iter() {
                let Entry::Event(event) = entry else { continue };
                let Some((_, fields)) = kinds.iter().find(|kind| kind.0 == event.id) else {
                    continue;
                };
                let [tid, vcpu, isa] =
                    fields.map(|field| field?.integer(event.payload, schema.big_endian));
                found.isa = found.isa.or(isa.and_then(Isa::of_field));
                if let Some(tid @ 1..) = tid {
                    let number = found.vcpus.entry(tid as u32).or_default();
                    *number = number.or(vcpu.map(|vcpu| vcpu as u32));
                }
            }
        }
    }
    found
}
