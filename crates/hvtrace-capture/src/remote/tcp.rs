//! Serves the clients of a TCP port, each on a thread of its own.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

use super::error::Fault;
use super::link::{Link, MAX_DATA};
use super::owner::{Sockets, is_trusted};
use super::places::{Place, Places};
use super::service::{Service, TICK};
use super::session::Session;
use super::wire::{Wire, ready};

/// How long a stranger has to greet.
const GREETING_LIMIT: Duration = Duration::from_secs(5);
/// How long a refused client has to read the reason.
const LINGER: Duration = Duration::from_millis(500);

pub(super) fn serve(service: &Service, listener: &TcpListener) {
    let places = Places::default();
    std::thread::scope(|scope| {
        while !service.is_closing() {
            match listener.accept() {
                Ok((stream, peer)) => {
                    let stream = Arc::new(stream);
                    let place = places.enter(&stream, peer.ip());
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
    stream: &TcpStream,
    peer: SocketAddr,
    mut place: Place<'_>,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut link = Link::new(Wire::duplex(stream.try_clone()?, service.options.timeout)?);
    let name = peer.to_string();
    let mut session = Session::new(service, &mut link, &name, MAX_DATA);
    let fault = if service.options.key.is_some() || is_trusted_peer(peer, stream.local_addr()?) {
        converse(&mut session, &mut place, GREETING_LIMIT.min(service.options.timeout))
    } else {
        Fault::OtherUser
    };
    session.refuse(&fault);

    // Closing with input unread would reset the connection, and take the reason with it.
    stream.shutdown(Shutdown::Write)?;
    link.wire.skips_noise = true;
    let start = Instant::now();
    while start.elapsed() < LINGER && link.wire.receive(TICK).is_ok() {}
    Ok(())
}

fn is_trusted_peer(peer: SocketAddr, us: SocketAddr) -> bool {
    Sockets::now().owner_of_peer(peer, us).is_some_and(is_trusted)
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
