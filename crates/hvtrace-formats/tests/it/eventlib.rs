//! What NVIDIA's events mean. The text's syntax is tried through the command line.

use hvtrace_engine::InTimeOrder;
use hvtrace_formats::{Input, OpenOptions, open_input};
use hvtrace_model::{Activity, CodeClass, TaskKey, VirqTarget};

const TEXT: &str = "\
[10] Event vcpu_exit: pcpuid=1 seqid=0 vcpuid=3 from=4 to=65534 ref_cnt=0
[20] Event trap_begin: pcpuid=1 seqid=1 vcpuid=3 ec=1
[30] Event virq_begin: pcpuid=1 seqid=2 irqid=27 vmid=4
[40] Event virq_end: pcpuid=1 seqid=3 irqid=27 vmid=4 delivered=1
[50] Event virq_begin: pcpuid=1 seqid=4 irqid=40 vmid=4
[60] Event virq_end: pcpuid=1 seqid=5 irqid=40 vmid=4 delivered=0
[70] Event virq_begin: pcpuid=1 seqid=6 irqid=41 vmid=5
[80] Event virq_end: pcpuid=1 seqid=7 irqid=41 vmid=5 delivered=1
";

#[test]
fn a_delivered_interrupt_is_for_the_vcpu_on_its_cpu_and_traps_have_classes() {
    let trace = open_input(&Input::from_bytes("test", TEXT), &OpenOptions::default()).unwrap();
    let mut injections = Vec::new();
    let mut classes = Vec::new();
    trace.activities(|_, _, activity| match *activity {
        Activity::VirqInjected { irq, target } => injections.push((irq.value, target)),
        Activity::ExitReason(reason) => classes.push(trace.sources()[0].classes[&reason]),
        _ => {}
    });
    assert_eq!(injections, [(27, VirqTarget::Task(TaskKey::new(4, 3)))]);
    assert_eq!(classes, [CodeClass::Halt]);
}
