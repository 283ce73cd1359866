//! The channels on which an agent meets its clients.

use std::io::{self, IsTerminal};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

use super::address::is_loopback;
use super::agent::TICK;
use super::link::{Link, MAX_DATA};
use super::session::Session;
use super::wire::{Fault, Wire, ready};
use super::{Agent, SerialPort};
use crate::{Cannot, Error, Result};

const MOST_CLIENTS: usize = 64;
/// A stranger holds one of those places for no longer than this.
const GREETING: Duration = Duration::from_secs(5);
/// Small, so that a slow line is never deaf for long and a damaged frame costs little.
const SERIAL_FRAME_BYTES: usize = 2048;

/// Where an agent listens.
pub struct Channel(Kind);

enum Kind {
    Tcp(TcpListener),
    Pipes(OwnedFd, OwnedFd),
    Serial(OwnedFd, String),
}

impl Channel {
    /// A TCP port. Unless the agent `has_key`, it must be on loopback.
    pub fn tcp(address: SocketAddr, has_key: bool) -> Result<Self> {
        if !has_key && !is_loopback(&address) {
            return Err(Error::new(format!(
                "listening on {address} needs a key: make one with `hvtrace agent --new-key FILE` \
                 and give both sides `--key FILE`, or use `--remote ssh://HOST`"
            )));
        }
        let listener = TcpListener::bind(address).cannot(format_args!("listen on {address}"))?;
        listener.set_nonblocking(true).cannot("listen")?;
        Ok(Self(Kind::Tcp(listener)))
    }

    /// Standard input and output, for one client.
    pub fn stdio() -> Result<Self> {
        if io::stdin().is_terminal() || io::stdout().is_terminal() {
            return Err(Error::new("--stdio is for pipes; for a terminal line, use --serial PATH"));
        }
        let input = io::stdin().as_fd().try_clone_to_owned().cannot("use standard input")?;
        let output = io::stdout().as_fd().try_clone_to_owned().cannot("use standard output")?;
        Ok(Self(Kind::Pipes(input, output)))
    }

    /// A serial or virtio port, for one client after another.
    pub fn serial(port: &SerialPort) -> Result<Self> {
        Ok(Self(Kind::Serial(port.open().cannot(format_args!("open {port}"))?, port.to_string())))
    }

    /// The address of a TCP port.
    pub fn address(&self) -> Option<SocketAddr> {
        if let Kind::Tcp(listener) = &self.0 { listener.local_addr().ok() } else { None }
    }

    pub(super) fn needs_key(&self) -> bool {
        self.address().is_some_and(|address| !is_loopback(&address))
    }

    pub(super) fn run(self, agent: &Agent) -> Result<()> {
        let patience = agent.options.timeout;
        match self.0 {
            Kind::Tcp(listener) => accept_clients(agent, &listener),
            Kind::Pipes(input, output) => {
                let mut link = Link::new(Wire::new(input, output, patience).cannot("use pipes")?);
                let fault = converse(agent, &mut link, "the client", patience, MAX_DATA);
                refuse(agent, &mut link, "the client", &fault);
            }
            Kind::Serial(port, name) => {
                let wire = Wire::duplex(port, patience).cannot(format_args!("use {name}"))?;
                return serve_line(agent, &mut Link::new(wire), &name);
            }
        }
        Ok(())
    }
}

/// Runs one session, and returns what ended it.
fn converse(
    agent: &Agent,
    link: &mut Link,
    peer: &str,
    wait: Duration,
    frame_bytes: usize,
) -> Fault {
    match link.accept(agent.options.key.as_ref(), wait) {
        Ok(()) => Session { agent, link, peer, frame_bytes }.run(),
        Err(fault) => fault,
    }
}

fn refuse(agent: &Agent, link: &mut Link, peer: &str, fault: &Fault) {
    if !matches!(fault, Fault::Closed) {
        (agent.options.log)(&format!("{peer}: refused: {fault}"));
        link.wire.patience = TICK;
        link.wire.refuse(&fault.to_string());
        link.wire.patience = agent.options.timeout;
    }
}

