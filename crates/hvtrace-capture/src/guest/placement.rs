//! Places a guest under its VM, and its clock on the host's.

use hvtrace_model::{Hosting, Source};

/// Says where `guest` runs. `hosts` are the host's sources as they are now. The guest's clock comes
/// as the guest described it, and must leave with readings of the host's clocks, or with none.
pub(super) fn place(guest: &mut Source, vm: &str, hosts: &[&Source]) {
    let mut groups = hosts.iter().flat_map(|host| &host.groups);
    let group =
        groups.find(|group| group.name.as_deref() == Some(vm) || vm.parse() == Ok(group.id));
    guest.system.host = Some(Hosting { vm: group.map(|group| group.id), ..Hosting::default() });
    // They are of the guest's own monotonic and wall clocks, which say nothing of the host's.
    guest.clock.readings.clear();
}
