//! Every event of Xen: its id, its name, and its fields in the notation of [`super::layout`].

pub type Table = &'static [(u32, &'static str, &'static str)];

/// Events with one layout.
#[rustfmt::skip]
pub const PLAIN: Table = &[
    (0x1f001, "lost_records", "count:u32 domain:u16 vcpu:u16 first_lost:u64"),

    (0x21002, "sched_continue_running", "vcpu:u16 domain:u16"),

    (0x22001, "csched_tasklet", ""),
    (0x22002, "csched_account_start", "domain:u32 vcpu:u32 active:u32"),
    (0x22003, "csched_account_stop", "domain:u32 vcpu:u32 active:u32"),
    (0x22004, "csched_stolen_unit", "from_cpu:u32 domain:u32 vcpu:u32"),
    (0x22005, "csched_picked_cpu", "domain:u32 vcpu:u32 new_cpu:u32"),
    (0x22006, "csched_tickle", "target_cpu:u32"),
    (0x22007, "csched_boost_start", "domain:u32 vcpu:u32"),
    (0x22008, "csched_boost_end", "domain:u32 vcpu:u32"),
    (0x22009, "csched_schedule", "processor:u16 tasklet:b8 idle:b8"),
    (0x2200a, "csched_ratelimit", "vcpu:u16 domain:u16 runtime_ns:u32"),
    (0x2200b, "csched_steal_check", "peer_cpu:u32 checked:b32"),

    (0x22201, "csched2_tick", "words:words"),
    (0x22202, "csched2_runq_pos", "vcpu:u16 domain:u16 position:u32"),
    (0x22203, "csched2_credit_burn", "vcpu:u16 domain:u16 credit:i32 budget:i32 delta:i32"),
    (0x22204, "csched2_credit_add", "words:words"),
    (0x22205, "csched2_tickle_check", "vcpu:u16 domain:u16 credit:i32 score:i32"),
    (0x22206, "csched2_tickle", "target_cpu:u16"),
    (0x22207, "csched2_credit_reset", "vcpu:u16 domain:u16 credit_start:i32 credit_end:i32"),
    (0x22208, "csched2_tasklet", ""),
    (0x22209, "csched2_update_load", ""),
    (0x2220a, "csched2_runq_assign", "vcpu:u16 domain:u16 runq:u16"),
    (0x2220b, "csched2_update_unit_load", "avgload:u64 vcpu:u16 domain:u16 shift:u32"),
    (0x2220c, "csched2_update_runq_load", "avgload:u64 b_avgload:u64 load:u16 runq:u8 shift:u8"),
    (0x2220d, "csched2_tickle_new", "vcpu:u16 domain:u16 processor:u32 credit:i32"),
    (0x2220e, "csched2_runq_max_weight", "runq:u16 max_weight:u16"),
    (0x2220f, "csched2_migrate", "vcpu:u16 domain:u16 runq:u16 new_runq:u16"),
    (0x22210, "csched2_load_check", "runq:u16 other_runq:u16 load_delta:u32"),
    (0x22211, "csched2_load_balance", "b_avgload:u64 other_b_avgload:u64 runq:u16 other_runq:u16"),
    (0x22213, "csched2_picked_cpu", "b_avgload:u64 vcpu:u16 domain:u16 runq:i16 new_cpu:u16"),
    (0x22214, "csched2_runq_candidate", "vcpu:u16 domain:u16 tickled_cpu:i32 credit:i32"),
    (0x22215, "csched2_schedule", "processor:u16 runq:u16 tasklet:b8 idle:b8 smt_idle:b8 tickled:b8"),
    (0x22216, "csched2_ratelimit", "vcpu:u16 domain:u16 runtime_ns:u32"),
    (0x22217, "csched2_runq_cand_check", "vcpu:u16 domain:u16"),

    (0x22801, "rtds_tickle", "target_cpu:u16"),
    (0x22802, "rtds_runq_pick", "vcpu:u16 domain:u16 deadline_ns:u64 budget_ns:i64"),
    (0x22803, "rtds_budget_burn", "vcpu:u16 domain:u16 budget_ns:i64 delta_ns:i32 priority:u32 extratime:b8"),
    (0x22804, "rtds_budget_replenish", "vcpu:u16 domain:u16 priority:u32 deadline_ns:u64 budget_ns:i64"),
    (0x22805, "rtds_tasklet", ""),
    (0x22806, "rtds_schedule", "processor:u16 tasklet:b8 tickled:b8/0/4 idle:b8/4/4"),

    (0x22a01, "null_picked_cpu", "vcpu:u16 domain:u16 new_cpu:u32"),
    (0x22a02, "null_unit_assign", "vcpu:u16 domain:u16 processor:u32"),
    (0x22a03, "null_unit_deassign", "vcpu:u16 domain:u16 processor:u32"),
    (0x22a04, "null_migrate", "vcpu:u16 domain:u16 processor:u16 new_cpu:u16"),
    (0x22a05, "null_schedule", "tasklet:b16 processor:u16 vcpu:i16 domain:i16"),
    (0x22a06, "null_tasklet", ""),

    (0x28001, "sched_dom_add", "domain:u32 vcpu:u32"),
    (0x28002, "sched_dom_rem", "domain:u32 vcpu:u32"),
    (0x28003, "sched_sleep", "domain:u32 vcpu:u32"),
    (0x28004, "sched_wake", "domain:u32 vcpu:u32"),
    (0x28005, "sched_yield", "domain:u32 vcpu:u32"),
    (0x28006, "sched_block", "domain:u32 vcpu:u32"),
    (0x28007, "sched_shutdown", "domain:u32 vcpu:u32 reason:shutdown"),
    (0x28008, "sched_ctl", "words:words"),
    (0x28009, "sched_adjdom", "domain:u32"),
    (0x2800a, "sched_switch", "prev_domain:u32 prev_vcpu:u32 next_domain:u32 next_vcpu:u32"),
    (0x2800b, "sched_s_timer_fn", ""),
    (0x2800c, "sched_t_timer_fn", ""),
    (0x2800d, "sched_dom_timer_fn", ""),
    (0x2800e, "sched_switch_infprev", "domain:u32 vcpu:u32 ran_ns:u32"),
    (0x2800f, "sched_switch_infnext", "domain:u32 vcpu:u32 waited_ns:u32 slice_ns:i32"),
    (0x28010, "sched_shutdown_code", "domain:u32 vcpu:u32 reason:shutdown"),
    (0x28011, "sched_switch_infcont", "domain:u32 vcpu:u32 ran_ns:u32 slice_ns:i32"),

    (0x41001, "dom0_dom_add", "domain:u32"),
    (0x41002, "dom0_dom_rem", "domain:u32"),

    (0x81001, "hvm_vmentry", ""),
    (0x82003, "hvm_inj_exc", "vector:exception error_code:x32"),
    (0x82004, "hvm_inj_virq", "vector:u32 fake:b32"),
    (0x82005, "hvm_reinj_virq", "vector:u32"),
    (0x82006, "hvm_io_read", "port:x32 size:u32"),
    (0x82007, "hvm_io_write", "port:x32 size:u32"),
    (0x8200a, "hvm_dr_read", ""),
    (0x8200b, "hvm_dr_write", ""),
    (0x8200c, "hvm_msr_read", "msr:x32 value:x64"),
    (0x8200d, "hvm_msr_write", "msr:x32 value:x64"),
    (0x8200e, "hvm_cpuid", "leaf:x32 subleaf:x32 eax:x32 ebx:x32 ecx:x32 edx:x32"),
    (0x8200f, "hvm_intr", "vector:u32"),
    (0x82010, "hvm_nmi", ""),
    (0x82011, "hvm_smi", ""),
    (0x82012, "hvm_vmmcall", "op:hypercall"),
    (0x82013, "hvm_hlt", "pending:b32"),
    (0x82015, "hvm_mce", ""),
    (0x82018, "hvm_clts", ""),
    (0x8201a, "hvm_rdtsc", "value:u64"),
    (0x82020, "hvm_intr_window", "vector:u32 source:interrupt_source injecting:i32"),
    (0x82021, "hvm_npf", "gpa:x64 mfn:x64 qualification:x32 p2m_type:u32"),
    (0x82022, "hvm_realmode_emulate", ""),
    (0x82023, "hvm_trap", "vector:exception"),
    (0x82024, "hvm_trap_debug", "qualification:x32"),
    (0x82025, "hvm_vlapic", ""),
    (0x82126, "hvm_xcr_read", "xcr:u32 value:x64"),
    (0x82127, "hvm_xcr_write", "xcr:u32 value:x64"),

    (0x84001, "hvm_emul_hpet_start_timer", "timer:u32 irq:u32 delta_ns:u64 period_ns:u64"),
    (0x84002, "hvm_emul_pit_start_timer", "delta_ns:u32 period_ns:u32"),
    (0x84003, "hvm_emul_rtc_start_timer", "delta_ns:u32 period_ns:u32"),
    (0x84004, "hvm_emul_lapic_start_timer", "delta_ns:u64 period_ns:u64 vector:u32"),
    (0x84005, "hvm_emul_hpet_stop_timer", "timer:u32"),
    (0x84006, "hvm_emul_pit_stop_timer", ""),
    (0x84007, "hvm_emul_rtc_stop_timer", ""),
    (0x84008, "hvm_emul_lapic_stop_timer", ""),
    (0x84009, "hvm_emul_pit_timer_cb", ""),
    (0x8400a, "hvm_emul_lapic_timer_cb", ""),
    (0x8400b, "hvm_emul_pic_int_output", "output:b32 master:b32 irq:i32"),
    (0x8400c, "hvm_emul_pic_kick", "irq:i32"),
    (0x8400d, "hvm_emul_pic_intack", "master:b32 irq:u32"),
    (0x8400e, "hvm_emul_pic_posedge", "irq:u32"),
    (0x8400f, "hvm_emul_pic_negedge", "irq:u32"),
    (0x84010, "hvm_emul_pic_pend_irq_call", "accept:b32 output:b32"),
    (0x84011, "hvm_emul_lapic_pic_intr", "target:b32 accept:b32"),

    (0x10f001, "mem_page_grant_map", "domain:u32"),
    (0x10f002, "mem_page_grant_unmap", "domain:u32"),
    (0x10f003, "mem_page_grant_transfer", "domain:u32"),
    (0x10f004, "mem_set_p2m_entry", "gfn:x64 mfn:x64 p2m_type:u32 domain:u16 order:u16"),
    (0x10f005, "mem_decrease_reservation", "gfn:x64 domain:u16 order:order"),
    (0x10f010, "mem_pod_populate", "gfn:x64 mfn:x64 domain:u16 order:order"),
    (0x10f011, "mem_pod_zero_reclaim", "gfn:x64 mfn:x64 domain:u16 order:order"),
    (0x10f012, "mem_pod_superpage_splinter", "gfn:x64 domain:u16 order:new_order"),

    (0x201008, "pv_math_state_restore", ""),
    (0x20100c, "pv_ptwr_emulation_pae", "pte:x64 address:x32 rip:x32"),
    (0x20100d, "pv_hypercall", "op:hypercall/0/20 present:x32/20/12 _:u32 args:words"),
    (0x20200e, "pv_hypercall_subcall", "op:hypercall/0/20 present:x32/20/12 _:u32 args:words"),

    (0x801001, "pm_freq_change", "old_mhz:u32 new_mhz:u32"),
    (0x801002, "pm_idle_entry", "cstate:u32 tick:u32 expected_us:u32 predicted_us:u32"),
    (0x801003, "pm_idle_exit", "cstate:u32 tick:u32 vectors:words"),
    (0x802001, "hw_irq_move_cleanup_delay", "irq:i32 vector:u32 processor:u32"),
    (0x802002, "hw_irq_move_cleanup", "irq:i32 vector:u32 processor:u32"),
    (0x802003, "hw_irq_bind_vector", "irq:u16 vector:u16 cpu_mask:words"),
    (0x802004, "hw_irq_clear_vector", "irq:u16 vector:u16 cpu_mask:words"),
    (0x802005, "hw_irq_move_finish", "irq:i32 vector:u32 processor:u32"),
    (0x802006, "hw_irq_assign_vector", "irq:u16 vector:u16 cpu_mask:words"),
    (0x802007, "hw_irq_unmapped_vector", "vector:u32"),
    (0x802008, "hw_irq_handled", "irq:i32 start_tsc:u32 end_tsc:u32"),
];

