//! Applies a whole filter to entries. The filter on VMs takes knowing who runs.

use hvtrace_model::{Entry, Origin, Selector, Trace, VmSelector};

use crate::follower::Follower;
use crate::ownership::{Ownership, VmFields, note_unmatched_vms};

/// Decides which entries a filter takes. Show it every entry of the trace, in time order.
pub struct Selection<'a> {
    trace: &'a Trace,
    selector: Selector,
    /// `None` if every VM is selected.
    by_vm: Option<ByVm>,
}

impl<'a> Selection<'a> {
    /// Starts at the beginning of `trace`.
    pub fn new(trace: &'a Trace, selector: Selector) -> Self {
        let by_vm = (!selector.vms.is_all()).then(|| ByVm {
            follower: Follower::new(trace),
            vm_fields: VmFields::default(),
            has_matched: false,
        });
        Self { trace, selector, by_vm }
    }

    /// Whether the next entry is selected.
    #[inline]
    pub fn accepts(&mut self, origin: &Origin, entry: &Entry<'_>) -> bool {
        let is_in_vm = match &mut self.by_vm {
            Some(by_vm) => by_vm.accepts(self.trace, &self.selector.vms, origin, entry),
            None => true,
        };
        is_in_vm && self.selector.accepts(self.trace, origin, entry)
    }
}

impl Drop for Selection<'_> {
    fn drop(&mut self) {
        if let Some(by_vm) = self.by_vm.as_ref().filter(|by_vm| !by_vm.has_matched) {
            note_unmatched_vms(self.trace, &self.selector.vms, by_vm.follower.machine());
        }
    }
}

struct ByVm {
    follower: Follower,
    vm_fields: VmFields,
    has_matched: bool,
}

impl ByVm {
    fn accepts(
        &mut self,
        trace: &Trace,
        vms: &VmSelector,
        origin: &Origin,
        entry: &Entry<'_>,
    ) -> bool {
        let mut ownership = Ownership::default();
        self.follower.follow_and(origin, entry, &mut (), |machine, activity| {
            ownership.note(machine, vms, origin.lane, activity);
        });
        // What a gap hides might have been the VM's.
        let Entry::Event(event) = entry else { return true };
        let is_in_vm = ownership.is_in(self.follower.machine(), vms, origin, || {
            self.vm_fields.read(trace.sources(), origin.source, event)
        });
        self.has_matched |= is_in_vm;
        is_in_vm
    }
}
