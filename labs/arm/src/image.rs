//! The bootloader's work: placing the configuration table and each program in physical memory.

use crate::{Build, Partition, Platform, compile, device_tree};
use anyhow::{Context, Result, ensure};
use elf::{ElfBytes, abi::PT_LOAD, endian::LittleEndian};
use hvtrace_arm::boot;
use hypervisor_abi::layout::{RAM, physical};
use hypervisor_abi::pct::{self, Kind, Region};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use zerocopy::{FromZeros, IntoBytes};

/// Stage 2 can then map RAM in large blocks, and Linux needs it.
const RAM_ALIGNMENT: u64 = 2 << 20;

/// A folder with all that QEMU needs: `kernel.elf` and `memory`. Each bare-metal program's ELF file
/// is there too, for its symbols. Booting changes `memory`, so an image boots once.
#[derive(Debug)]
pub struct Image {
    pub folder: PathBuf,
    pub(crate) cpus: u64,
    pub(crate) icount: bool,
    pub(crate) memory_bytes: u64,
}

/// The machine's RAM while it is being filled.
struct Memory {
    file: File,
    next_free: u64,
}

impl Memory {
    fn allocate(&mut self, size: u64, alignment: u64) -> Region {
        let address = self.next_free.next_multiple_of(alignment);
        self.next_free = address + size;
        Region { address, size }
    }

    /// Puts `bytes` at a guest-physical address of the partition that owns `ram`.
    fn load(&self, ram: Region, address: u64, bytes: &[u8]) -> Result<()> {
        let needed = address - RAM + bytes.len() as u64;
        ensure!(
            needed <= ram.size,
            "memory is {} bytes, but the program needs at least {needed}",
            ram.size
        );
        Ok(self.file.write_all_at(bytes, ram.address - RAM + address - RAM)?)
    }
}

impl Image {
    /// Compiles what `platform` needs and lays it out in `folder`.
    pub fn build(platform: &Platform, folder: &Path) -> Result<Self> {
        let build = if platform.has_tracing() { Build::Traced } else { Build::Production };
        Self::build_with(platform, build, folder)
    }

    pub(crate) fn build_with(platform: &Platform, build: Build, folder: &Path) -> Result<Self> {
        platform.check()?;
        fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
        let bare_metal =
            platform.partitions.iter().filter(|p| !p.is_linux()).map(|p| p.program.as_str());
        let programs = compile(build, &bare_metal.chain(["kernel"]).collect::<Vec<_>>())?;
        for (name, elf) in &programs {
            fs::write(folder.join(name).with_extension("elf"), elf)?;
        }

        // A new file, because a reader may still have the old one mapped.
        let path = folder.join("memory");
        _ = fs::remove_file(&path);
        let mut memory = Memory { file: File::create_new(&path)?, next_free: physical::POOLS };
        let mut table = table(platform, &mut memory);
        for (partition, entry) in platform.partitions.iter().zip(&mut table.partitions) {
            entry.ram = memory.allocate(partition.memory, RAM_ALIGNMENT);
            let loaded = match programs.get(&partition.program) {
                Some(elf) => load_elf(elf, entry, &memory),
                None => {
                    load_linux(platform, partition, &folder.join(&partition.name), entry, &memory)
                }
            };
            loaded.with_context(|| format!("[[vm]] {:?}", partition.name))?;
        }
        let end = memory.allocate(0, RAM_ALIGNMENT).address;
        ensure!(
            end <= physical::END,
            "the memory fields add up to more than the {} GiB that the kernel maps",
            (physical::END - RAM) >> 30
        );
        memory.file.write_all_at(table.as_bytes(), physical::PCT - RAM)?;
        let boot_log = boot::empty_header(platform.boot_log_entries as usize);
        if table.boot_log.size != 0 {
            memory.file.write_all_at(boot_log.as_bytes(), table.boot_log.address - RAM)?;
        }
        memory.file.set_len(end - RAM)?;
        Ok(Self {
            folder: folder.to_owned(),
            cpus: platform.cpus,
            icount: platform.icount,
            memory_bytes: end - RAM,
        })
    }

    /// The file that is the machine's RAM while it runs, and its dump afterwards.
    pub fn memory(&self) -> PathBuf {
        self.folder.join("memory")
    }
}