/// Events with a second id, in which each `address` has 64 bits.
#[rustfmt::skip]
pub const TWO_WIDTHS: Table = &[
    (0x81002, "hvm_vmexit", "reason:exit rip:address"),
    (0x81003, "hvm_vmexit", "reason:svm_exit rip:address"),
    (0x82001, "hvm_pf_xen", "error_code:x32 address:address"),
    (0x82002, "hvm_pf_inject", "error_code:x32 address:address"),
    (0x82008, "hvm_cr_read", "cr:u32 value:address"),
    (0x82009, "hvm_cr_write", "cr:u32 value:address"),
    (0x82014, "hvm_invlpg", "invlpga:b32 address:address"),
    (0x82016, "hvm_ioport_read", "port:address data:address"),
    (0x82017, "hvm_iomem_read", "address:address data:address"),
    (0x82019, "hvm_lmsw", "value:address"),
    (0x82216, "hvm_ioport_write", "port:address data:address"),
    (0x82217, "hvm_iomem_write", "address:address data:address"),

    (0x201001, "pv_hypercall", "rip:address op:hypercall"),
    (0x201003, "pv_trap", "rip:address vector:exception/0/15 has_error_code:b32/15/1 error_code:x32/16/16"),
    (0x201004, "pv_page_fault", "rip:address address:address error_code:x32"),
    (0x201005, "pv_forced_invalid_op", "rip:address"),
    (0x201006, "pv_emulate_privop", "rip:address"),
    (0x201007, "pv_emulate_4gb", "rip:address"),
    (0x201009, "pv_paging_fixup", "rip:address address:address"),
    (0x20100a, "pv_gdt_ldt_mapping_fault", "rip:address offset:address"),
    (0x20100b, "pv_ptwr_emulation", "pte:address address:address rip:address"),
];

