//! Everything that tracing adds to the kernel, apart from the `trace!` lines themselves.
//! A production build has `tracing_absent.rs` in its place.

use crate::arch::stage2::{self, AddressSpace};
use crate::cpu::{Cpu, Timer};
use crate::devices::{self, Access};
use crate::events::own;
use crate::vcpu::Vcpu;
use crate::{arch, sampler, vm};
use arrayvec::{ArrayString, ArrayVec};
use core::fmt::Write;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use hvtrace::clock::ArmVirtual;
use hvtrace::kernel::{self, TaskKind};
use hvtrace::{Config, Geometry, Owner, Pool, Sink, Switches, Writer};
use hvtrace_arm::{CallError, Descriptor, Directory, Mailbox, Masks, Page, Permissions, PoolKind};
use hvtrace_arm::{MAX_POOLS, PAGE_BYTES, TraceConfig, ev, id, smccc};
use hypervisor_abi::layout::{guest, physical};
use hypervisor_abi::pct::{Kind, MAX_CPUS, Partition, Platform, Region};
use spin::{Once, mutex::SpinMutex};

const MAILBOX_PERIOD_US: u64 = 10_000;

/// What each trace point tests. It is not in the pool, so nothing outside EL2 can change it.
static SWITCHES: Switches = Switches::new();
static TRACING: Once<Tracing> = Once::new();
/// For each CPU, whether it has yet to log what exists on it.
static OWES_DESCRIPTION: [AtomicBool; MAX_CPUS] = [const { AtomicBool::new(true) }; _];

struct Tracing {
    /// The lock also orders changes of the mask.
    pool: SpinMutex<Pool<'static>>,
    /// With their physical addresses.
    pools: ArrayVec<Descriptor, MAX_POOLS>,
    masks: Masks,
    mailbox: Mailbox<'static>,
    /// Its first word tells native processes the global mask.
    mask_page: &'static Page,
}

