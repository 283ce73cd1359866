//! What to look at or change for each cause. There is none where the evidence supports none.

use hvtrace_engine::{Evidence, Grounds, TaskId};
use hvtrace_model::{CodeClass, Remedy, Topic};

use super::phrases::Phrases;
use crate::why::cause::Cause;

impl Phrases<'_> {
    pub fn advice(&self, cause: Cause, victim: TaskId) -> Option<String> {
        let name = self.name(cause);
        let task = cause.task().unwrap_or(victim);
        Some(match cause {
            Cause::Task(_) if task == victim => return None,
            Cause::Task(_) if self.is_recorder(task) => {
                "That is the recorder's own thread, so this delay comes from tracing. Fewer events cost less.".into()
            }
            Cause::Task(_) if self.real_time_rank(task).is_some() => {
                format!("A real-time task always comes first. Move {name} to another CPU, or lower its priority.")
            }
            Cause::Task(_) if self.is_of_same_vm(task, victim) => {
                "Both belong to one VM. Give them CPUs of their own, or give the VM fewer vCPUs.".into()
            }
            Cause::Task(_) if self.is_vcpu_under(task, victim) => {
                "That vCPU is of the same VM. Give the vCPUs CPUs of their own, or give the VM fewer.".into()
            }
            Cause::Task(_) => format!("Move one of them to another CPU, or lower the priority of {name}."),
            Cause::Exit(..) | Cause::UserSpace(..) if self.lacks_switches(task) => {
                self.how_to_see(task, Topic::Scheduling, "which of these it was")?
            }
            Cause::Exit(..) => "`hvtrace exits` shows which addresses and instructions cause them.".into(),
            Cause::UserSpace(..) | Cause::AwaitedDevice(..) => {
                "Look at the device behind those exits in the VMM. `hvtrace exits` shows its address.".into()
            }
            Cause::Device(..) => format!("Look at the handler of {name}. `hvtrace devices` shows its slowest registers."),
            Cause::Irq(_) => format!("Check the device behind {name}, or move that interrupt to another CPU."),
            Cause::IdleExit(_) => self.remedy(victim, Remedy::DeepIdle)?,
            Cause::Worked(_) => format!("Profile {name}, or spread the VM's I/O over more threads."),
            Cause::HeldRequest(_) => "Look for a limit on this disk's I/O in the VMM's settings.".into(),
            Cause::Throttled(_, hold) => self.on_throttling(task, self.grounds(hold)),
            Cause::Paused(_, hold) => match self.grounds(hold).by {
                Some(by) => format!("Find out why {} paused it.", self.machine.label(by)),
                None => "Look in the logs of its VMM and of whatever manages it, such as a backup or a migration.".into(),
            },
            Cause::Disk(_) => format!("Look at the latency and queue of disk {name}, and at what else uses it."),
            Cause::Memory(..) => self.on_memory(task),
            Cause::KernelWait { function, .. } => match self.machine.class(function) {
                Some(CodeClass::SplitLock) => self.remedy(task, Remedy::SplitLock)?,
                _ if function.is_some() => format!("Look at what {name} waits for in the host's kernel."),
                _ => self.how_to_see(task, Topic::SleepStacks, "the function that it sleeps in")
                    .unwrap_or_else(|| "Look at the host kernel's log for that time.".into()),
            },
            Cause::Unknown => self.how_to_see(victim, Topic::Scheduling, "what held it up")?,
            Cause::Idle if self.may_be_lone_guest(victim) => {
                "If this system is a VM, its host may have held it back. Record the host too, and give this file as its guest.".into()
            }
            Cause::Polling(_) | Cause::Switch | Cause::Idle | Cause::Asleep(..) | Cause::Offline(_) => return None,
        })
    }

    fn on_throttling(&self, task: TaskId, grounds: Grounds) -> String {
        if grounds.evidence == Evidence::RealTimeGaveWay {
            let remedy = self.remedy(task, Remedy::RealTimeLimit);
            return remedy.unwrap_or_else(|| "Raise the limit on real-time tasks.".into());
        }
        let quota =
            grounds.control_group.and_then(|id| self.machine.control_group(id).cpu_quota.as_ref());
        let mut advice = match quota {
            Some(quota) => format!("Raise or remove the limit in {}.", quota.file),
            None => self
                .remedy(task, Remedy::CpuQuota)
                .unwrap_or_else(|| "Raise its cap or budget.".into()),
        };
        if grounds.evidence == Evidence::Rhythm && quota.is_none() {
            advice += " If it has no quota, then look at its CPU weight and at who shares its CPU.";
        }
        if let Some(command) = self.remedy(task, Remedy::Recording)
            && grounds.evidence != Evidence::Measured
            && quota.is_none()
        {
            advice += &format!(" For proof, record again: {command}");
        }
        advice
    }

    fn on_memory(&self, task: TaskId) -> String {
        let lineage =
            self.machine.control_group_of(task).into_iter().flat_map(|id| self.machine.lineage(id));
        let limits = lineage.filter_map(|group| group.memory_limit.as_ref());
        match limits.min_by_key(|limit| limit.bytes) {
            Some(limit) => format!(
                "Its memory is limited to {} MiB by {}. Raise that, or give the host more.",
                limit.bytes >> 20,
                limit.file
            ),
            None => self
                .remedy(task, Remedy::Memory)
                .unwrap_or_else(|| "Give the host more memory.".into()),
        }
    }

    pub(in crate::why) fn is_recorder(&self, task: TaskId) -> bool {
        let name = self.machine.task(task).name.as_deref().unwrap_or_default();
        !self.machine.is_vcpu(task) && (name == "hvtrace" || name.starts_with("hvtrace-"))
    }

    /// Whether the trace has no host for the task's system, and nothing shows that to be one itself.
    fn may_be_lone_guest(&self, task: TaskId) -> bool {
        let mut tasks = self.machine.tasks();
        self.machine.system_of(task).host().is_none()
            && !tasks.any(|(id, _)| self.machine.is_vcpu(id))
    }

    fn is_of_same_vm(&self, one: TaskId, other: TaskId) -> bool {
        let owner = self.machine.owner(one);
        owner.is_some()
            && owner == self.machine.owner(other)
            && (self.machine.is_vcpu(one) || self.machine.is_vcpu(other))
    }

    /// Whether `vcpu` is one of the CPUs of the guest that `thread` runs in.
    fn is_vcpu_under(&self, vcpu: TaskId, thread: TaskId) -> bool {
        let Some(host) = self.machine.system_of(thread).host() else { return false };
        let vcpu = self.machine.task(vcpu);
        vcpu.system == host.system && host.vcpus.values().any(|&key| Some(key) == vcpu.key)
    }

    /// What the reader of the task's system says to do.
    fn remedy(&self, task: TaskId, remedy: Remedy) -> Option<String> {
        self.sources_of(task).find_map(|source| source.remedies.get(&remedy)).cloned()
    }

    /// `None` if the topic was recorded, or its system has no such events.
    fn how_to_see(&self, task: TaskId, topic: Topic, what: &str) -> Option<String> {
        let how = self.sources_of(task).find_map(|source| source.topics.get(&topic))?;
        if self.machine.system_of(task).records(topic) {
            return None;
        }
        Some(match self.remedy(task, Remedy::Recording) {
            Some(command) => format!("To see {what}, record again: {command}"),
            None => format!("To see {what}, {how}."),
        })
    }
}
