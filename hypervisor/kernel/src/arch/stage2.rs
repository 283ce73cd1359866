//! Stage-2 translation: all that a partition can touch without an exit.

use aarch64_cpu::registers::{VTCR_EL2, Writeable};
use aarch64_paging::descriptor::{PhysicalAddress, Stage2Attributes as Attributes};
use aarch64_paging::paging::{
    Constraints, MemoryRegion, PageTable, RootTable, Stage2, Translation,
};
use core::arch::asm;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use hvtrace_arm::{PAGE_BYTES, Page};
use hypervisor_abi::pct::Region;

const ROOT_LEVEL: usize = 1;
const PAGES: usize = 512;

#[repr(align(4096))]
struct Pages([Page; PAGES]);

/// Takes a zeroed page for good.
pub fn allocate_page() -> &'static Page {
    static HEAP: Pages = Pages([const { [const { AtomicU64::new(0) }; _] }; _]);
    static USED: AtomicUsize = AtomicUsize::new(0);
    // Relaxed: the count guards nothing but itself.
    HEAP.0.get(USED.fetch_add(1, Ordering::Relaxed)).expect("out of pages for translation tables")
}

struct Allocator;

impl Translation<Attributes> for Allocator {
    fn allocate_table(&mut self) -> (NonNull<PageTable<Attributes>>, PhysicalAddress) {
        let page = NonNull::from(allocate_page());
        (page.cast(), PhysicalAddress(page.as_ptr().expose_provenance()))
    }

    unsafe fn deallocate_table(&mut self, _: NonNull<PageTable<Attributes>>) {}

    fn physical_to_virtual(&self, address: PhysicalAddress) -> NonNull<PageTable<Attributes>> {
        NonNull::new(address.0 as *mut _).expect("tables are in RAM")
    }
}

#[derive(Clone, Copy)]
pub enum Access {
    Ram,
    #[cfg_attr(feature = "production", expect(dead_code, reason = "only pools are read-only"))]
    ReadOnly,
    Device,
}

pub struct AddressSpace(RootTable<Stage2, Allocator>);

impl AddressSpace {
    pub fn new() -> Self {
        Self(RootTable::new(Allocator, ROOT_LEVEL, Stage2))
    }

    /// Makes `region` appear at the guest-physical `address`.
    pub fn map(&mut self, address: u64, region: Region, access: Access) {
        // With HCR_EL2.FWB this encoding means write-back whatever the guest asks for. So a pool
        // stays coherent with its writer even though Linux maps /dev/mem uncached.
        let memory = Attributes::from_bits_retain(0b110 << 2) | Attributes::SH_INNER;
        let attributes = match access {
            Access::Ram => memory | Attributes::S2AP_ACCESS_RW,
            Access::ReadOnly => memory | Attributes::S2AP_ACCESS_RO | Attributes::XN,
            Access::Device => {
                Attributes::MEMATTR_DEVICE_nGnRE | Attributes::S2AP_ACCESS_RW | Attributes::XN
            }
        } | Attributes::VALID
            | Attributes::ACCESS_FLAG;
        assert!((address | region.address | region.size).is_multiple_of(PAGE_BYTES as u64));
        let range = MemoryRegion::new(address as usize, (address + region.size) as usize);
        let target = PhysicalAddress(region.address as usize);
        self.0.map_range(&range, target, attributes, Constraints::empty()).expect("a valid range");
    }

    /// Freezes the tables, and returns their value for VTTBR_EL2.
    pub fn finish(self, vmid: u8) -> u64 {
        let root = core::mem::ManuallyDrop::new(self.0).to_physical();
        u64::from(vmid) << 48 | root.0 as u64
    }
}

pub fn init_cpu() {
    use VTCR_EL2::*;
    // 39-bit guest addresses from level 1, in 40 bits of physical memory.
    let geometry = T0SZ.val(25) + SL0.val(1) + PS.val(2);
    VTCR_EL2.write(RES1.val(1) + geometry + SH0.val(3) + ORGN0.val(1) + IRGN0.val(1));
    // SAFETY: dropping cached translations is harmless.
    unsafe { asm!("dsb ish", "tlbi alle1", "dsb nsh", "isb", options(nostack)) };
}

/// Drops this CPU's cached translations and instructions for the loaded partition.
pub fn flush_local() {
    // SAFETY: dropping cached translations is harmless.
    unsafe { asm!("isb", "tlbi vmalle1", "ic iallu", "dsb nsh", options(nostack)) };
}
