//! Adds to a source what follows from the rest of it, whichever container or release made it.

use std::collections::{BTreeMap, BTreeSet};

use hvtrace_model::{Source, TaskInfo, TaskKind, Topic};

use super::codes::code_sets;
use super::declarations::{topics, topics_of};
use super::vmm::{is_worker_name, owner_in_name, vcpu_in_name};

/// Doing it again changes nothing.
pub(super) fn complete(source: &mut Source) {
    let stored_sets = source.code_sets.len();
    source.code_sets.extend(code_sets().into_iter().skip(stored_sets));
    source.topics.extend(topics());
    // A `trace.dat` may hold the formats of events that were off, so its reader decides.
    if source.recorded.is_empty() && !source.properties.contains_key("file_version") {
        source.recorded = recorded_by_schema(source);
    }
    source.tasks.iter_mut().for_each(prefer_index_in_name);
    find_workers(source);
}

/// A recorder stores the formats of the events that it enabled, and a text has those that it saw.
fn recorded_by_schema(source: &Source) -> BTreeSet<Topic> {
    topics_of(&source.schema.iter().map(|event| event.name.as_str()).collect())
}

/// KVM's number for a vCPU is its APIC id. Operators count as the VMM does, in the thread's name.
fn prefer_index_in_name(task: &mut TaskInfo) {
    let index = task.name.as_deref().and_then(vcpu_in_name);
    if task.kind == Some(TaskKind::Vcpu) && index.is_some() && task.vcpu != index {
        task.hardware_id = task.hardware_id.or(task.vcpu);
        task.vcpu = index;
    }
}

fn find_workers(source: &mut Source) {
    let vcpus = source.tasks.iter().filter(|task| task.kind == Some(TaskKind::Vcpu));
    let vms: BTreeSet<u32> = vcpus.filter_map(|vcpu| vcpu.group).collect();
    let main_threads = source.tasks.iter().filter(|task| vms.contains(&task.key.id()));
    let main_names: BTreeMap<u32, Option<String>> =
        main_threads.map(|main| (main.key.id(), main.name.clone())).collect();

    for task in source.tasks.iter_mut().filter(|task| task.kind != Some(TaskKind::Vcpu)) {
        let Some(name) = task.name.as_deref() else { continue };
        let own_vm = task.group.filter(|group| vms.contains(group));
        // Unless it is told to name them, QEMU's threads all have the name of its main thread.
        let is_like_main = own_vm.is_some_and(|vm| main_names.get(&vm) == Some(&task.name));
        let served_vm = match owner_in_name(name) {
            Some(owner) => Some(own_vm.unwrap_or(owner)),
            None => own_vm.filter(|_| is_like_main || is_worker_name(name)),
        };
        task.works_for = task.works_for.or(served_vm);
    }
}
