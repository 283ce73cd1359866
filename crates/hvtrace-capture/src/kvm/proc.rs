//! Reads `/proc` and `/sys`. Processes come and go, so a file that cannot be read is just absent.

use std::fs;
use std::path::Path;

use procfs::FromRead;
use procfs::process::{MountInfo, Stat, StatFlags, Status};

/// One thread, as it was when `/proc` was read.
#[derive(Clone, Debug, Default)]
pub(super) struct Thread {
    pub tid: u32,
    pub pid: u32,
    pub name: String,
    /// The kernel's letter. `R` stands for running and for runnable.
    pub state: char,
    /// The CPU that it last ran on.
    pub cpu: u32,
    /// `SCHED_FIFO` and so on.
    pub policy: i32,
    /// From 1 to 99 under `SCHED_FIFO` and `SCHED_RR`, else 0.
    pub real_time_priority: u32,
    pub is_kernel: bool,
}

impl Thread {
    pub fn read(pid: u32, tid: u32) -> Option<Self> {
        let stat = Stat::from_file(format!("/proc/{pid}/task/{tid}/stat")).ok()?;
        Some(Self {
            tid,
            pid,
            state: stat.state,
            cpu: stat.processor?.try_into().ok()?,
            policy: stat.policy?.try_into().ok()?,
            real_time_priority: stat.rt_priority?,
            is_kernel: stat.flags & StatFlags::PF_KTHREAD.bits() != 0,
            name: stat.comm,
        })
    }

    /// Whether it can keep every ordinary thread off its CPU.
    pub fn is_real_time(&self) -> bool {
        matches!(self.policy, libc::SCHED_FIFO | libc::SCHED_RR | libc::SCHED_DEADLINE)
    }
}

/// Every process, the kernel's threads among them, in order.
pub(super) fn pids() -> Vec<u32> {
    numbered("/proc", "")
}

/// The threads of a process, in order.
pub(super) fn tids(pid: u32) -> Vec<u32> {
    numbered(format!("/proc/{pid}/task"), "")
}

pub(super) fn threads(pid: u32) -> Vec<Thread> {
    tids(pid).into_iter().filter_map(|tid| Thread::read(pid, tid)).collect()
}

/// How often a thread has left a CPU.
pub(super) fn context_switches(thread_directory: impl AsRef<Path>) -> Option<u64> {
    let status = text(thread_directory.as_ref().join("status"))?;
    let status = Status::from_read(status.as_bytes()).ok()?;
    Some(status.voluntary_ctxt_switches? + status.nonvoluntary_ctxt_switches?)
}

/// Whether `/proc` numbers processes as the kernel's events do: a container's does not.
pub(super) fn shares_pids() -> bool {
    // The first PID namespace has had this number since there have been any.
    fs::read_link("/proc/self/ns/pid").ok().is_none_or(|name| name == Path::new("pid:[4026531836]"))
}

pub(super) fn mounts() -> Vec<MountInfo> {
    let table = text("/proc/self/mountinfo").unwrap_or_default();
    table.lines().filter_map(|line| MountInfo::from_line(line).ok()).collect()
}

/// The names in a directory.
pub(super) fn names(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// The numbers that follow `prefix` among the names in a directory, in order.
pub(super) fn numbered(directory: impl AsRef<Path>, prefix: &str) -> Vec<u32> {
    let mut numbers: Vec<u32> = names(directory)
        .iter()
        .filter_map(|name| name.strip_prefix(prefix)?.parse().ok())
        .collect();
    numbers.sort_unstable();
    numbers
}

/// A file's text, without the newline at its end.
pub(super) fn text(path: impl AsRef<Path>) -> Option<String> {
    let bytes = fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_end_matches('\n').into())
}

/// A file that holds one number.
pub(super) fn number<T: std::str::FromStr>(path: impl AsRef<Path>) -> Option<T> {
    text(path)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_finds_itself_running_whatever_its_name() {
        let look = || {
            let tid = rustix::thread::gettid().as_raw_pid() as u32;
            Thread::read(std::process::id(), tid).unwrap()
        };
        let named = std::thread::Builder::new().name("a) S (b".into());
        let thread = named.spawn(look).unwrap().join().unwrap();
        assert_eq!(thread.name, "a) S (b");
        assert_eq!(thread.state, 'R');
        assert!(!thread.is_kernel);
    }
}
