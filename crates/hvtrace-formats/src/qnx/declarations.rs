//! What is true of every QNX source, and so is in no file.

use hvtrace_model::{Code, CodeClass, Remedy, Source};

use super::source::{OUT_OF_BUDGET, Target, set};
use crate::addresses::address_names;
use crate::exit_classes::{self, in_set};

/// The thread states of each class. Their numbers differ between releases.
const STATE_CLASSES: [(CodeClass, &[&str]); 3] = [
    (CodeClass::LockWait, &["MUTEX", "MUON_MUTEX", "RWLOCK_READ", "RWLOCK_WRITE"]),
    (CodeClass::MemoryFault, &["WAITPAGE", "STACK"]),
    (CodeClass::Paused, &["STOPPED"]),
];

const REMEDIES: [(Remedy, &str); 2] = [
    (Remedy::CpuQuota, "Look at the partition's budget with `aps show`; `aps modify` raises it."),
    (Remedy::Recording, "tracelogger -w -s 10 -f trace.kev"),
];

pub(super) fn declare(target: Target, source: &mut Source) {
    let exits = if target.x86 { exit_classes::VMX } else { exit_classes::ARM64 };
    source.classes.extend(in_set(set::EXIT, exits));
    source.classes.insert(OUT_OF_BUDGET, CodeClass::Throttled);
    let states = source.code_sets.get(usize::from(set::STATE));
    for (&value, name) in states.iter().flat_map(|states| states.labels.iter()) {
        let listing = STATE_CLASSES.iter().find(|(_, names)| names.contains(&name.as_str()));
        if let Some(&(class, _)) = listing {
            source.classes.insert(Code::new(set::STATE, value as u32), class);
        }
    }
    source.remedies = REMEDIES.iter().map(|&(remedy, text)| (remedy, text.into())).collect();
    source.address_names = address_names();
}
