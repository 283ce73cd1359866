//! A process that removes our tracing if the recorder is killed.
//!
//! It is a shell that reads a pipe, which ends only when the recorder does. So it takes no CPU
//! time, and whoever kills `hvtrace` by name or by process group misses it.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::stacks;

/// The recorder's other files may close a moment after the pipe, so `rmdir` gets several tries.
const SCRIPT: &str = r#"
trap '' HUP INT TERM
read -r _
echo 0 >"$INSTANCE/tracing_on"
echo 0 >"$INSTANCE/events/enable"
echo "$TRIGGER_REMOVAL" >>"$INSTANCE/$TRIGGER_FILE"
for removal in $PROBE_REMOVALS; do echo "$removal" >>"$TRACEFS/kprobe_events"; done
for _ in 1 2 3 4 5; do rmdir "$INSTANCE" || [ ! -d "$INSTANCE" ] && break; sleep 1; done
"#;

/// Dropping it ends the process before that has touched anything.
pub(super) struct Janitor(Child);

impl Janitor {
    /// `probe_removals` are lines for `kprobe_events`.
    pub fn start(tracefs: &Path, instance: &Path, probe_removals: &[String]) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).current_dir("/").process_group(0);
        // Not as arguments, where a search of command lines for "hvtrace" would find them.
        shell.env("TRACEFS", tracefs).env("INSTANCE", instance);
        shell.env("TRIGGER_FILE", stacks::TRIGGER_FILE);
        shell.env("TRIGGER_REMOVAL", stacks::TRIGGER_REMOVAL);
        shell.env("PROBE_REMOVALS", probe_removals.join(" "));
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.spawn().map(Self)
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
