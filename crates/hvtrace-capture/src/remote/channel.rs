//! The channels on which an agent meets its clients.

use std::io::{self, IsTerminal};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};

use socket2::Socket;

use super::address::SerialPort;
use super::error::{Fault, RemoteError};
use super::link::{Link, MAX_DATA};
use super::listener::{self, Endpoint};
use super::owner::is_loopback;
use super::service::{Service, TICK};
use super::session::Session;
use super::vsock;
use super::wire::Wire;
use crate::{Cannot, Result};

/// Small, so that a slow line is never deaf for long and a damaged frame costs little.
const SERIAL_FRAME_BYTES: usize = 2048;

/// Where an agent listens.
pub struct Channel(Kind);

enum Kind {
    Port(Socket),
    Pipes { input: OwnedFd, output: OwnedFd },
    Serial { port: OwnedFd, name: String },
}

impl Channel {
    /// A TCP port. Unless the agent `has_key`, it must be on loopback.
    pub fn tcp(address: SocketAddr, has_key: bool) -> Result<Self> {
        check_exposure(address, has_key)?;
        let listener = TcpListener::bind(address).cannot(format_args!("listen on {address}"))?;
        Self::port(listener.into())
    }

    /// A vsock port. Unless the agent has a key, only the host's root is served.
    pub fn vsock(port: u32) -> Result<Self> {
        Self::port(vsock::listen(port).cannot(format_args!("listen on vsock port {port}"))?)
    }

    fn port(listener: Socket) -> Result<Self> {
        listener.set_nonblocking(true).cannot("listen")?;
        Ok(Self(Kind::Port(listener)))
    }

    /// Standard input and output, for one client.
    pub fn stdio() -> Result<Self> {
        if io::stdin().is_terminal() || io::stdout().is_terminal() {
            return Err(RemoteError::StdioIsTerminal.into());
        }
        let input = io::stdin().as_fd().try_clone_to_owned().cannot("use standard input")?;
        let output = io::stdout().as_fd().try_clone_to_owned().cannot("use standard output")?;
        Ok(Self(Kind::Pipes { input, output }))
    }

    /// A serial or virtio port, for one client after another.
    pub fn serial(port: &SerialPort) -> Result<Self> {
        let name = port.to_string();
        let port = port.open().cannot(format_args!("open {name}"))?;
        Ok(Self(Kind::Serial { port, name }))
    }

    /// The address of a TCP or vsock port, in words.
    pub fn address(&self) -> Option<String> {
        let Kind::Port(listener) = &self.0 else { return None };
        Some(Endpoint::of(&listener.local_addr().ok()?)?.to_string())
    }

    /// Returns when the service closes, or when a channel for one client has had it.
    pub(super) fn serve(self, service: &Service) -> Result<()> {
        let timeout = service.options.timeout;
        match self.0 {
            Kind::Port(listener) => {
                if let Some(address) = listener.local_addr().cannot("listen")?.as_socket() {
                    check_exposure(address, service.options.key.is_some())?;
                }
                listener::serve(service, &listener);
            }
            Kind::Pipes { input, output } => {
                let mut link = Link::new(Wire::new(input, output, timeout).cannot("use pipes")?);
                let mut session = Session::new(service, &mut link, "the client", MAX_DATA);
                let fault = session.run(timeout);
                session.refuse(&fault);
            }
            Kind::Serial { port, name } => {
                let wire = Wire::duplex(port, timeout).cannot(format_args!("use {name}"))?;
                serve_line(service, &mut Link::new(wire), &name)?;
            }
        }
        Ok(())
    }
}

fn check_exposure(address: SocketAddr, has_key: bool) -> Result<()> {
    if has_key || is_loopback(&address) {
        return Ok(());
    }
    Err(RemoteError::ListeningNeedsKey { address: address.to_string() }.into())
}

/// A line has no connections: a session lasts from one greeting to the next.
fn serve_line(service: &Service, link: &mut Link, name: &str) -> Result<()> {
    while !service.is_closing() {
        link.wire.skips_noise = true;
        let mut session = Session::new(service, link, name, SERIAL_FRAME_BYTES);
        match session.run(4 * TICK) {
            Fault::Restarted => link.wire.unread(),
            // A virtio port reads as closed while nobody is at its other end.
            Fault::Closed => std::thread::sleep(TICK),
            // A refusal would only lie in the line and puzzle the next client.
            Fault::Silent | Fault::Stalled => {}
            Fault::Io(cause) => return Err(cause).cannot(format_args!("use {name}")),
            fault => session.refuse(&fault),
        }
    }
    Ok(())
}
