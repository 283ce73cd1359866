//! Running an image under QEMU.

use crate::Image;
use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Signal, set_parent_process_death_signal};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

/// The kernel's last line, unless it fails.
const POWER_OFF: &str = "[hypervisor] powering off";

/// A running QEMU, which is stopped when this is dropped or the thread that started it ends.
pub struct Machine {
    qemu: Child,
    lines: Receiver<String>,
    deadline: Instant,
    /// Also print each line as it is read.
    pub echo: bool,
    /// The console's lines so far.
    pub console: Vec<String>,
}

impl Image {
    /// The QEMU command, with the console on its standard input and output.
    pub fn qemu(&self) -> Command {
        let memory = self.memory().display().to_string().replace(',', ",,");
        let mut command = Command::new("qemu-system-aarch64");
        command
            .args(
                "-accel tcg -nic none -nodefaults -display none -no-reboot -serial stdio"
                    .split(' '),
            )
            .args(["-machine", "virt,virtualization=on,gic-version=3,its=off,memory-backend=ram"])
            .args(["-cpu", "max,pauth-impdef=on", "-smp", &self.cpus.to_string()])
            .arg("-object")
            .arg(format!(
                "memory-backend-file,id=ram,share=on,size={},mem-path={memory}",
                self.memory_bytes
            ))
            .args(["-m", &format!("{}M", self.memory_bytes >> 20), "-kernel"])
            .arg(self.folder.join("kernel.elf"));
        if self.icount {
            command.args(["-icount", "shift=0,sleep=off", "-rtc", "clock=vm"]);
        }
        command
    }

    /// Starts the machine. Waiting for it fails once `limit` has passed.
    pub fn boot(&self, limit: Duration) -> Result<Machine> {
        Machine::start(self.qemu().stdin(Stdio::piped()), limit)
    }
}

impl Machine {
    /// Runs a command from [`Image::qemu`].
    pub fn start(qemu: &mut Command, limit: Duration) -> Result<Self> {
        // A platform may run for ever, so QEMU must not outlive a caller that is killed.
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { qemu.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        let mut qemu = qemu
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start qemu-system-aarch64; run `scripts/setup arm`")?;
        let output = BufReader::new(qemu.stdout.take().expect("piped"));
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            let text = |line: Vec<u8>| String::from_utf8_lossy(&line).trim_end().to_owned();
            output.split(b'\n').map_while(Result::ok).try_for_each(|line| sender.send(text(line)))
        });
        Ok(Self { qemu, lines, deadline: Instant::now() + limit, echo: false, console: Vec::new() })
    }

    /// Reads the console up to the next line that contains `text`, and returns that line.
    pub fn wait_for(&mut self, text: &str) -> Result<String> {
        loop {
            let line = match self
                .lines
                .recv_timeout(self.deadline.saturating_duration_since(Instant::now()))
            {
                Ok(line) if Instant::now() < self.deadline => line,
                Err(RecvTimeoutError::Disconnected) => {
                    bail!("the machine stopped before {text:?}{}", self.last_lines())
                }
                _ => bail!("time ran out before {text:?}{}", self.last_lines()),
            };
            if self.echo {
                // A closed pipe is no reason to stop the machine.
                _ = writeln!(std::io::stdout(), "{line}");
            }
            self.console.push(line.clone());
            if line.contains(text) {
                return Ok(line);
            }
        }
    }

    /// Waits for the hypervisor to power the machine off.
    pub fn wait(&mut self) -> Result<()> {
        self.wait_for(POWER_OFF)?;
        let status = self.qemu.wait()?;
        ensure!(status.success(), "QEMU ended with {status}");
        Ok(())
    }

    /// Runs a program on the host, within the machine's time limit.
    pub fn run_beside(&self, command: &mut Command) -> Result<ExitStatus> {
        let program = command.get_program().display().to_string();
        let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
        while Instant::now() < self.deadline {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        child.kill()?;
        child.wait()?;
        bail!("time ran out before {program} ended")
    }

    /// Types a line to the VM that has the console.
    pub fn send(&mut self, line: &str) -> Result<()> {
        Ok(writeln!(self.qemu.stdin.as_mut().context("the console takes no input")?, "{line}")?)
    }

    /// The lines that one partition has printed so far, without its label.
    pub fn output_of(&self, name: &str) -> Vec<&str> {
        let label = format!("[{name}] ");
        self.console.iter().filter_map(|line| line.strip_prefix(&label)).collect()
    }

    /// Cuts the power. The memory file keeps what the machine held at that moment.
    pub fn kill(&mut self) {
        _ = self.qemu.kill();
        _ = self.qemu.wait();
    }

    fn last_lines(&self) -> String {
        let shown = if self.echo { 0 } else { 40 };
        self.console[self.console.len().saturating_sub(shown)..]
            .iter()
            .flat_map(|line| ["\n", line])
            .collect()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.kill();
    }
}
