//! Questions and orders to Xen, in our own types.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::Path;

use hvtrace_model::RunState;

use super::abi::{
    self, CpuPoolOp, ListDomains, Operation, PhysicalInfo, TraceOp, VcpuInfo, domain_entry,
};
use super::device::Privcmd;
use super::error::{Result, XenError, during};
use super::masks::EventMask;
use super::ring::Ring;

/// A connection to Xen. Opening it changes nothing.
pub struct Hypervisor {
    device: Privcmd,
    sysctl_version: u32,
    domctl_version: Option<u32>,
    pub version: String,
    /// The rate of the clock that stamps records.
    pub hz: u64,
    pub last_cpu: u32,
}

#[derive(Clone, Copy)]
pub struct Domain {
    pub id: u16,
    stopped: bool,
    pub vcpus: u32,
    pub cpu_ns: u64,
}

#[derive(Default)]
pub struct CpuPools {
    pub online: BTreeSet<u32>,
    pub schedulers: BTreeSet<&'static str>,
}

/// Xen's answer to a wrong interface version.
fn is_wrong_version<T>(answer: &io::Result<T>) -> bool {
    answer.as_ref().is_err_and(|cause| cause.raw_os_error() == Some(libc::EACCES))
}

impl Hypervisor {
    pub fn open(devices: &Path) -> Result<Self> {
        let mut device = Privcmd::open(devices)?;
        let refused = |cause: io::Error| match cause.kind() {
            ErrorKind::PermissionDenied => XenError::NotPrivileged,
            _ => during("ask Xen about the host")(cause),
        };
        let version = device.version().map_err(refused)?;
        let (sysctl_version, host) = abi::SYSCTL_VERSIONS
            .map(|version| (version, device.sysctl(version, PhysicalInfo::default())))
            .find(|(_, answer)| !is_wrong_version(answer))
            .ok_or_else(|| XenError::UnknownInterface(version.clone()))?;
        let host = host.map_err(refused)?;
        let domctl_version = abi::DOMCTL_VERSIONS
            .into_iter()
            .find(|&version| !is_wrong_version(&device.domctl(version, 0, VcpuInfo::default())));
        Ok(Self {
            device,
            sysctl_version,
            domctl_version,
            version,
            hz: u64::from(host.khz) * 1000,
            last_cpu: host.last_cpu,
        })
    }

    fn sysctl<T: Operation>(&mut self, operation: T) -> io::Result<T> {
        self.device.sysctl(self.sysctl_version, operation)
    }

    fn trace(&mut self, action: &str, operation: TraceOp) -> Result<TraceOp> {
        self.sysctl(operation).map_err(|cause| match cause.kind() {
            ErrorKind::Unsupported => XenError::NoTraceBuffers,
            ErrorKind::OutOfMemory if operation.action == TraceOp::SET_SIZE => {
                XenError::NoMemory(operation.size)
            }
            _ => during(action)(cause),
        })
    }

    fn trace_info(&mut self) -> Result<TraceOp> {
        self.trace("ask Xen about its trace buffers", TraceOp::new(TraceOp::GET_INFO))
    }

    pub fn events(&mut self) -> Result<EventMask> {
        Ok(EventMask(self.trace_info()?.events))
    }

    pub fn set_events(&mut self, events: EventMask) -> Result<()> {
        self.trace(
            "set Xen's event mask",
            TraceOp { events: events.0, ..TraceOp::new(TraceOp::SET_EVENTS) },
        )
        .map(drop)
    }

    pub fn set_cpus(&mut self, chosen: impl Fn(u32) -> bool) -> Result<()> {
        let cpus = self.device.bitmap(self.last_cpu + 1);
        let bytes = self.device.data();
        bytes.fill(0);
        for cpu in (0..cpus.bits).filter(|&cpu| chosen(cpu)) {
            bytes[cpu as usize / 8] |= 1 << (cpu % 8);
        }
        self.trace("set Xen's CPU mask", TraceOp { cpus, ..TraceOp::new(TraceOp::SET_CPUS) })
            .map(drop)
    }

    /// Switching off also clears Xen's counts of records lost and not yet reported.
    pub fn set_tracing(&mut self, on: bool) -> Result<()> {
        self.trace(
            "switch Xen's tracing",
            TraceOp::new(if on { TraceOp::ENABLE } else { TraceOp::DISABLE }),
        )
        .map(drop)
    }

    pub fn has_buffers(&mut self) -> Result<bool> {
        Ok(self.trace_info()?.table_frame != 0)
    }

    /// Works once a boot, for the CPUs that are online, and switches tracing on.
    pub fn allocate_buffers(&mut self, pages: u32) -> Result<()> {
        self.trace(
            "allocate Xen's trace buffers",
            TraceOp { size: pages, ..TraceOp::new(TraceOp::SET_SIZE) },
        )
        .map(drop)
    }

