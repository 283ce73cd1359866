//! Serves the clients of a TCP or vsock port, each on a thread of its own.

use std::io;
use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use socket2::{SockAddr, Socket};

use super::error::Fault;
use super::link::{Link, MAX_DATA};
use super::owner::{Sockets, is_trusted};
use super::places::{Machine, Place, Places};
use super::service::{Service, TICK};
use super::session::Session;
use super::vsock;
use super::wire::{Wire, ready};

/// How long a stranger has to greet.
const GREETING_LIMIT: Duration = Duration::from_secs(5);
/// How long a refused client has to read the reason.
const LINGER: Duration = Duration::from_millis(500);

/// One end of a connection.
#[derive(Clone, Copy)]
pub(super) enum Endpoint {
    Tcp(SocketAddr),
    Vsock { cid: u32, port: u32 },
}

impl Endpoint {
    pub fn of(address: &SockAddr) -> Option<Self> {
        let vsock = address.as_vsock_address().map(|(cid, port)| Self::Vsock { cid, port });
        vsock.or(address.as_socket().map(Self::Tcp))
    }

    fn machine(self) -> Machine {
        match self {
            Self::Tcp(address) => Machine::Ip(address.ip()),
            Self::Vsock { cid, .. } => Machine::Cid(cid),
        }
    }

    /// Without a key: why the peer here, at the other end of `stream`, is not served.
    fn objection(self, stream: &Socket) -> Option<Fault> {
        match self {
            Self::Tcp(peer) => {
                let us = stream.local_addr().ok().and_then(|us| us.as_socket());
                let owner = us.and_then(|us| Sockets::now().owner_of_peer(peer, us));
                (!owner.is_some_and(is_trusted)).then_some(Fault::OtherUser)
            }
            Self::Vsock { cid, port } => {
                (!vsock::is_privileged(cid, port)).then_some(Fault::NotHostsRoot)
            }
        }
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::Tcp(address) => address.fmt(f),
            Self::Vsock { cid: libc::VMADDR_CID_ANY, port } => write!(f, "vsock port {port}"),
            Self::Vsock { cid, port } => write!(f, "vsock:{cid}:{port}"),
        }
    }
}

pub(super) fn serve(service: &Service, listener: &Socket) {
    let places = Places::default();
    std::thread::scope(|scope| {
        while !service.is_closing() {
            match listener.accept() {
                Ok((stream, peer)) => {
                    let Some(peer) = Endpoint::of(&peer) else { continue };
                    let stream = Arc::new(stream);
                    let place = places.enter(&stream, peer.machine());
                    // Without a thread the connection is closed, and its client may try again.
                    let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
                        serve_connection(service, &stream, peer, place)
                    });
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let _ = ready(listener, PollFlags::IN, TICK);
                }
                // Out of descriptors, say. That passes as clients leave.
                Err(_) => std::thread::sleep(TICK),
            }
        }
    });
}

fn serve_connection(
    service: &Service,
    stream: &Socket,
    peer: Endpoint,
    mut place: Place<'_>,
) -> io::Result<()> {
    if matches!(peer, Endpoint::Tcp(_)) {
        stream.set_tcp_nodelay(true)?;
    }
    let mut link = Link::new(Wire::duplex(stream.try_clone()?, service.options.timeout)?);
    let name = peer.to_string();
    let mut session = Session::new(service, &mut link, &name, MAX_DATA);
    let objection = if service.options.key.is_some() { None } else { peer.objection(stream) };
    let fault = objection.unwrap_or_else(|| {
        converse(&mut session, &mut place, GREETING_LIMIT.min(service.options.timeout))
    });
    session.refuse(&fault);

    // Closing with input unread would reset the connection, and take the reason with it.
    stream.shutdown(Shutdown::Write)?;
    link.wire.skips_noise = true;
    let start = Instant::now();
    while start.elapsed() < LINGER && link.wire.receive(TICK).is_ok() {}
    Ok(())
}

/// Runs a session, and returns what ended it.
fn converse(session: &mut Session<'_>, place: &mut Place<'_>, greeting_limit: Duration) -> Fault {
    let first_request = session.greet(greeting_limit).and_then(|()| {
        place.note_greeting();
        let request = session.next_request()?;
        place.become_client()?;
        session.answer(request)
    });
    match first_request {
        Ok(()) => session.answer_all(),
        Err(fault) => fault,
    }
}
