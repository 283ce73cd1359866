//! Which live sources a command is about, and on which machine.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use hvtrace_capture::remote::{self, Client, Key, Trust};
use hvtrace_capture::{Filter, Period, Provider, Size, Sources, kvm, xen};

/// The flags of every kind of live source.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Sources", about = None, long_about = None)]
#[command(group = clap::ArgGroup::new("tracefs").multiple(true))]
pub struct SourceArgs {
    /// Processes, by provider name, pattern or pid [default: all]
    #[arg(value_name = "PROVIDER")]
    providers: Vec<String>,

    /// A live pool inside a file, such as QEMU's RAM or /dev/mem; without OFFSET, all in it
    #[arg(long = "pool", value_name = "FILE[@OFFSET]")]
    pools: Vec<String>,

    /// A pool that a board sends: a serial port, a socket, a pipe, or - for standard input
    #[arg(long = "stream", value_name = "PATH[@BAUD]")]
    streams: Vec<String>,

    /// In a guest of an Arm hypervisor: its pools, by id or name, or `all` (needs root)
    #[arg(long = "mempool", value_name = "ID", value_delimiter = ',')]
    mempools: Vec<String>,

    /// This host's KVM and scheduler, through tracefs (needs root)
    #[arg(long, group = "tracefs")]
    kvm: bool,

    /// This kernel's scheduler, interrupts and timers, as in a guest; needs no KVM (needs root)
    #[arg(long, group = "tracefs")]
    linux: bool,

    /// With --kvm: take KVM's events from this running VM alone
    #[arg(long, value_name = "NAME|PID", requires = "kvm")]
    vm: Option<String>,

    /// With --kvm or --linux: the kernel's buffer for each CPU [default: 4M]
    #[arg(long, value_name = "SIZE", requires = "tracefs")]
    buffer_size: Option<Size>,

    /// Xen's trace buffers, in dom0
    #[arg(long)]
    xen: bool,

    /// Only these of Xen's CPUs: a list such as 0,2,5-7 or -3 or 3-, or a mask such as 0xf
    #[arg(long, value_name = "CPUS", requires = "xen", allow_hyphen_values = true)]
    xen_cpus: Option<String>,
}

impl SourceArgs {
    /// The sources that the flags name.
    pub fn sources(&self) -> Sources {
        let buffer_size = self.buffer_size;
        Sources {
            providers: self.providers.clone(),
            pools: self.pools.clone(),
            streams: self.streams.clone(),
            mempools: self.mempools.clone(),
            guests: Vec::new(),
            xen: self.xen.then(|| xen::Options { cpus: self.xen_cpus.clone() }),
            kvm: self.kvm.then(|| kvm::Options { vm: self.vm.clone(), buffer_size }),
            linux: self.linux.then_some(kvm::LinuxOptions { buffer_size }),
        }
    }
}

/// The flags that choose what is logged.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Switches", about = None, long_about = None)]
pub struct SwitchArgs {
    /// Only these groups, by name, pattern or number; or +NAME, -NAME, all, none, a mask like 0x1f
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    groups: Vec<String>,

    /// Only these events of those groups; or +NAME, -NAME, all, none
    #[arg(short, long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    events: Vec<String>,

    /// In a kernel: only the calls, messages and user events of these, each PID or PID/TID; or +PID, -PID, all
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    tasks: Vec<String>,

    /// Start or stop a kernel's logging. `record` starts it, unless this is off
    #[arg(long, value_name = "on|off", value_parser = ["on", "off"], hide_possible_values = true)]
    logging: Option<String>,
}

impl SwitchArgs {
    /// The change that the flags ask for.
    pub fn filter(&self) -> Filter {
        Filter {
            groups: self.groups.clone(),
            events: self.events.clone(),
            tasks: self.tasks.clone(),
            logging: self.logging.as_ref().map(|word| word == "on"),
        }
    }
}

/// `--remote` and what goes with it.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Another machine", about = None, long_about = None)]
pub struct RemoteArgs {
    /// Ask the agent at HOST[:PORT], ssh://[USER@]HOST[:PORT][/PROGRAM], vsock:CID[:PORT] or serial:PATH[@BAUD]
    #[arg(long, value_name = "ADDRESS")]
    pub remote: Option<String>,

    /// The file with the agent's key
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,

    /// How long to bear a silent agent, and to try a cut link again [default: 10s]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Period>,
}

impl RemoteArgs {
    /// A connection to the agent, if there is one.
    pub fn connect(&self, sources: &Sources) -> Result<Option<Client>> {
        let Some(address) = &self.remote else {
            anyhow::ensure!(self.key.is_none(), "--key is for an agent: name one with --remote");
            return Ok(None);
        };
        let address =
            address.parse().map_err(|cause: String| anyhow!(cause)).context("--remote")?;
        let key = self.key.as_deref().map(Key::load).transpose()?;
        let timeout = self.timeout.map_or(remote::DEFAULT_TIMEOUT, |timeout| timeout.0);
        Ok(Some(Client::connect(&address, key, Trust::Trusted, sources, timeout)?))
    }

    /// The providers, here or there, after applying `filter`.
    pub fn list(&self, sources: &Sources, filter: &Filter) -> Result<Vec<Provider>> {
        Ok(match self.connect(sources)? {
            Some(mut client) => client.list(sources, filter)?,
            None => sources.list(filter)?,
        })
    }
}