/// One CPU's ring.
pub struct Tracer(Writer<'static>);

impl Tracer {
    pub fn new(cpu: usize) -> Self {
        let writer = TRACING.wait().pool.lock().writer(Owner::cpu(cpu as u32, 0));
        Self(writer.expect("a ring for each CPU"))
    }
}

impl Sink for Tracer {
    #[inline(always)]
    fn switches(&self) -> &Switches {
        &SWITCHES
    }

    #[inline(always)]
    fn now(&self) -> u64 {
        hvtrace::Clock::now(&ArmVirtual)
    }

    #[inline(always)]
    fn with_writer(&self, log: impl FnOnce(&Writer<'_>)) {
        log(&self.0);
    }
}

/// Makes the kernel's pool, and the host's mailbox and directory.
pub fn init(platform: &Platform) {
    let mut pools = ArrayVec::<_, MAX_POOLS>::new();
    let of_processes = platform.partitions().iter().map(|process| match process.kind() {
        Kind::Secure => (PoolKind::Secure, process.name(), process.log),
        _ => (PoolKind::Process, process.name(), process.log),
    });
    for (kind, name, log) in
        [(PoolKind::Kernel, "hypervisor", platform.log)].into_iter().chain(of_processes)
    {
        if log.size != 0 {
            pools.push(Descriptor::new(pools.len() as u32, kind, name, log.address, log.size));
        }
    }
    let mut config = TraceConfig::new(platform.log.size, platform.trace_mask);
    config.secure_trace_mask = platform.secure_trace_mask;
    let masks = Masks::new(
        &config,
        &pools.iter().map(|pool| pool.kind).collect::<ArrayVec<_, MAX_POOLS>>(),
    );
    let mask_page = stage2::allocate_page();
    mask_page[0].store(platform.trace_mask, Relaxed);
    let pool = SpinMutex::new(create_pool(platform));

    // SAFETY: the layout sets these two pages aside, and we touch them only through atomics.
    let [mailbox, directory] = unsafe { &*(physical::MAILBOX as *const [Page; 2]) };
    Directory::publish(directory, pools.iter().copied());
    let mailbox = Mailbox::publish(mailbox, physical::MAILBOX, &masks);
    TRACING.call_once(|| Tracing { pool, pools, masks, mailbox, mask_page });
}

fn create_pool(platform: &Platform) -> Pool<'static> {
    // Names go in the schema, not in events, so that they outlive a wrap.
    let mut names = ArrayString::<12_288>::new();
    for (index, partition) in platform.partitions().iter().enumerate() {
        let kind = match partition.kind() {
            Kind::Vm => "vcpu",
            Kind::Sidekick => "hypervisor",
            Kind::Process | Kind::Secure => "thread",
        };
        let (id, name) = (partition.id, partition.name());
        writeln!(names, "declare vm(id = {id}, kind = {kind}, name = \"{name}\")")
            .and_then(|()| devices::log::declare(&mut names, index, partition))
            .expect("room for the names");
    }
    writeln!(names, "declare sampling(period_us = {})", sampler::config().period_us())
        .expect("room for the period");
    let schema = [ev::SCHEMA, kernel::SCHEMA, hvtrace_device::ev::SCHEMA, own::SCHEMA, &names];

    let Region { address, size } = platform.log;
    let rings = platform.cpus as u32;
    // A wrap costs a whole chunk, so a small pool gets small ones.
    let chunk_bytes = if size / platform.cpus < 1 << 20 { 4 << 10 } else { 32 << 10 };
    let geometry = Geometry { rings, chunks: 0, chunk_bytes };
    let mut config = Config::new("hypervisor", &schema, geometry, &ArmVirtual);
    config.mask = platform.trace_mask;
    // Guests map the pool read-only, so only the host can post requests there.
    config.mailbox = true;
    // SAFETY: the image builder set this memory aside for the pool, which alone touches it.
    let memory = unsafe { hvtrace::Region::from_raw(address as *mut u8, size as usize) };
    let pool = config
        .kernel(&SWITCHES, ask_for_descriptions)
        .fit(size as usize)
        .and_then(|config| Pool::create(memory, &config));
    let mut pool = pool.unwrap_or_else(|error| panic!("cannot make the trace pool: {error}"));
    // The group `sched` says all that these would. Left on, they would be missed when masked.
    for unused in [kernel::ev::thread_switch::ID, kernel::ev::thread_state::ID] {
        pool.switch_event(unused, false, arch::now());
    }
    pool
}

/// Each CPU owns its vCPUs, and describes them in the scheduler. It looks at its sampler there too.
extern "C" fn ask_for_descriptions() {
    for id in (0..crate::platform().cpus as usize).filter(|_| TRACING.is_completed()) {
        OWES_DESCRIPTION[id].store(true, SeqCst);
        arch::gic::kick(id);
    }
}

pub fn describe_if_asked(cpu: &Cpu, vcpus: &[Vcpu], current: Option<usize>) {
    if !OWES_DESCRIPTION[cpu.id].swap(false, SeqCst) {
        return;
    }
    for (index, vcpu) in vcpus.iter().enumerate() {
        let ((pid, tid), config) = (vcpu.ids(), vcpu.vm.config);
        let (name, priority) = (config.name(), config.priority as i16);
        if vcpu.is_thread() {
            let kind = if vcpu.vm.kind == Kind::Sidekick {
                TaskKind::Hypervisor
            } else {
                TaskKind::Thread
            };
            trace!(cpu.tracer, kernel::ev::process_info(pid, id::KERNEL.into(), name));
            trace!(cpu.tracer, kernel::ev::thread_info(pid, tid, priority, kind, name));
        } else {
            trace!(cpu.tracer, kernel::ev::thread_priority(pid, tid, priority));
        }
        if current != Some(index) {
            trace!(cpu.tracer, ev::vcpu_state(vcpu.vm.id, vcpu.number, vcpu.state));
        }
    }
}

/// Gives a partition what its configuration allows, and no more.
pub fn map_pools(space: &mut AddressSpace, partition: &Partition) {
    let tracing = TRACING.wait();
    let region_of = |page: &Page| Region { address: page.as_ptr() as u64, size: PAGE_BYTES as u64 };
    if partition.kind() == Kind::Vm {
        let visible = if permissions(partition).log_access { &tracing.pools[..] } else { &[] };
        let directory = stage2::allocate_page();
        Directory::publish(
            directory,
            visible.iter().copied().map(|mut pool| {
                let region = Region { address: pool.address, size: pool.size };
                pool.address = region.guest_pool_address();
                space.map(pool.address, region, stage2::Access::ReadOnly);
                pool
            }),
        );
        space.map(guest::DIRECTORY, region_of(directory), stage2::Access::ReadOnly);
    } else if partition.log.size != 0 {
        space.map(partition.log.guest_pool_address(), partition.log, stage2::Access::Ram);
        if partition.kind() == Kind::Process {
            space.map(guest::GLOBAL_MASK, region_of(tracing.mask_page), stage2::Access::ReadOnly);
        }
    }
}

pub fn start_cpu(cpu: &mut Cpu) {
    trace!(cpu.tracer, ev::cpu_online(mrs!(mpidr_el1)));
    if cpu.id == 0 {
        for vm in vm::all() {
            trace!(cpu.tracer, ev::vm_create(vm.id, vm.vcpus.len() as u16, vm.config.ram.size));
        }
        serve_mailbox(cpu);
    }
}

pub fn serve_mailbox(cpu: &mut Cpu) {
    with_masks(cpu, id::KERNEL, |masks, pool| {
        if pool.poll_mailbox(arch::now()) {
            _ = masks.set(Permissions::HOST, 0, pool.switches().settings().mask);
        }
        TRACING.wait().mailbox.serve(masks);
    });
    cpu.set_timer(Timer::Mailbox, arch::now() + arch::ticks_from_micros(MAILBOX_PERIOD_US));
}

pub fn hypercall(
    cpu: &Cpu,
    vcpu: &Vcpu,
    function: u32,
    [x1, x2, x3]: [u64; 3],
) -> Result<u64, CallError> {
    let vm = vcpu.vm;
    match function {
        smccc::SIDEKICK_LOG if vm.kind != Kind::Sidekick => Err(CallError::Denied),
        smccc::SIDEKICK_LOG => {
            let code = x1.try_into().map_err(|_| CallError::InvalidParameter)?;
            trace!(cpu.tracer, ev::sidekick_record(code, x2, x3));
            Ok(0)
        }
        _ => with_masks(cpu, vm.id, |masks, _| {
            masks.hypercall(permissions(vm.config), function, x1, x2)
        }),
    }
}

pub fn control_page(cpu: &Cpu, vm: &vm::Vm, access: Access) -> Option<u64> {
    with_masks(cpu, vm.id, |masks, _| {
        masks.control(permissions(vm.config), access.address, access.width, access.write)
    })
}

fn permissions(partition: &Partition) -> Permissions {
    let mut permissions = Permissions::default();
    permissions.log_access = partition.log_access != 0;
    permissions.can_access_trace_mask = partition.can_access_trace_mask != 0;
    permissions
}

/// Serves a request, and puts the global mask in force if that changed it.
fn with_masks<T>(cpu: &Cpu, caller: u16, request: impl FnOnce(&Masks, &mut Pool<'_>) -> T) -> T {
    let tracing = TRACING.wait();
    let mut pool = tracing.pool.lock();
    let reply = request(&tracing.masks, &mut pool);
    let mask = tracing.masks.global();
    // Relaxed: the lock orders writers, and processes read nothing else with it.
    let changed = tracing.mask_page[0].swap(mask, Relaxed) ^ mask;
    if changed != 0 {
        pool.set_mask(mask, arch::now());
        tracing.mailbox.show(&tracing.masks);
        trace!(cpu.tracer, ev::mask_change(caller, mask));
    }
    reply
}