/// Events with an id for each depth of the guest's page tables, which sizes `entry` and `address`.
#[rustfmt::skip]
pub const SHADOW: Table = &[
    (0x40f001, "shadow_not_shadow", "gl1e:entry address:address flags:x32"),
    (0x40f002, "shadow_fast_propagate", "address:address"),
    (0x40f003, "shadow_fast_mmio", "address:address"),
    (0x40f004, "shadow_false_fast_path", "address:address"),
    (0x40f005, "shadow_mmio", "address:address"),
    (0x40f006, "shadow_fixup", "gl1e:entry address:address flags:x32"),
    (0x40f007, "shadow_domf_dying", "address:address"),
    (0x40f008, "shadow_emulate", "gl1e:entry value:entry address:address flags:x32/0/29 emulations:u32/29/3"),
    (0x40f009, "shadow_emulate_unshadow_user", "gfn:entry address:address"),
    (0x40f00a, "shadow_emulate_unshadow_evtinj", "gfn:entry address:address"),
    (0x40f00b, "shadow_emulate_unshadow_unhandled", "gfn:entry address:address"),
    (0x40f00c, "shadow_wrmap_bf", "gfn:x64"),
    (0x40f00d, "shadow_prealloc_unpin", "gfn:x64"),
    (0x40f00e, "shadow_resync_full", "gfn:x64"),
    (0x40f00f, "shadow_resync_only", "gfn:x64"),
];

