//! A host made of files, laid out as Linux's are.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hvtrace_monitor::{Kvm, Monitor};
use tempfile::TempDir;

pub const VERSION_2: &str = "30 1 0:2 / /sys/fs/cgroup rw - cgroup2 none rw";

pub struct Host {
    root: TempDir,
    now: Instant,
    pub warnings: Arc<Mutex<Vec<String>>>,
}

/// What `stat` says of a process or a thread. Times are in ticks of 10 ms.
#[derive(Clone, Copy, Default)]
pub struct Stat<'a> {
    pub name: &'a str,
    pub major_faults: u64,
    pub user: u64,
    pub system: u64,
    pub guest: u64,
    pub threads: u32,
    pub started: u64,
}

impl Host {
    /// `cgroup_mounts` are lines of `mountinfo`.
    pub fn new(cgroup_mounts: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let host = Self { root, now: Instant::now(), warnings: Arc::default() };
        let debugfs = "20 1 0:1 / /sys/kernel/debug rw - debugfs none rw";
        host.write("proc/self/mountinfo", &format!("{debugfs}\n{cgroup_mounts}\n"));
        host
    }

    pub fn monitor(&mut self) -> Monitor {
        let warnings = Arc::clone(&self.warnings);
        let on_warning = move |text: &str| warnings.lock().unwrap().push(text.into());
        let monitor = Monitor::new(Kvm::new(self.root.path()), on_warning).unwrap();
        self.now = Instant::now();
        monitor
    }

    /// Lets `seconds` pass, and has the monitor read the counters.
    pub fn after(&mut self, seconds: u64, monitor: &Monitor) -> Metrics {
        self.now += Duration::from_secs(seconds);
        monitor.read_counters(self.now);
        Metrics(monitor.last_metrics())
    }

    pub fn path(&self, file: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(file)
    }

    pub fn write(&self, file: &str, text: &str) {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn remove(&self, folder: &str) {
        fs::remove_dir_all(self.path(folder)).unwrap();
    }

    /// Starts a process that has no VM yet, in the cgroup `/NAME`.
    pub fn start_process(&self, pid: u32, name: &str) {
        let main = Stat { name: "qemu", threads: 1, ..Stat::default() };
        self.write(&format!("proc/{pid}/cmdline"), &format!("qemu\0-name\0{name}\0"));
        self.set_stat(&format!("proc/{pid}"), main);
        self.add_thread(pid, pid, main, 0);
        self.set_cgroup(pid, pid, &format!("0::/{name}"));
        fs::create_dir(self.path(format!("proc/{pid}/fd"))).unwrap();
    }

    pub fn create_vm(&self, pid: u32) {
        symlink("anon_inode:kvm-vm", self.path(format!("proc/{pid}/fd/7"))).unwrap();
        self.write(&format!("sys/kernel/debug/kvm/{pid}-7/exits"), "0\n");
    }

    /// Starts a VM whose one vCPU is the thread `pid + 1`.
    pub fn start_vm(&self, pid: u32, name: &str) {
        self.start_process(pid, name);
        self.create_vm(pid);
        self.add_thread(pid, pid + 1, Stat { name: "CPU 0/KVM", ..Stat::default() }, 0);
    }

    pub fn add_thread(&self, pid: u32, tid: u32, stat: Stat<'_>, waited_ms: u64) {
        self.set_stat(&format!("proc/{pid}/task/{tid}"), stat);
        self.set_waited(pid, tid, waited_ms);
    }

    pub fn set_waited(&self, pid: u32, tid: u32, ms: u64) {
        self.write(&format!("proc/{pid}/task/{tid}/schedstat"), &format!("5 {ms}000000 9\n"));
    }

    pub fn set_cgroup(&self, pid: u32, tid: u32, memberships: &str) {
        self.write(&format!("proc/{pid}/task/{tid}/cgroup"), memberships);
        if tid == pid {
            self.write(&format!("proc/{pid}/cgroup"), memberships);
        }
    }

    /// Sets a cgroup of version 2.
    pub fn set_quota(&self, cgroup: &str, quota: &str, throttled_ms: u64) {
        self.write(&format!("sys/fs/cgroup/{cgroup}/cpu.max"), &format!("{quota} 100000\n"));
        let stat = format!("usage_usec 7\nnr_throttled 3\nthrottled_usec {throttled_ms}000\n");
        self.write(&format!("sys/fs/cgroup/{cgroup}/cpu.stat"), &stat);
    }

    pub fn set_stat(&self, folder: &str, stat: Stat<'_>) {
        // Numbered as in proc(5), which starts with the id, the name and the state.
        let mut fields = [0; 53];
        fields[12] = stat.major_faults;
        fields[14] = stat.user;
        fields[15] = stat.system;
        fields[20] = stat.threads.into();
        fields[22] = stat.started;
        fields[43] = stat.guest;
        let numbers: Vec<_> = fields[4..].iter().map(u64::to_string).collect();
        self.write(
            &format!("{folder}/stat"),
            &format!("1 ({}) S {}\n", stat.name, numbers.join(" ")),
        );
    }
}

#[derive(Debug)]
pub struct Metrics(pub String);

impl Metrics {
    /// The value of the series that is written so, without `hvtrace_`.
    pub fn get(&self, series: &str) -> Option<f64> {
        let start = format!("hvtrace_{series} ");
        self.0.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok())
    }

    /// The value for the VM `web`, whose id is 100.
    pub fn of_web(&self, name: &str) -> Option<f64> {
        self.get(&format!(r#"vm_{name}{{vm="web",id="100"}}"#))
    }
}
