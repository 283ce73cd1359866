use hvtrace_model::{Activity, CodeClass, VirqTarget};

use super::Reading;

const ACCEPT: &str = "kvm_apic_accept_irq: apicid 1c vec 34 (Fixed|edge)";

fn targets(lines: &[&str]) -> Vec<VirqTarget> {
    Reading::of(lines).pick(|activity| match *activity {
        Activity::VirqInjected { target, .. } => Some(target),
        _ => None,
    })
}

#[test]
fn a_handler_injects_for_any_vm_and_a_thread_for_its_own() {
    let lines = [
        "irq_handler_entry: irq=90 name=vfio-msix[0](0000:3b:00.0)",
        ACCEPT,
        "irq_handler_exit: irq=90 ret=handled",
        ACCEPT,
    ];
    assert_eq!(targets(&lines), [VirqTarget::InAnyVm(0x1c), VirqTarget::InOwnVm(0x1c)]);
}

#[test]
fn a_thread_has_no_part_in_a_wake_up_by_a_handler() {
    let wake = "sched_waking: comm=app pid=90 prio=120 target_cpu=000";
    let reading =
        Reading::of(&["local_timer_entry: vector=236", wake, "local_timer_exit: vector=236", wake]);
    let by_interrupt = reading.pick(|activity| match activity {
        Activity::WakeByInterrupt(_) => Some(true),
        Activity::Wake(_) => Some(false),
        _ => None,
    });
    assert_eq!(by_interrupt, [true, false]);
}

#[test]
fn an_nmi_or_init_is_not_waited_for() {
    assert_eq!(targets(&["kvm_apic_accept_irq: apicid 1 vec 0 (NMI|edge)"]), []);
}

#[test]
fn a_shared_arm_interrupt_names_no_vcpu() {
    let lines = [
        "vgic_update_irq_pending: VCPU: 1, IRQ 27, level: 1",
        "vgic_update_irq_pending: VCPU: 1, IRQ 27, level: 0",
        "vgic_update_irq_pending: VCPU: 0, IRQ 79, level: 1",
    ];
    assert_eq!(targets(&lines), [VirqTarget::InOwnVm(1), VirqTarget::AnyInOwnVm]);
}

#[test]
fn each_way_of_delivery_is_read() {
    let reading = Reading::of(&[
        "kvm_apicv_accept_irq: apicid 0 vec 33 (Fixed|edge)",
        "kvm_inj_virq: IRQ 0x22",
        "kvm_inj_virq: IRQ 0x22 [reinjected]",
        "kvm_inj_virq: Soft/INTn 0x80",
        "kvm_inj_virq: irq 35",
        "kvm_nested_vmexit_inject: reason: EXTERNAL_INTERRUPT ext_inf1: 0x0000000000000000 \
         ext_inf2: 0x0000000000000000 ext_int: 0x80000024 ext_int_err: 0x00000000",
    ]);
    let deliveries = reading.pick(|activity| match *activity {
        Activity::VirqPosted { irq, .. } => Some(("posted", irq.value)),
        Activity::VirqTaken(irq) => Some(("taken", irq.value)),
        _ => None,
    });
    assert_eq!(deliveries, [("posted", 33), ("taken", 34), ("taken", 35), ("taken", 36)]);
}

#[test]
fn only_a_softirq_can_be_preempted() {
    let reading =
        Reading::of(&["softirq_entry: vec=1 [action=TIMER]", "local_timer_entry: vector=236"]);
    let classes = reading.pick(|activity| match *activity {
        Activity::IrqBegin(irq) => Some(reading.class(irq)),
        _ => None,
    });
    assert_eq!(classes, [Some(CodeClass::SoftInterrupt), None]);
}