/// Layouts of earlier releases, told from today's by their size in bytes.
#[rustfmt::skip]
pub const EARLIER: &[(u32, u32, &str)] = &[
    (0x22203, 12, "vcpu:u16 domain:u16 credit:i32 delta:i32"),
    (0x22804, 20, "vcpu:u16 domain:u16 deadline_ns:u64 budget_ns:i64"),
    (0x2800e, 8, "domain:u32 ran_ns:u32"),
    (0x2800f, 12, "domain:u32 waited_ns:u32 slice_ns:i32"),
    (0x8200e, 20, "leaf:x32 eax:x32 ebx:x32 ecx:x32 edx:x32"),
];

/// What follows the vCPU in an HVM record of Xen 3.1, where that is not today's layout.
#[rustfmt::skip]
pub const XEN_3_1: &[(u32, &str)] = &[
    (0x81002, "rip:x32 reason:exit"),
    (0x82001, "address:x32 error_code:x32"),
    (0x82002, "address:x32 error_code:x32"),
    (0x8200c, "msr:x32 value:x32"),
    (0x8200d, "msr:x32 value:x32"),
    (0x8200e, "leaf:x32 ebx:x32 edx:x32"),
];

/// Hypercalls, from 0. A dash is a number with no meaning.
pub const HYPERCALLS: &str = "set_trap_table mmu_update set_gdt stack_switch set_callbacks
    fpu_taskswitch sched_op_compat platform_op set_debugreg get_debugreg update_descriptor -
    memory_op multicall update_va_mapping set_timer_op event_channel_op_compat xen_version
    console_io physdev_op_compat grant_table_op vm_assist update_va_mapping_otherdomain iret vcpu_op
    set_segment_base mmuext_op xsm_op nmi_op sched_op callback_op xenoprof_op event_channel_op
    physdev_op hvm_op sysctl domctl kexec_op tmem_op argo_op xenpmu_op dm_op hypfs_op - - - - -
    mca arch_1 arch_2 arch_3 arch_4 arch_5 arch_6 arch_7";

/// The other ways in which a PV guest enters Xen, by the low byte of their ids, from 3.
pub const PV_EVENTS: &str = "trap page_fault forced_invalid_op emulate_privop emulate_4gb
    math_state_restore paging_fixup gdt_ldt_mapping_fault ptwr_emulation ptwr_emulation_pae";

pub const SHUTDOWN_REASONS: &str = "poweroff reboot suspend crash watchdog soft_reset";
pub const INTERRUPT_SOURCES: &str = "none pic lapic nmi mce vector";
