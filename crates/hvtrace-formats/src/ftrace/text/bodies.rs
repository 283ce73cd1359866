//! The ways in which the kernel and trace-cmd's plugins write the events that have a meaning.
//! Each is turned back into the kernel's own fields.

use foldhash::HashMap;

use super::pattern::{Data, Pattern, take_rest};

/// Tried in order for each event. A body that fits none is read as `name=value` pairs, which is
/// what `trace-cmd report -R` writes.
#[rustfmt::skip]
const PATTERNS: &[(&str, &str)] = &[
    ("kvm_entry", "vcpu {vcpu_id:d}, rip {rip:x}"),
    ("kvm_entry", "vcpu {vcpu_id:d} rip {rip:x}"),
    ("kvm_entry", "vcpu {vcpu_id:d}"),
    ("kvm_entry", "PC: {vcpu_pc:x}"),
    ("kvm_exit", "vcpu {vcpu_id:d} reason {exit_reason:s} rip {guest_rip:x}"),
    ("kvm_exit", "reason {exit_reason:s} rip {guest_rip:x} info {info1:x} {info2:x}"),
    ("kvm_exit", "reason {exit_reason:s} rip {guest_rip:x}"),
    ("kvm_exit", "HSR_EC: {esr_ec:x} ({class:s}), PC: {vcpu_pc:x}"),
    ("kvm_exit", "{ret:s}: HSR_EC: {esr_ec:x} ({class:s}), PC: {vcpu_pc:x}"),
    ("kvm_userspace_exit", "reason restart (4){reason:=10}{errno:=-4}"),
    ("kvm_userspace_exit", "reason error ({error:d})"),
    ("kvm_userspace_exit", "reason {:s} ({reason:d}){errno:=0}"),
    ("kvm_vcpu_wakeup", "{waited:poll|wait} time {ns:d} ns, polling {valid:invalid|valid}"),
    ("kvm_vcpu_wakeup", "{waited:poll|wait} time {ns:d} ns"),
    ("kvm_halt_poll_ns", "vcpu {vcpu_id:d}: halt_poll_ns {new:d} ({grow:shrink|grow} {old:d})"),
    ("kvm_fpu", "load={load:d}"),
    ("kvm_fpu", "{load:unload|load}"),
    ("kvm_pio", "pio_{rw:read|write} at {port:x} size {size:d} count {count:d}"),
    ("kvm_mmio", "mmio {type:unsatisfied-read|read|write} len {len:d} gpa {gpa:x} val {val:x}"),
    ("kvm_fast_mmio", "fast mmio at gpa {gpa:x}"),
    ("kvm_msr", "msr_{write:read|write} {ecx:x} = {data:x} (#GP){exception:=1}"),
    ("kvm_msr", "msr_{write:read|write} {ecx:x} = {data:x}{exception:=0}"),
    ("kvm_msr", "write={write:d} ecx={ecx:x}"),
    ("kvm_page_fault", "vcpu {vcpu_id:d} rip {guest_rip:x} address {fault_address:x} error_code {error_code:x}"),
    ("kvm_page_fault", "address {fault_address:x} error_code {error_code:x}"),
    ("kvm_guest_fault", "ipa {ipa:x}, hsr {hsr:x}, hxfar {hxfar:x}, pc {vcpu_pc:x}"),
    ("kvm_sys_access", "PC: {vcpu_pc:x} {name:s} ({Op0:d},{Op1:d},{CRn:d},{CRm:d},{Op2:d}) {is_write:read|write}"),
    ("kvm_hypercall", "nr {nr:x}"),
    ("kvm_hvc_arm64", "HVC at {vcpu_pc:x} (r0: {r0:x}, imm: {imm:x})"),
    ("kvm_apic_accept_irq", "apicid {apicid:x} vec {vec:d}"),
    ("kvm_apic_accept_irq", "apicid={apicid:x}"),
    ("kvm_inj_virq", "{soft:IRQ|Soft/INTn} {vector:x} [reinjected]{reinjected:=1}"),
    ("kvm_inj_virq", "{soft:IRQ|Soft/INTn} {vector:x}{reinjected:=0}"),
    ("kvm_inj_virq", "irq {irq:d}"),
    ("vgic_update_irq_pending", "VCPU: {vcpu_id:d}, IRQ {irq:d}, level: {level:d}"),
    ("sched_switch", "prev_comm={prev_comm:s} prev_pid={prev_pid:d} prev_prio={prev_prio:d} \
        prev_state={prev_state:s} ==> next_comm={next_comm:s} next_pid={next_pid:d} next_prio={next_prio:d}"),
    ("sched_switch", "prev_comm={prev_comm:s} prev_pid={prev_pid:d} prev_prio={prev_prio:d} \
        prev_state={prev_state:d} next_comm={next_comm:s} next_pid={next_pid:d} next_prio={next_prio:d}"),
    ("sched_switch", "{prev_comm:s}:{prev_pid:d} [{prev_prio:d}] {plugin_state:s} ==> \
        {next_comm:s}:{next_pid:d} [{next_prio:d}]"),
    ("sched_waking sched_wakeup sched_wakeup_new", "comm={comm:s} pid={pid:d} prio={prio:d}"),
    ("sched_waking sched_wakeup sched_wakeup_new", "{comm:s}:{pid:d} [{prio:d}] CPU:{target_cpu:d}"),
    ("sched_waking sched_wakeup sched_wakeup_new", "{comm:s}:{pid:d} [{prio:d}]"),
    ("task_newtask", "pid={pid:d} comm={comm:s} clone_flags={clone_flags:x}"),
    ("task_rename", "pid={pid:d} oldcomm={oldcomm:s} newcomm={newcomm:s} oom_score_adj={oom_score_adj:d}"),
    ("irq_handler_entry", "irq={irq:d} name={name:s}"),
    ("softirq_entry softirq_exit softirq_raise", "vec={vec:d} [action={:s}]"),
    ("print", "tracing_mark_write: {buf:s}"),
    ("print tracing_mark_write", "{buf:s}"),
];

/// What trace-cmd puts before a body when a plugin or its parser gives up: how each starts and ends.
const COMPLAINTS: [(&[u8], u8); 3] =
    [(b"[FAILED TO PARSE", b']'), (b"<CANT FIND FIELD ", b'>'), (b"CAN'T FIND FIELD \"", b'"')];

pub(super) struct Bodies(HashMap<&'static [u8], Vec<Pattern>>);

impl Bodies {
    pub fn new() -> Self {
        let mut patterns: HashMap<_, Vec<_>> = HashMap::default();
        for &(events, pattern) in PATTERNS {
            for event in events.split(' ') {
                patterns.entry(event.as_bytes()).or_default().push(Pattern::new(pattern));
            }
        }
        Self(patterns)
    }

    /// Appends the fields of `body`. What no field takes is kept as text.
    pub fn parse<'a>(&self, event: &[u8], mut body: &'a [u8], data: &mut Data<'a>) {
        while let Some(rest) = COMPLAINTS.iter().find_map(|&(start, end)| {
            let inside = body.strip_prefix(start)?;
            Some(inside[memchr::memchr(end, inside)? + 1..].trim_ascii_start())
        }) {
            body = rest;
        }
        let mut patterns = self.0.get(event).into_iter().flatten();
        take_rest(patterns.find_map(|pattern| pattern.take(body, data)).unwrap_or(body), data);
    }
}