/// The table without the programs' places. The pools come first, below every partition's RAM.
fn table(platform: &Platform, memory: &mut Memory) -> pct::Platform {
    let mut pool = |size| match size {
        1.. if platform.has_tracing() => memory.allocate(size, 1),
        _ => Region::default(),
    };
    let mut table = pct::Platform {
        magic: pct::MAGIC,
        cpus: platform.cpus,
        time_slice_us: platform.time_slice_us,
        run_for_ms: platform.run_for_ms,
        log: pool(platform.log_size),
        trace_mask: platform.trace_mask,
        secure_trace_mask: platform.secure_trace_mask,
        vmprofiler_period_us: platform.vmprofiler_period_us,
        vmprofiler_stack_frames: platform.vmprofiler_stack_frames,
        log_pmu_counters: platform.log_pmu_counters.into(),
        boot_log: match platform.boot_log_entries as usize {
            0 => Region::default(),
            entries => {
                Region { address: physical::BOOT_LOG, size: boot::bytes_for(entries) as u64 }
            }
        },
        partition_count: platform.partitions.len() as u64,
        ..FromZeros::new_zeroed()
    };
    for (index, (partition, entry)) in
        platform.partitions.iter().zip(&mut table.partitions).enumerate()
    {
        let (log, mask) = match partition.kind {
            Kind::Secure => (pool(platform.secure_log_size), platform.secure_trace_mask),
            _ => (pool(partition.log_size), platform.trace_mask),
        };
        let device = platform.device_of(partition);
        *entry = pct::Partition {
            id: platform.id(index).into(),
            kind: partition.kind as u64,
            vcpu_count: partition.affinity.len() as u64,
            shares: partition.shares,
            priority: partition.priority,
            background: partition.background.into(),
            console: partition.console.into(),
            log_access: partition.log_access.into(),
            can_access_trace_mask: partition.can_access_trace_mask.into(),
            log,
            has_pmu: partition.pmu_rights().has_pmu().into(),
            device: device
                .map_or_else(Region::default, |d| Region { address: d.address, size: d.size }),
            device_irq: device.and_then(|device| device.irq).unwrap_or(0),
            ..FromZeros::new_zeroed()
        };
        entry.name[..partition.name.len()].copy_from_slice(partition.name.as_bytes());
        entry.affinity[..partition.affinity.len()].copy_from_slice(&partition.affinity);
        entry.arguments[..partition.arguments.len()].copy_from_slice(&partition.arguments);
        if log.size != 0 {
            entry.arguments[4..].copy_from_slice(&[log.guest_pool_address(), log.size, mask]);
        }
    }
    table
}

fn load_elf(bytes: &[u8], entry: &mut pct::Partition, memory: &Memory) -> Result<()> {
    let elf = ElfBytes::<LittleEndian>::minimal_parse(bytes)?;
    for segment in elf.segments().into_iter().flatten().filter(|segment| segment.p_type == PT_LOAD)
    {
        let mut data = elf.segment_data(&segment)?.to_vec();
        data.resize(segment.p_memsz as usize, 0);
        memory.load(entry.ram, segment.p_paddr, &data)?;
    }
    entry.entry = elf.ehdr.e_entry;
    Ok(())
}

/// Follows the arm64 boot protocol: the device tree, the kernel 2 MiB in, then the initramfs.
fn load_linux(
    platform: &Platform,
    vm: &Partition,
    folder: &Path,
    entry: &mut pct::Partition,
    memory: &Memory,
) -> Result<()> {
    let script =
        vm.script.clone().unwrap_or_else(|| crate::root().join("hypervisor/linux/shell.sh"));
    let status = Command::new(crate::root().join("labs/arm64-linux"))
        .args(vm.perf.then_some("--perf"))
        .args([folder, &script])
        .args(&vm.files)
        .status()?;
    ensure!(status.success(), "cannot make an initramfs from script and files");
    let (kernel, initramfs) =
        (fs::read(folder.join("Image"))?, fs::read(folder.join("initramfs"))?);
    let size_field = kernel.get(16..24).filter(|_| kernel.get(56..60) == Some(b"ARMd"));
    let size_in_memory = u64::from_le_bytes(size_field.context("not an arm64 kernel")?.try_into()?);

    entry.entry = RAM + RAM_ALIGNMENT;
    entry.arguments[0] = RAM;
    let start = (entry.entry + size_in_memory).next_multiple_of(RAM_ALIGNMENT);
    let tree = device_tree::build(platform, vm, start..start + initramfs.len() as u64)?;
    memory.load(entry.ram, RAM, &tree)?;
    memory.load(entry.ram, entry.entry, &kernel)?;
    memory.load(entry.ram, start, &initramfs)
}
