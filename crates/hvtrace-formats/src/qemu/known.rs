//! The trace points that say what devices do: their wording, and their meaning.

/// A field that QEMU does not log, worked out from the others.
#[derive(Clone, Copy)]
pub enum Derived {
    None,
    /// Port or MMIO, from `addr` and `name`.
    Space,
    /// The same, and a `name` made from `mr`, for versions that log no name.
    SpaceAndName,
    /// The ISA line, from `master` and `irq`.
    IsaLine,
    /// Port or MMIO, from a BAR's `base`.
    BarSpace,
    /// A `name` made from `cpu`, since each CPU has lines of its own.
    Redistributor,
}

pub struct Wording {
    pub event: &'static str,
    /// Text, with `{name:x}` for a hexadecimal number, `{name:d}` for a decimal one and `{name:n}`
    /// for a device's name. A space matches any run of blanks.
    pub pattern: &'static str,
    pub derived: Derived,
    pub meaning: &'static str,
}

const fn wording(
    event: &'static str,
    pattern: &'static str,
    derived: Derived,
    meaning: &'static str,
) -> Wording {
    Wording { event, pattern, derived, meaning }
}

const ACCESS: &str =
    "cpu {cpu:d} mr {mr:x} addr {addr:x} value {value:x} size {size:d} name '{name:n}'";
const UNNAMED_ACCESS: &str = "cpu {cpu:d} mr {mr:x} addr {addr:x} value {value:x} size {size:d}";
const READ: &str = "device_read(device = name, space = space, address = addr, size = size, value = value, vcpu = cpu)";
const WRITE: &str = "device_write(device = name, space = space, address = addr, size = size, value = value, vcpu = cpu)";
const MAPPING: &str = "{device:n} {bar:d},{base:x}+{length:x}";

#[rustfmt::skip]
pub const WORDINGS: &[Wording] = &[
    wording("memory_region_ops_read", ACCESS, Derived::Space, READ),
    wording("memory_region_ops_write", ACCESS, Derived::Space, WRITE),
    wording("memory_region_ops_read", UNNAMED_ACCESS, Derived::SpaceAndName, READ),
    wording("memory_region_ops_write", UNNAMED_ACCESS, Derived::SpaceAndName, WRITE),
    wording("pci_cfg_read", "{device:n} @{offset:x} -> {value:x}", Derived::None,
        "device_read(device = device, space = config, address = offset, value = value)"),
    wording("pci_cfg_write", "{device:n} @{offset:x} <- {value:x}", Derived::None,
        "device_write(device = device, space = config, address = offset, value = value)"),
    wording("pci_update_mappings_add", MAPPING, Derived::BarSpace,
        "device_map(device = device, region = bar, space = space, address = base, length = length)"),
    wording("pci_update_mappings_del", MAPPING, Derived::BarSpace,
        "device_unmap(device = device, region = bar, space = space)"),
    wording("pic_set_irq", "master {master:d} irq {irq:d} level {level:d}", Derived::IsaLine,
        r#"device_irq(device = "pic", line = line, level = level)"#),
    wording("ioapic_set_irq", "vector: {vector:d} level: {level:d}", Derived::None,
        r#"device_irq(device = "ioapic", line = vector, level = level)"#),
    wording("gic_set_irq", "irq {irq:d} level {level:d} cpumask {cpumask:x} target {target:x}", Derived::None,
        r#"device_irq(device = "gic_cpu", line = irq, level = level)"#),
    wording("gicv3_dist_set_irq", "GICv3 distributor interrupt {irq:d} level changed to {level:d}", Derived::None,
        r#"device_irq(device = "gicv3_dist", line = irq, level = level)"#),
    wording("gicv3_redist_set_irq", "GICv3 redistributor {cpu:x} interrupt {irq:d} level changed to {level:d}", Derived::Redistributor,
        "device_irq(device = name, line = irq, level = level)"),
];

pub fn is_known(event: &str) -> bool {
    WORDINGS.iter().any(|wording| wording.event == event)
}

/// Nothing in the log says so, but no PC has device memory this low, and other machines have only
/// their boot memory there. A region that is mapped through an alias logs offsets.
pub fn is_port(address: u64, region: &[u8]) -> bool {
    let has = |part: &str| memchr::memmem::find(region, part.as_bytes()).is_some();
    address <= 0xffff && !["flash", "rom", "nvm", "mmio"].into_iter().any(has)
}
