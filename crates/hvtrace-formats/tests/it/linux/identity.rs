use hvtrace_model::{Activity, Description, TaskInfo, TaskKey, Topic};

use super::{Reading, VCPU, switch, vmx_exit};

fn descriptions(reading: &Reading, tid: u32) -> Vec<TaskInfo> {
    let mut all = reading.source.tasks.clone();
    all.extend(reading.pick(|activity| match activity {
        Activity::Describe(description) => match &**description {
            Description::Task(task) => Some(task.clone()),
            _ => None,
        },
        _ => None,
    }));
    all.retain(|task| task.key == TaskKey::thread(tid));
    all
}

#[test]
fn a_vcpu_has_its_vmms_number_and_its_apic_id() {
    let reading = Reading::of(&["CPU 3/KVM-70 | kvm_entry: vcpu 4, rip 0x1000"]);
    let facts = descriptions(&reading, VCPU);
    assert_eq!(facts.iter().rev().find_map(|task| task.vcpu), Some(3));
    assert_eq!(facts.iter().rev().find_map(|task| task.hardware_id), Some(4));
}

#[test]
fn a_name_alone_makes_no_vcpu() {
    let reading = Reading::of(&[&switch(("CPU 0/KVM", 70), "R+", ("CPU 0/KVM", 80))]);
    let facts = descriptions(&reading, 80);
    assert!(!facts.is_empty() && facts.iter().all(|task| task.vcpu.is_none()), "{facts:?}");
}

#[test]
fn workers_are_known_by_their_names() {
    let reading = Reading::of(&[
        "CPU 0/KVM-70 (60) | kvm_entry: vcpu 0, rip 0x1000",
        "IO io1-71 (60) | sys_exit: NR 1 = 0",
        "vhost-60-90 (90) | sys_exit: NR 1 = 0",
        "root_q0-73 (60) | sys_exit: NR 1 = 0",
        "vnc_worker-72 (60) | sys_exit: NR 1 = 0",
        "IO io1-101 (100) | sys_exit: NR 1 = 0",
    ]);
    let vm_of = |tid| descriptions(&reading, tid).iter().find_map(|task| task.works_for);
    assert_eq!([71, 90, 73, 72, 101].map(vm_of), [Some(60), Some(60), Some(60), None, None]);
}

#[test]
fn a_topic_is_recorded_only_with_all_its_events() {
    let exit = vmx_exit("HLT", 0);
    assert!(!Reading::of(&[&exit]).source.recorded.contains(&Topic::Exits));
    let both = Reading::of(&["kvm_entry: vcpu 0, rip 0x1000", &exit]);
    assert_eq!(Vec::from_iter(both.source.recorded), [Topic::Exits]);
}

#[test]
fn a_silent_cpu_on_which_a_thread_keeps_waking_was_not_recorded() {
    let lacks_cpus = |cpu: u32, wakes: usize| {
        let switch = switch(("a", 70), "S", ("b", 80));
        let wake = format!("sched_waking: comm=c pid=90 prio=120 target_cpu={cpu:03}");
        let mut lines = vec![wake.as_str(); wakes];
        lines.push(&switch);
        Reading::of(&lines).source.lacks_cpus
    };
    assert!(lacks_cpus(5, 3));
    assert!(!lacks_cpus(5, 2));
    assert!(!lacks_cpus(0, 3));
}