    /// Every CPU's buffer, in order of CPU.
    pub fn map_buffers(&mut self) -> Result<Vec<Ring>> {
        let info = self.trace_info()?;
        let table = self
            .device
            .read_frames(info.table_frame, info.size as usize)
            .map_err(during("map Xen's table of trace buffers"))?;
        let mut rings = Vec::new();
        for cpu in 0..=self.last_cpu {
            let frames = frames_of(&table, cpu).ok_or(XenError::BadTable)?;
            if !frames.is_empty() {
                rings.push(Ring::new(
                    cpu,
                    self.device.map(&frames, true).map_err(during("map a trace buffer"))?,
                )?);
            }
        }
        Ok(rings)
    }

    pub fn cpu_pools(&mut self) -> Result<CpuPools> {
        let mut pools = CpuPools::default();
        let cpus = self.device.bitmap(self.last_cpu + 1);
        let mut ask = CpuPoolOp { action: CpuPoolOp::FREE_CPUS, cpus, ..CpuPoolOp::default() };
        loop {
            let answer = match self.sysctl(ask) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(pools),
                answer => answer.map_err(during("ask Xen which CPUs are online"))?,
            };
            let bytes = self.device.data();
            pools.online.extend(
                (0..cpus.bits).filter(|cpu| bytes[*cpu as usize / 8] >> (cpu % 8) & 1 != 0),
            );
            if ask.action == CpuPoolOp::INFO {
                let names =
                    [(5, "credit"), (6, "credit2"), (7, "arinc653"), (8, "rtds"), (9, "null")];
                pools.schedulers.extend(
                    names.iter().find(|(id, _)| *id == answer.scheduler).map(|(_, name)| name),
                );
                let Some(next) = answer.pool.checked_add(1) else { return Ok(pools) };
                ask.pool = next;
            }
            ask.action = CpuPoolOp::INFO;
        }
    }

    /// The domains whose id is `first` or more.
    pub fn domains(&mut self, mut first: u16) -> Result<Vec<Domain>> {
        let mut domains = Vec::new();
        // One at a time, so that the size of an entry does not matter.
        while first < abi::FIRST_RESERVED_DOMAIN {
            let ask = ListDomains { first, most: 1, entries: self.device.buffer(), found: 0 };
            if self.sysctl(ask).map_err(during("list Xen's domains"))?.found == 0 {
                break;
            }
            let entry = self.device.data();
            let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| entry[at + byte]));
            let (id, flags) = (word(domain_entry::ID) as u16, word(domain_entry::FLAGS));
            domains.push(Domain {
                id,
                stopped: flags & domain_entry::FLAGS_STOPPED != 0,
                // With no vCPU, the last one is all ones.
                vcpus: word(domain_entry::LAST_VCPU).wrapping_add(1),
                cpu_ns: u64::from_le_bytes(std::array::from_fn(|byte| {
                    entry[domain_entry::CPU_TIME + byte]
                })),
            });
            first = id.saturating_add(1);
        }
        Ok(domains)
    }

    /// The state of each vCPU now. Those of a domain that has just gone are left out.
    pub fn vcpu_states(&mut self, domain: Domain) -> Vec<RunState> {
        let Some(version) = self.domctl_version else { return Vec::new() };
        let infos = (0..domain.vcpus).map_while(|vcpu| {
            self.device.domctl(version, domain.id, VcpuInfo { vcpu, ..VcpuInfo::default() }).ok()
        });
        infos.map(|info| run_state(&info, domain.stopped)).collect()
    }
}

/// As Xen's scheduler has it: a blocked vCPU stays blocked when its domain is paused.
fn run_state(vcpu: &VcpuInfo, domain_stopped: bool) -> RunState {
    if vcpu.running != 0 {
        RunState::Running
    } else if vcpu.blocked != 0 {
        RunState::Blocked
    } else if vcpu.online == 0 || domain_stopped {
        RunState::Offline
    } else {
        RunState::Runnable
    }
}

/// The frames of a CPU's buffer: none if it was offline when they were allocated.
/// The table is 16-bit words (pages for each CPU, then where each CPU's list starts), then the lists.
fn frames_of(table: &[u8], cpu: u32) -> Option<Vec<u64>> {
    let short =
        |index: usize| Some(usize::from(u16::from_le_bytes(*table.as_chunks().0.get(index)?)));
    let (pages, start) = (short(0)?, short(1 + cpu as usize)?);
    let list = if start == 0 { &[] } else { table.as_chunks().0.get(start..start + pages)? };
    Some(list.iter().map(|&frame| u32::from_le_bytes(frame).into()).collect())
}
