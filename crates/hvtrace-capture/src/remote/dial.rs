//! Gets a client a wire to an agent.

use std::io::{self, Read};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::address::Address;
use super::error::RemoteError;
use super::owner::{Sockets, is_loopback, is_trusted};
use super::vsock;
use super::wire::Wire;
use crate::{Cannot, Result};

/// The kernel's table of sockets may skip a line while others come and go, so it is read again.
const OWNER_LOOKUPS: usize = 3;

/// The most that is quoted of what ssh says for an untrusted machine.
const COMPLAINT_BYTES: u64 = 512;

/// How far the machine behind an agent is trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// It is the user's own.
    Trusted,
    /// It may mean harm. It gets no ssh agent, display or terminal, and little memory.
    Untrusted,
}

/// `pools` are the pools in files that an agent started through ssh is to serve.
pub(super) fn dial(
    address: &Address,
    has_key: bool,
    trust: Trust,
    pools: &[String],
    timeout: Duration,
) -> Result<(Wire, Option<Tunnel>)> {
    let action = format!("reach {address}");
    let opened = match address {
        Address::Tcp(host, port) => {
            let found = (host.as_str(), *port).to_socket_addrs().cannot(&action)?;
            let allowed: Vec<_> = found.filter(|it| has_key || is_loopback(it)).collect();
            if allowed.is_empty() {
                return Err(RemoteError::ConnectingNeedsKey { address: address.to_string() }.into());
            }
            let stream = connect(&allowed, timeout).cannot(&action)?;
            if !has_key {
                let server = stream.peer_addr().cannot(&action)?;
                check_listener(server, stream.local_addr().cannot(&action)?)?;
            }
            Wire::duplex(stream, timeout)
        }
        Address::Serial(port) => port.open().and_then(|port| Wire::duplex(port, timeout)),
        Address::Vsock { cid, port } => match vsock::connect(*cid, *port, !has_key, timeout) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !has_key => {
                return Err(RemoteError::VsockNeedsRoot { address: address.to_string() }.into());
            }
            socket => socket.and_then(|socket| Wire::duplex(socket, timeout)),
        },
        Address::VsockBridge { path, port } => {
            let stream = vsock::connect_through(path, *port, timeout);
            stream.and_then(|stream| Wire::duplex(stream, timeout))
        }
        Address::Ssh { destination, port, program } => {
            let ssh = ssh_command(destination, *port, program, pools, trust);
            let (wire, tunnel) = Tunnel::start(ssh, timeout).cannot(&action)?;
            return Ok((wire, Some(tunnel)));
        }
    };
    Ok((opened.cannot(&action)?, None))
}

/// Connects to the first of `addresses` that answers.
fn connect(addresses: &[SocketAddr], timeout: Duration) -> io::Result<TcpStream> {
    let mut stream = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in addresses {
        stream = stream.or_else(|_| TcpStream::connect_timeout(address, timeout));
    }
    let stream = stream?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Any user can take a free port on loopback, and then learn our plans and feed us a trace.
fn check_listener(server: SocketAddr, us: SocketAddr) -> Result<(), RemoteError> {
    let address = server.to_string();
    for _ in 0..OWNER_LOOKUPS {
        let owners = Sockets::now().owners_of_server(server, us);
        if let Some(&owner) = owners.iter().find(|&&owner| !is_trusted(owner)) {
            return Err(RemoteError::UntrustedListener { address, owner });
        }
        if !owners.is_empty() {
            return Ok(());
        }
    }
    Err(RemoteError::UnknownListener { address })
}

fn ssh_command(
    destination: &str,
    port: Option<u16>,
    program: &str,
    pools: &[String],
    trust: Trust,
) -> Command {
    let mut agent = format!("{} agent --stdio --dir .", shell_quote(program));
    agent.extend(pools.iter().map(|pool| format!(" --pool={}", shell_quote(pool))));
    // Ctrl-C reaches ssh too, which has to outlive it to bring the trace's end.
    let mut ssh = Command::new("sh");
    ssh.args(["-c", r#"trap '' INT; exec "$@""#, "sh"]);
    ssh.arg(std::env::var_os("HVTRACE_SSH").unwrap_or("ssh".into())).arg("-T");
    if trust == Trust::Untrusted {
        // Whatever the user's configuration forwards.
        ssh.args(["-a", "-x", "-o", "ClearAllForwardings=yes"]).stderr(Stdio::piped());
    }
    if let Some(port) = port {
        ssh.args(["-p", &port.to_string()]);
    }
    ssh.args(["--", destination, &agent]);
    ssh
}

fn shell_quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// The ssh process behind a wire.
pub(super) struct Tunnel(Child);

impl Tunnel {
    fn start(mut ssh: Command, timeout: Duration) -> io::Result<(Wire, Self)> {
        let mut tunnel = Self(ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        let input = tunnel.0.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let output = tunnel.0.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((Wire::new(input.into(), output.into(), timeout)?, tunnel))
    }

    /// The start of what ssh has said, if that was kept from the terminal.
    pub fn complaint(&mut self) -> Option<String> {
        let errors = self.0.stderr.take()?;
        rustix::io::ioctl_fionbio(&errors, true).ok()?;
        let mut text = Vec::new();
        // It ends with an error if ssh still runs.
        let _ = errors.take(COMPLAINT_BYTES).read_to_end(&mut text);
        Some(String::from_utf8_lossy(text.trim_ascii()).into_owned()).filter(|it| !it.is_empty())
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        // Its input is closed by now, which ends the agent; but the link may be dead.
        for _ in 0..100 {
            if !matches!(self.0.try_wait(), Ok(None)) {
                return;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
