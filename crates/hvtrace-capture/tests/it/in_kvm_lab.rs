//! What the recorder stored about a real kernel. The KVM lab's steps make the recordings, and then
//! run these tests with `HVTRACE_LAB_OUTPUT` set to their folder.

use std::path::PathBuf;

use hvtrace_formats::linux::Host;
use hvtrace_formats::{OpenOptions, open};
use hvtrace_model::{Batch, Entry, Source, TaskInfo, TaskKey, Topic, Trace};

struct Recording {
    trace: Trace,
    path: PathBuf,
}

impl Recording {
    fn open(name: &str) -> Self {
        let folder = PathBuf::from(std::env::var_os("HVTRACE_LAB_OUTPUT").unwrap());
        let path = folder.join(name).with_extension("hvt");
        Self { trace: open(&path, &OpenOptions::default()).unwrap(), path }
    }

    fn source(&self) -> &Source {
        &self.trace.sources()[0]
    }

    fn host(&self) -> Host {
        Host::of(self.source()).unwrap()
    }

    /// The id of a thread or process, as the lab's script noted it.
    fn id_of(&self, who: &str) -> u32 {
        let truth = std::fs::read(self.path.with_extension("truth.json")).unwrap();
        let truth: serde_json::Value = serde_json::from_slice(&truth).unwrap();
        truth[who].as_u64().unwrap() as u32
    }

    fn thread(&self, who: &str) -> &TaskInfo {
        let key = TaskKey::thread(self.id_of(who));
        self.source().tasks.iter().find(|task| task.key == key).unwrap()
    }

    /// The value of an integer field in each event of that name.
    fn values(&self, event: &str, field: &str) -> Vec<u64> {
        let Some(kind) = self.source().schema.named(event).next() else { return Vec::new() };
        let field = kind.field(field).unwrap();
        let mut values = Vec::new();
        for track in self.trace.tracks() {
            let mut reader = track.reader();
            let mut batch = Batch::default();
            while reader.read(&mut batch) {
                for entry in batch.iter() {
                    if let Entry::Event(event) = entry
                        && event.id == kind.id
                    {
                        values.extend(field.integer(event.payload, false));
                    }
                }
            }
        }
        values
    }

    fn names(&self, set: &str) -> Vec<&str> {
        let set = self.source().code_sets.iter().find(|it| it.name == set).unwrap();
        set.labels.values().map(String::as_str).collect()
    }
}

mod ordinary_host {
    use super::*;

    #[test]
    #[ignore = "the step kvm runs it"]
    fn throttles_name_the_ancestor_that_has_the_quota() {
        let recording = Recording::open("quota");
        let [_, slice, web] = &recording.source().control_groups[..] else { panic!() };
        assert_eq!(web.path, "/slice/web");
        assert_eq!(web.processes, [recording.id_of("web")]);
        let quota = slice.cpu_quota.as_ref().unwrap();
        assert_eq!((quota.quota_us, quota.period_us), (20_000, 100_000));
        assert_eq!(quota.file, "/sys/fs/cgroup/slice/cpu.max");
        assert!(slice.throttled_us > Some(0));

        for probe in ["cfs_throttle", "cfs_unthrottle"] {
            let cgroups = recording.values(probe, "cgroup");
            assert!(cgroups.len() >= 3, "{cgroups:?}");
            assert!(cgroups.iter().all(|&id| Some(id) == slice.id), "{cgroups:?}");
            assert!(recording.values(probe, "rq_cpu").iter().all(|&cpu| cpu == 1));
        }
        assert!(recording.values("cfs_throttle_averted", "throttled").iter().all(|&it| it == 0));
    }

    #[test]
    #[ignore = "the step kvm runs it"]
    fn policies_disks_and_the_functions_in_stacks_have_names() {
        let recording = Recording::open("quota");
        assert_eq!(recording.thread("sleeper").policy.as_deref(), Some("SCHED_FIFO"));
        assert_eq!(recording.thread("vcpu").real_time, Some(false));
        assert_eq!(recording.source().real_time_quota.as_ref().unwrap().quota_us, 950_000);
        assert_eq!(recording.host().reserved_cpus, [1]);
        assert_eq!(recording.names("block_device"), ["vda"]);
        // It is where the parent of a vfork sleeps.
        assert!(recording.names("kernel_symbol").contains(&"kernel_clone"));
    }

    #[test]
    #[ignore = "the step kvm runs it"]
    fn a_vcpu_has_its_thread_and_its_clock() {
        let recording = Recording::open("quota");
        let host = recording.host();
        let [vcpu] = &host.vcpus[..] else { panic!("{:?}", host.vcpus) };
        assert_eq!(vcpu.vm, recording.id_of("web"));
        assert_eq!(vcpu.tid, Some(recording.id_of("vcpu")));
        let [first, .., last] = host.tsc[..] else { panic!("{:?}", host.tsc) };
        assert!(first.time < last.time && first.tsc < last.tsc);
        // A guest's TSC starts from 0 when its vCPU is made, which was after the host's boot.
        let guest_tsc = first.tsc.wrapping_add_signed(vcpu.tsc_offset.unwrap());
        assert!(guest_tsc < first.tsc);
    }

    #[test]
    #[ignore = "the step kvm runs it"]
    fn what_the_kernel_refused_is_stored() {
        let recording = Recording::open("bare");
        let unavailable: Vec<_> = recording.source().unavailable.keys().copied().collect();
        assert_eq!(unavailable, [Topic::Throttling, Topic::SleepStacks]);
        assert!(!recording.values("kvm_exit", "exit_reason").is_empty());
    }

    #[test]
    #[ignore = "the step kvm runs it"]
    fn linux_is_recorded_without_kvm() {
        let recording = Recording::open("linux");
        assert_eq!(recording.source().name, "linux");
        assert!(!recording.values("sched_switch", "next_pid").is_empty());
        assert!(!recording.values("hrtimer_start", "expires").is_empty());
        assert!(recording.host().tsc.len() >= 2);
    }
}

mod real_time_host {
    use hvtrace_model::RunState;

    use super::*;

    #[test]
    #[ignore = "the step kvm-real-time runs it"]
    fn a_vcpu_that_never_leaves_its_cpu_is_known_to_run() {
        let recording = Recording::open("real-time");
        let vcpu = recording.thread("vcpu");
        assert_eq!(vcpu.initial_state, Some(RunState::Running));
        assert_eq!(vcpu.initial_cpu, Some(1));
        assert_eq!(vcpu.vcpu, Some(0));
        assert_eq!(recording.source().real_time_quota, None);
    }
}
