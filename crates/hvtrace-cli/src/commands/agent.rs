//! `hvtrace agent`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::Result;
use hvtrace_capture::Period;
use hvtrace_capture::remote::{
    Agent, AgentOptions, Channel, DEFAULT_PORT, DEFAULT_TIMEOUT, Directory, Key, SerialPort,
};

use crate::signals::Signals;
use crate::{Status, advice, output};

/// Serve this machine's live sources to `list`, `mask` and `record --remote`
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hvtrace agent                                        # on loopback, for this user
  hvtrace agent --new-key board.key                    # then copy it to the other machine
  hvtrace agent --listen 0.0.0.0 --key board.key --dir /var/traces
  hvtrace agent --serial /dev/ttyS1@115200
  hvtrace agent --vsock                                # in a guest, for `record --guest`

`--remote ssh://HOST` starts an agent by itself.")]
pub struct Args {
    /// HOST:PORT, HOST or PORT. Anything but loopback needs --key [default: 127.0.0.1:7447]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_listen, group = "channel")]
    listen: Option<SocketAddr>,

    /// Serve a serial line or a virtio port instead
    #[arg(long, value_name = "PATH[@BAUD]", group = "channel")]
    serial: Option<SerialPort>,

    /// In a guest: serve the host on this vsock port instead. Without --key, only its root [default: 7447]
    #[arg(long, value_name = "PORT", group = "channel")]
    vsock: Option<Option<u32>>,

    /// Serve one client on standard input and output instead
    #[arg(long, group = "channel")]
    stdio: bool,

    /// Encrypt, and serve only those who have this key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,

    /// Write a new key to FILE, and end
    #[arg(long, value_name = "FILE", exclusive = true)]
    new_key: Option<PathBuf>,

    /// Let clients record into this directory and fetch from it. Nothing else is written
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,

    /// Serve this pool inside a file. Clients can name no others
    #[arg(long = "pool", value_name = "FILE[@OFFSET]")]
    pools: Vec<String>,

    /// How long to bear a silent client; its recording waits six times as long [default: 10s]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Period>,
}

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

fn parse_listen(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse() {
        return Ok(SocketAddr::new(LOOPBACK, port));
    }
    let found = text.to_socket_addrs().or_else(|_| (text, DEFAULT_PORT).to_socket_addrs());
    found.ok().and_then(|mut all| all.next()).ok_or("expected HOST:PORT, HOST or PORT".into())
}

fn open_channel(args: &Args) -> Result<Channel> {
    Ok(if args.stdio {
        Channel::stdio()?
    } else if let Some(port) = &args.serial {
        Channel::serial(port).inspect(|_| output::note(format_args!("serving {port}")))?
    } else if let Some(port) = args.vsock {
        Channel::vsock(port.unwrap_or(DEFAULT_PORT.into()))?
    } else {
        let address = args.listen.unwrap_or(SocketAddr::new(LOOPBACK, DEFAULT_PORT));
        Channel::tcp(address, args.key.is_some())?
    })
}

pub fn run(args: Args) -> Result<Status> {
    if let Some(path) = &args.new_key {
        Key::create(path)?;
        return Ok(Status::Done);
    }
    let mut options = AgentOptions {
        key: args.key.as_deref().map(Key::load).transpose()?,
        directory: args.dir.as_deref().map(Directory::open).transpose()?,
        pools: args.pools.clone(),
        timeout: args.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0),
        explain: advice::explain_capture,
        ..AgentOptions::default()
    };
    let signals = Signals::catch()?;
    let channel = open_channel(&args)?;
    if let Some(address) = channel.address() {
        output::note(format_args!("listening on {address}"));
    }
    // Through ssh, the log would repeat on the client's terminal what the client says itself.
    if !args.stdio {
        options.log = Box::new(|line| output::note(line.replace('\n', " ")));
    }
    Agent::new(options).serve(channel, || signals.count() > 0)?;
    Ok(Status::Done)
}
