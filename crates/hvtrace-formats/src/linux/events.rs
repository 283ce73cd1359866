//! The one table of Linux's events: which are recorded by default, how a text words each, and what
//! each means.

use hvtrace_model::RequestStep;

use super::codes::Detail;
use super::meanings::{
    accesses, conditions, exits, interrupts, markers, scheduler, stacks, timers,
};
use super::rule::Meaning;

/// A choice of events to record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preset {
    /// A KVM host: its guests, and all that can delay them.
    Kvm,
    /// Any Linux, such as a guest's own kernel.
    Linux,
}

/// An event that hvtrace knows.
#[derive(Clone, Copy)]
pub struct KnownEvent {
    /// Its folder in tracefs.
    pub system: &'static str,
    /// Its name. A leading `*` stands for any start.
    pub name: &'static str,
    /// A filter in the kernel's syntax that drops the records which mean nothing.
    pub filter: Option<&'static str>,
    presets: &'static [Preset],
    /// Every wording of the kernels and of trace-cmd's plugins, in the order to try them, and in
    /// the syntax of `ftrace::text::pattern`. Whatever follows a form is read as named values.
    pub(crate) text_forms: &'static [&'static str],
    pub(super) meaning: Option<Meaning>,
}

impl KnownEvent {
    /// Whether `preset` records it, on a kernel that has it.
    pub fn is_default(&self, preset: Preset) -> bool {
        self.presets.contains(&preset)
    }

    const fn recorded(self, presets: &'static [Preset]) -> Self {
        Self { presets, ..self }
    }

    const fn only_if(self, filter: &'static str) -> Self {
        Self { filter: Some(filter), ..self }
    }

    const fn text(self, text_forms: &'static [&'static str]) -> Self {
        Self { text_forms, ..self }
    }

    const fn means(self, meaning: Meaning) -> Self {
        Self { meaning: Some(meaning), ..self }
    }

    fn has_name(&self, name: &str) -> bool {
        match self.name.strip_prefix('*') {
            Some(end) => name.ends_with(end),
            None => name == self.name,
        }
    }
}

const fn event(system: &'static str, name: &'static str) -> KnownEvent {
    KnownEvent { system, name, filter: None, presets: &[], text_forms: &[], meaning: None }
}

/// The table's entry for an event of tracefs.
pub fn known_event(system: &str, name: &str) -> Option<&'static KnownEvent> {
    EVENTS.iter().find(|known| known.system == system && known.has_name(name))
}

/// The entry for an event whose system is not known, as in a text.
pub(super) fn known_by_name(name: &str) -> Option<&'static KnownEvent> {
    EVENTS.iter().find(|known| known.name == name)
}

const FOR_KVM: &[Preset] = &[Preset::Kvm];
const FOR_LINUX: &[Preset] = &[Preset::Linux];
const ALWAYS: &[Preset] = &[Preset::Kvm, Preset::Linux];

const LOONGARCH_ENTRY: &[&str] = &["vcpu {vcpu_id:d} PC: {pc:x}", "PC: {pc:x}"];
const APIC_MESSAGE: &[&str] = &[
    "apicid {apicid:x} vec {vec:d} ({mode:Fixed|LowPrio|SMI|Res3|NMI|INIT|SIPI|ExtINT}|{tm:edge|level})",
    "apicid {apicid:x} vec {vec:d}",
    "apicid={apicid:x}",
];
const ASYNC_PAGE_FAULT: &[&str] = &["token {token:x} gva {gva:x}"];
const WAKE: &[&str] = &[
    "comm={comm:s} pid={pid:d} prio={prio:d}",
    "{comm:s}:{pid:d} [{prio:d}] CPU:{target_cpu:d}",
    "{comm:s}:{pid:d} [{prio:d}]",
];
const SOFTIRQ: &[&str] = &["vec={vec:d} [action={:s}]"];
/// From 6.11 the request's I/O priority comes before the last bracket.
const BLOCK_REQUEST: &[&str] =
    &["{major:d},{minor:d} {rwbs:s} {bytes:d} ({cmd:s}) {sector:d} + {nr_sector:d} {:s}[{comm:s}]"];
