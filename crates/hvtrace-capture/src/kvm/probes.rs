//! Kprobes that show when a cgroup runs out of its CPU quota. No tracepoint does.
//!
//! Probes are the whole kernel's, so each recording keeps its own in a system named after its
//! instance. They are enabled only there.

use std::path::Path;

use super::btf::Btf;
use super::tracefs;
use crate::Result;

/// A recording's system is called this and the number of its instance.
pub(super) const SYSTEM_PREFIX: &str = "hvtrace_";
/// What that system is called in the trace.
pub(super) const STORED_SYSTEM: &str = "probe";

pub(super) const THROTTLE: &str = "cfs_throttle";
const UNTHROTTLE: &str = "cfs_unthrottle";
/// Follows a throttle that did not happen, because the quota was refilled at the last moment.
const AVERTED: &str = "cfs_throttle_averted";

struct Probe {
    /// `p` at a function's entry, `r` at its return.
    kind: char,
    name: &'static str,
    function: &'static str,
    fields: String,
    filter: Option<&'static str>,
}

/// Defines the probes and enables them in the `instance` with this `number`, all or none. Returns
/// the text of their formats.
pub(super) fn add(tracefs: &Path, instance: &Path, number: u32) -> Result<Vec<String>> {
    let types = std::fs::read("/sys/kernel/btf/vmlinux").unwrap_or_default();
    let probes = probes(Btf::parse(&types).as_ref());
    let system = format!("{SYSTEM_PREFIX}{number}");
    let events = instance.join("events").join(&system);
    let formats = probes.iter().map(|probe| {
        let Probe { kind, name, function, fields, filter } = probe;
        let definition = format!("{kind}:{system}/{name} {function} {fields}\n");
        tracefs::write(&tracefs.join("kprobe_events"), &definition)?;
        tracefs::enable(&events.join(name), *filter)?;
        tracefs::read(&events.join(name).join("format"))
    });
    formats.collect::<Result<_>>().inspect_err(|_| {
        let _ = tracefs::write(&events.join("enable"), "0");
        remove(tracefs, number);
    })
}

/// Removes whichever probes the instance with this number has or had. They must be switched off.
pub(super) fn remove(tracefs: &Path, number: u32) {
    for removal in removals(number) {
        let _ = tracefs::write(&tracefs.join("kprobe_events"), &removal);
    }
}

/// The lines for `kprobe_events` that do so.
pub(super) fn removals(number: u32) -> [String; 3] {
    [THROTTLE, UNTHROTTLE, AVERTED].map(|name| format!("-:{SYSTEM_PREFIX}{number}/{name}"))
}

fn probes(btf: Option<&Btf<'_>>) -> Vec<Probe> {
    // The run queue's address at least pairs a throttle with its end.
    let fields = btf.and_then(cgroup_and_cpu).unwrap_or_else(|| "cfs_rq=$arg1".into());
    let entries = [(THROTTLE, "throttle_cfs_rq"), (UNTHROTTLE, "unthrottle_cfs_rq")];
    let mut probes = Vec::from(entries.map(|(name, function)| Probe {
        kind: 'p',
        name,
        function,
        fields: fields.clone(),
        filter: None,
    }));
    // Before Linux 5.8 it always throttled, and returned nothing.
    if btf.is_some_and(|btf| btf.returns_value("throttle_cfs_rq")) {
        probes.push(Probe {
            kind: 'r',
            name: AVERTED,
            function: "throttle_cfs_rq",
            fields: "throttled=$retval:u8".into(),
            filter: Some("throttled == 0"),
        });
    }
    probes
}

/// Fields that fetch `cfs_rq->tg->css.cgroup->kn->id` and `cfs_rq->rq->cpu` from the first argument.
fn cgroup_and_cpu(btf: &Btf<'_>) -> Option<String> {
    let group = btf.offset("cfs_rq", "tg")?;
    let cgroup = btf.offset("task_group", "css")? + btf.offset("cgroup_subsys_state", "cgroup")?;
    let node = btf.offset("cgroup", "kn")?;
    let id = btf.offset("kernfs_node", "id")?;
    // Before Linux 5.5 the inode's number was only the first half of the id.
    let id_type = if btf.has_union("kernfs_node_id") { "u32" } else { "u64" };
    let queue = btf.offset("cfs_rq", "rq")?;
    let cpu = btf.offset("rq", "cpu")?;
    Some(format!(
        "cgroup=+{id}(+{node}(+{cgroup}(+{group}($arg1)))):{id_type} rq_cpu=+{cpu}(+{queue}($arg1)):u32"
    ))
}