/// A line has no connections: a session lasts from one greeting to the next.
fn serve_line(agent: &Agent, link: &mut Link, name: &str) -> Result<()> {
    while !agent.is_closing() {
        link.wire.hunting = true;
        match converse(agent, link, name, 4 * TICK, SERIAL_FRAME_BYTES) {
            Fault::Restarted => link.wire.unread(),
            // A virtio port reads as closed while nobody is at its other end.
            Fault::Closed => std::thread::sleep(TICK),
            // A refusal would only lie in the line and puzzle the next client.
            Fault::Silent | Fault::Stalled => {}
            Fault::Io(cause) => return Err(cause).cannot(format_args!("use {name}")),
            fault => refuse(agent, link, name, &fault),
        }
    }
    Ok(())
}

fn accept_clients(agent: &Agent, listener: &TcpListener) {
    std::thread::scope(|scope| {
        let mut clients: Vec<std::thread::ScopedJoinHandle<'_, _>> = Vec::new();
        while !agent.is_closing() {
            let (stream, peer) = match listener.accept() {
                Ok(client) => client,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let _ = ready(listener, PollFlags::IN, TICK);
                    continue;
                }
                // Out of descriptors, say. That passes as clients leave.
                Err(_) => {
                    std::thread::sleep(TICK);
                    continue;
                }
            };
            clients.retain(|client| !client.is_finished());
            if clients.len() < MOST_CLIENTS {
                let serve = move || serve_socket(agent, &stream, peer);
                clients.extend(std::thread::Builder::new().spawn_scoped(scope, serve));
            } else if let Ok(wire) = Wire::duplex(stream, TICK) {
                let fault = Fault::Invalid(format!("it already has {MOST_CLIENTS} clients"));
                refuse(agent, &mut Link::new(wire), &peer.to_string(), &fault);
            }
        }
    });
}

fn serve_socket(agent: &Agent, stream: &TcpStream, peer: SocketAddr) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut link = Link::new(Wire::duplex(stream.try_clone()?, agent.options.timeout)?);
    let (name, us) = (peer.to_string(), rustix::process::geteuid().as_raw());
    let is_trusted = |user| user == us || user == 0;
    // Pools are private to their owner, and loopback is open to every user of the machine.
    let fault = if agent.options.key.is_some()
        || owner(peer, stream.local_addr()?).is_some_and(is_trusted)
    {
        converse(agent, &mut link, &name, GREETING.min(agent.options.timeout), MAX_DATA)
    } else {
        Fault::Invalid("without a key, it serves only root and the user who started it".into())
    };
    refuse(agent, &mut link, &name, &fault);
    // Closing with input unread would reset the connection, and take the reason with it.
    stream.shutdown(Shutdown::Write)?;
    link.wire.hunting = true;
    let start = Instant::now();
    while start.elapsed() < 10 * TICK && link.wire.receive(TICK).is_ok() {}
    Ok(())
}

/// The user whose socket on this machine is connected from `peer` to `us`.
fn owner(peer: SocketAddr, us: SocketAddr) -> Option<u32> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(std::fs::read_to_string);
    tables.iter().flatten().find_map(|table| owner_in(table, peer, us))
}

fn owner_in(table: &str, peer: SocketAddr, us: SocketAddr) -> Option<u32> {
    let is = |column: &str, address: SocketAddr| {
        let (digits, port) = column.split_once(':')?;
        let word = |digits| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        let words = digits.as_bytes().chunks(8).filter_map(word);
        let bytes: Vec<u8> = words.flat_map(u32::to_ne_bytes).collect();
        let ip = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
        let ip = ip.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?;
        let port = u16::from_str_radix(port, 16).ok()?;
        ((ip.to_canonical(), port) == (address.ip().to_canonical(), address.port())).then_some(())
    };
    table.lines().find_map(|line| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let [_, local, remote, _, _, _, _, user, _, inode, ..] = columns[..] else { return None };
        // A socket that its process has closed has no inode, and shows root as its owner.
        is(local, peer).and(is(remote, us)).filter(|()| inode != "0").and(user.parse().ok())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_endian = "little")]
    fn only_an_open_socket_has_an_owner() {
        let table = "sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid\n\
            0: 0100007F:0050 0100007F:1000 01 0:0 0:0 0 0 0 76\n\
            1: 0100007F:1000 0100007F:0050 01 0:0 0:0 0 1000 0 77\n\
            2: 0100007F:1001 0100007F:0050 05 0:0 0:0 0 0 0 0\n";
        let at = |port| SocketAddr::from(([127, 0, 0, 1], port));
        assert_eq!(owner_in(table, at(0x1000), at(0x50)), Some(1000));
        assert_eq!(owner_in(table, at(0x1001), at(0x50)), None);
    }
}