const CGROUP: &[&str] = &["root={root:d} id={id:d} level={level:d} path={path:s}"];

/// Every event that has a meaning, or that is recorded by default.
#[rustfmt::skip]
pub static EVENTS: &[KnownEvent] = &[
    // Entries and exits.
    event("kvm", "kvm_entry").recorded(FOR_KVM).means(exits::entry).text(&[
        "vcpu {vcpu_id:d}, rip {rip:x}",
        "vcpu {vcpu_id:d} rip {rip:x}",
        "vcpu {vcpu_id:d}",
        // RISC-V prints a stray `016`.
        "PC: 0x016{pc:x}",
        "PC: {vcpu_pc:x}",
    ]),
    event("kvm", "kvm_exit").recorded(FOR_KVM).means(exits::exit).text(&[
        "vcpu {vcpu_id:d} reason {exit_reason:s} rip {guest_rip:x} info {info1:x} {info2:x}",
        "vcpu {vcpu_id:d} reason {exit_reason:s} rip {guest_rip:x}",
        "reason {exit_reason:s} rip {guest_rip:x} info {info1:x} {info2:x}",
        "reason {exit_reason:s} rip {guest_rip:x}",
        "HSR_EC: {esr_ec:x} ({class:s}), PC: {vcpu_pc:x}",
        "{ret:s}: HSR_EC: {esr_ec:x} ({class:s}), PC: {vcpu_pc:x}",
        "SEPC:{sepc:x}, SCAUSE:{scause:x}, STVAL:{stval:x}, HTVAL:{htval:x}, HTINST:{htinst:x}",
        "vcpu {vcpu_id:d} [{reason:x}] PC: {pc:x}",
        "[{reason:x}]PC: {pc:x}",
    ]),
    event("kvm", "kvm_enter").recorded(FOR_KVM).means(exits::entry).text(LOONGARCH_ENTRY),
    event("kvm", "kvm_reenter").recorded(FOR_KVM).means(exits::entry).text(LOONGARCH_ENTRY),
    event("kvm", "kvm_exit_idle").recorded(FOR_KVM).means(exits::idle_instruction),
    event("kvm", "kvm_s390_sie_enter").recorded(FOR_KVM).means(exits::entry)
        .text(&["{id:d}[{pswmask:x}-{pswaddr:x}]: entering sie flags {cpuflags:x}"]),
    event("kvm", "kvm_s390_sie_exit").recorded(FOR_KVM).means(exits::s390_exit)
        .text(&["{id:d}[{pswmask:x}-{pswaddr:x}]: exit sie icptcode {icptcode:d} ({:s})"]),
    event("kvm_hv", "kvm_guest_enter").recorded(FOR_KVM).means(exits::entry)
        .text(&["VCPU {vcpu_id:d}: pc={pc:x} pexcp={pending_exceptions:x} ceded={ceded:d}"]),
    event("kvm_hv", "kvm_guest_exit").recorded(FOR_KVM).means(exits::power_exit)
        .text(&["VCPU {vcpu_id:d}: trap={trap:s} pc={pc:x} msr={msr:x}, ceded={ceded:d}"]),

    // What happens in an exit.
    event("kvm", "kvm_userspace_exit").recorded(FOR_KVM).means(exits::to_user_space).text(&[
        "reason restart (4){reason:=10}{errno:=-4}",
        "reason error ({error:d})",
        "reason {:s} ({reason:d}){errno:=0}",
    ]),
    event("kvm", "kvm_fpu").recorded(FOR_KVM).only_if("load == 1").means(exits::from_user_space)
        .text(&["load={load:d}", "{load:unload|load}"]),
    event("kvm", "kvm_get_timer_map").recorded(FOR_KVM).means(exits::from_user_space),
    event("kvm", "kvm_vcpu_wakeup").recorded(FOR_KVM).means(exits::halt_end).text(&[
        "{waited:poll|wait} time {ns:d} ns, polling {valid:invalid|valid}",
        "{waited:poll|wait} time {ns:d} ns",
    ]),
    event("kvm", "kvm_halt_poll_ns").means(exits::own_vcpu_id)
        .text(&["vcpu {vcpu_id:d}: halt_poll_ns {new:d} ({grow:shrink|grow} {old:d})"]),
    event("kvm", "kvm_hypercall").recorded(FOR_KVM).means(exits::x86_hypercall)
        .text(&["nr {nr:x}"]),
    event("kvm", "kvm_hvc_arm64").recorded(FOR_KVM).means(exits::arm_hypercall)
        .text(&["HVC at {vcpu_pc:x} (r0: {r0:x}, imm: {imm:x})"]),
    event("kvm", "kvm_pio").recorded(FOR_KVM).means(accesses::port)
        .text(&["pio_{rw:read|write} at {port:x} size {size:d} count {count:d}"]),
    event("kvm", "kvm_mmio").recorded(FOR_KVM).means(accesses::mmio)
        .text(&["mmio {type:unsatisfied-read|read|write} len {len:d} gpa {gpa:x} val {val:x}"]),
    event("kvm", "kvm_fast_mmio").recorded(FOR_KVM).means(accesses::doorbell)
        .text(&["fast mmio at gpa {gpa:x}"]),
    event("kvm", "kvm_msr").recorded(FOR_KVM).means(accesses::model_specific_register).text(&[
        "msr_{write:read|write} {ecx:x} = {data:x} (#GP){exception:=1}",
        "msr_{write:read|write} {ecx:x} = {data:x}{exception:=0}",
        "write={write:d} ecx={ecx:x}",
    ]),
    event("kvm", "kvm_sys_access").recorded(FOR_KVM).means(accesses::system_register).text(&[
        "PC: {vcpu_pc:x} {name:s} ({Op0:d},{Op1:d},{CRn:d},{CRm:d},{Op2:d}) {is_write:read|write}",
    ]),
    event("kvm", "kvm_page_fault").recorded(FOR_KVM).means(accesses::page_fault).text(&[
        "vcpu {vcpu_id:d} rip {guest_rip:x} address {fault_address:x} error_code {error_code:x}",
        "address {fault_address:x} error_code {error_code:x}",
    ]),
    event("kvm", "kvm_guest_fault").recorded(FOR_KVM).means(accesses::page_fault)
        .text(&["ipa {ipa:x}, hsr {hsr:x}, hxfar {hxfar:x}, pc {vcpu_pc:x}"]),
    // It has no activity. It relates a guest's clock to its host's.
    event("kvm", "kvm_write_tsc_offset").recorded(FOR_KVM)
        .text(&["vcpu={vcpu_id:d} prev={previous_tsc_offset:d} next={next_tsc_offset:d}"]),

    // Virtual interrupts.
    event("kvm", "kvm_apic_accept_irq").recorded(FOR_KVM).means(interrupts::apic_accept)
        .text(APIC_MESSAGE),
    event("kvm", "kvm_apicv_accept_irq").recorded(FOR_KVM).means(interrupts::apic_post)
        .text(APIC_MESSAGE),
    event("kvm", "kvm_inj_virq").recorded(FOR_KVM).means(interrupts::x86_delivery).text(&[
        "{soft:IRQ|Soft/INTn} {vector:x} [reinjected]{reinjected:=1}",
        "{soft:IRQ|Soft/INTn} {vector:x}{reinjected:=0}",
        "irq {irq:d}",
    ]),
    event("kvm", "kvm_nested_vmexit_inject").recorded(FOR_KVM).only_if("exit_code == 1")
        .means(interrupts::nested_delivery).text(&[
        "reason: {exit_code:s} ext_inf1: {exit_info1:x} ext_inf2: {exit_info2:x} \
            ext_int: {exit_int_info:x} ext_int_err: {exit_int_info_err:x}",
        "reason {exit_code:s} info1 {exit_info1:x} info2 {exit_info2:x} \
            int_info {exit_int_info:x} int_info_err {exit_int_info_err:x}",
    ]),
    event("kvm", "vgic_update_irq_pending").recorded(FOR_KVM).means(interrupts::vgic_line)
        .text(&["VCPU: {vcpu_id:d}, IRQ {irq:d}, level: {level:d}"]),

    // Threads. `sched_waking` shows who wakes, and `sched_wakeup` that the wake took effect.
    event("sched", "sched_switch").recorded(ALWAYS).means(scheduler::switch).text(&[
        "prev_comm={prev_comm:s} prev_pid={prev_pid:d} prev_prio={prev_prio:d} \
            prev_state={prev_state:s} ==> \
            next_comm={next_comm:s} next_pid={next_pid:d} next_prio={next_prio:d}",
        "prev_comm={prev_comm:s} prev_pid={prev_pid:d} prev_prio={prev_prio:d} \
            prev_state={prev_state:d} \
            next_comm={next_comm:s} next_pid={next_pid:d} next_prio={next_prio:d}",
        "{prev_comm:s}:{prev_pid:d} [{prev_prio:d}] {plugin_state:s} ==> \
            {next_comm:s}:{next_pid:d} [{next_prio:d}]",
    ]),
    event("sched", "sched_waking").recorded(ALWAYS).means(scheduler::wake).text(WAKE),
    event("sched", "sched_wakeup").recorded(ALWAYS).means(scheduler::wake).text(WAKE),
    event("sched", "sched_wakeup_new").recorded(ALWAYS).means(scheduler::wake).text(WAKE),
    event("sched", "sched_pi_setprio").recorded(ALWAYS).means(scheduler::inherited_priority)
        .text(&["comm={comm:s} pid={pid:d} oldprio={oldprio:d} newprio={newprio:d}"]),
    event("task", "task_newtask").recorded(ALWAYS).means(scheduler::new_task)
        .text(&["pid={pid:d} comm={comm:s} clone_flags={clone_flags:x}"]),
    event("task", "task_rename").recorded(ALWAYS).means(scheduler::rename).text(&[
        "pid={pid:d} oldcomm={oldcomm:s} newcomm={newcomm:s} oom_score_adj={oom_score_adj:d}",
        "oldcomm={oldcomm:s} newcomm={newcomm:s} oom_score_adj={oom_score_adj:d}",
    ]),

    // The host's interrupts.
    event("irq", "irq_handler_entry").recorded(ALWAYS).means(interrupts::handler_entry)
        .text(&["irq={irq:d} name={name:s}"]),
    event("irq", "irq_handler_exit").recorded(ALWAYS).means(interrupts::handler_exit),
    event("irq", "softirq_entry").recorded(ALWAYS).means(interrupts::softirq_entry).text(SOFTIRQ),
    event("irq", "softirq_exit").recorded(ALWAYS).means(interrupts::softirq_exit).text(SOFTIRQ),
    event("irq", "softirq_raise").text(SOFTIRQ),
    event("irq_vectors", "*_entry").recorded(ALWAYS).means(interrupts::vector_entry),
    event("irq_vectors", "*_exit").recorded(ALWAYS).means(interrupts::vector_exit),

    // CPU quotas. The kernel has no events for them, so the recorder sets kprobes of these names.
    event("probe", "cfs_throttle").means(conditions::throttle),
    event("probe", "cfs_throttle_averted").means(conditions::throttle_averted),
    event("probe", "cfs_unthrottle").means(conditions::unthrottle),
    // Other people's kprobes on the same functions, if they store the argument as `cfs_rq`.
    event("probe", "throttle").means(conditions::throttle),
    event("probe", "unthrottle").means(conditions::unthrottle),
    event("probe", "throttle_cfs_rq").means(conditions::throttle),
    event("probe", "unthrottle_cfs_rq").means(conditions::unthrottle),

    // Disks. Under an I/O scheduler, only the insertion shows whose request it is.
    event("block", "block_rq_insert").recorded(ALWAYS).text(BLOCK_REQUEST)
        .means(|layout| conditions::block_request(layout, RequestStep::Queued)),
    event("block", "block_rq_issue").recorded(ALWAYS).text(BLOCK_REQUEST)
        .means(|layout| conditions::block_request(layout, RequestStep::Issued)),
    event("block", "block_rq_complete").recorded(ALWAYS)
        .text(&["{major:d},{minor:d} {rwbs:s} ({cmd:s}) {sector:d} + {nr_sector:d} {:s}[{error:d}]"])
        .means(|layout| conditions::block_request(layout, RequestStep::Completed)),

    // Memory.
    event("kvm", "kvm_async_pf_not_present").recorded(FOR_KVM).text(ASYNC_PAGE_FAULT)
        .means(|layout| conditions::async_page_fault(layout, true)),
    event("kvm", "kvm_async_pf_ready").recorded(FOR_KVM).text(ASYNC_PAGE_FAULT)
        .means(|layout| conditions::async_page_fault(layout, false)),
    event("vmscan", "mm_vmscan_direct_reclaim_begin").recorded(ALWAYS)
        .means(|layout| conditions::reclaim(layout, Detail::DirectReclaim)),
    event("vmscan", "mm_vmscan_direct_reclaim_end").recorded(ALWAYS)
        .means(|layout| conditions::reclaim(layout, Detail::DirectReclaim)),
    event("vmscan", "mm_vmscan_memcg_reclaim_begin").recorded(ALWAYS)
        .means(|layout| conditions::reclaim(layout, Detail::CgroupReclaim)),
    event("vmscan", "mm_vmscan_memcg_reclaim_end").recorded(ALWAYS)
        .means(|layout| conditions::reclaim(layout, Detail::CgroupReclaim)),
    event("vmscan", "mm_vmscan_node_reclaim_begin").recorded(ALWAYS)
        .means(|layout| conditions::reclaim(layout, Detail::NodeReclaim)),
    event("vmscan", "mm_vmscan_node_reclaim_end").recorded(ALWAYS)
        .means(|layout| conditions::reclaim(layout, Detail::NodeReclaim)),
    event("compaction", "mm_compaction_begin").recorded(ALWAYS)
        .means(|layout| conditions::reclaim(layout, Detail::Compaction)),
    event("compaction", "mm_compaction_end").recorded(ALWAYS)
        .means(|layout| conditions::reclaim(layout, Detail::Compaction)),

    // Pauses. The filter takes SIGKILL and SIGCONT too, for people who read the events.
    event("signal", "signal_generate").recorded(ALWAYS)
        .only_if("sig == 9 || (sig >= 18 && sig <= 22)").means(conditions::signal).text(&[
        "sig={sig:d} errno={errno:d} code={code:d} comm={comm:s} pid={pid:d} \
            grp={group:d} res={result:d}",
    ]),
    event("cgroup", "cgroup_freeze").recorded(ALWAYS).text(CGROUP)
        .means(|layout| conditions::freezer(layout, true)),
    event("cgroup", "cgroup_unfreeze").recorded(ALWAYS).text(CGROUP)
        .means(|layout| conditions::freezer(layout, false)),

    // Sleep states and timers. On a host, a guest's timer would cost two more events an exit.
    event("power", "cpu_idle").recorded(ALWAYS).means(conditions::idle_state),
    event("timer", "hrtimer_start").recorded(FOR_LINUX).means(timers::start).text(&[
        "hrtimer={hrtimer:x} function={function:s} expires={expires:d} softexpires={softexpires:d}",
    ]),
    event("timer", "hrtimer_expire_entry").recorded(FOR_LINUX).means(timers::expiry).text(&[
        "hrtimer={hrtimer:x} function={function:s} now={now:d}",
        "hrtimer={hrtimer:x} now={now:d}",
    ]),

    // What tracers and triggers write. These have no switch.
    event("ftrace", "timerlat").means(timers::timerlat).text(&[
        "#{seqnum:d}{ }context{ }{context:irq|thread|user-ret} timer_latency{ }{timer_latency:d} ns",
    ]),
    event("ftrace", "kernel_stack").means(stacks::kernel_stack),
    event("ftrace", "print").means(markers::marker)
        .text(&["tracing_mark_write: {buf:s}", "{buf:s}"]),
    event("ftrace", "tracing_mark_write").means(markers::marker).text(&["{buf:s}"]),
];
