//! Reserved values of the `from`, `to` and `vmid` fields.

use core::ops::RangeInclusive;

/// The idle, low-power state.
pub const IDLE: u16 = 65535;
/// The hypervisor's kernel.
pub const KERNEL: u16 = 65534;
/// The sidekick.
pub const SIDEKICK: u16 = 65533;
/// Sentinel tasks: four priorities, secure and non-secure.
pub const SENTINELS: RangeInclusive<u16> = 65525..=65532;
/// The trusted OS's secure storage process.
pub const SECURE_STORAGE: u16 = 65521;
/// The hypervisor's secure test processes.
pub const SECURE_TESTS: RangeInclusive<u16> = 65519..=65520;
/// The trusted OS's testing-service-slave process.
pub const TESTING_SERVICE_SLAVE: u16 = 65518;
/// The trusted OS's testing-service process.
pub const TESTING_SERVICE: u16 = 65517;
/// VMs and ordinary processes have ids below this.
pub const FIRST_RESERVED: u16 = TESTING_SERVICE;

/// The name of a reserved id.
pub fn name(id: u16) -> Option<&'static str> {
    Some(match id {
        IDLE => "idle",
        KERNEL => "hypervisor",
        SIDEKICK => "sidekick",
        SECURE_STORAGE => "secure-storage",
        TESTING_SERVICE_SLAVE => "testing-service-slave",
        TESTING_SERVICE => "testing-service",
        _ if SENTINELS.contains(&id) => "sentinel",
        _ if SECURE_TESTS.contains(&id) => "secure-test",
        _ => return None,
    })
}
