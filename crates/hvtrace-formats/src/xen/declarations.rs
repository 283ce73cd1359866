//! What is true of every Xen source, and so is in no file.

use hvtrace_model::{CodeClass, Remedy, SchedulerRules, Source};

use super::scheduler::Hold;
use super::source::{Variant, Vendor, set};
use crate::addresses::address_names;
use crate::exit_classes::{self, in_set};

const REMEDIES: [(Remedy, &str); 3] = [
    (
        Remedy::CpuQuota,
        "Look at the domain's cap with `xl sched-credit2` or `xl sched-credit`, or at its budget \
         with `xl sched-rtds`.",
    ),
    (Remedy::DeepIdle, "Keep CPUs out of that state with `xenpm set-max-cstate`."),
    (Remedy::Recording, "sudo hvtrace record --xen --duration 10s -o xen.hvt"),
];

pub(super) fn declare(variant: Variant, source: &mut Source) {
    let exits = match variant.vendor {
        Some(Vendor::Amd) => Some(exit_classes::SVM),
        Some(Vendor::Intel) => Some(exit_classes::VMX),
        Some(Vendor::Arm) | None => None,
    };
    source.classes.extend(in_set(set::EXIT, exits.unwrap_or_default()));
    source.classes.extend(in_set(set::SVM_EXIT, exit_classes::SVM));
    source.classes.extend([
        (Hold::Cap.code(), CodeClass::Throttled),
        (Hold::Pause.code(), CodeClass::Paused),
        (Hold::PauseOrCap.code(), CodeClass::Paused),
    ]);
    // An idle vCPU runs Xen's own deferred work while others wait, so idling proves nothing.
    source.scheduler =
        SchedulerRules { halts_are_classed: exits.is_some(), ..SchedulerRules::default() };
    source.remedies = REMEDIES.iter().map(|&(remedy, text)| (remedy, text.into())).collect();
    source.address_names = address_names();
}
