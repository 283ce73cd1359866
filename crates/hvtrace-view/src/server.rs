//! HTTP on loopback, for one page. It serves no file but those built in.
//!
//! Other users of the machine, and other pages in the browser, can reach the port too. So every
//! address starts with a random token, and the `Host` must be a name of loopback: a name that a
//! stranger's DNS points here is refused.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::Viewer;
use crate::error::{Error, Result};
use crate::pass::Wanted;
use crate::query::Query;

const MOST_CONNECTIONS: usize = 64;
const LONGEST_REQUEST: usize = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(30);
const HEADERS: &str = "Cache-Control: no-store\r\n\
    Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'\r\n\
    Cross-Origin-Resource-Policy: same-origin\r\n\
    Referrer-Policy: no-referrer\r\n\
    X-Content-Type-Options: nosniff\r\n";

/// A port on loopback, and the token that opens it.
pub struct Server {
    listener: TcpListener,
    port: u16,
    token: String,
}

pub(crate) struct Request {
    is_get: bool,
    pub host: String,
    pub target: String,
}

impl Server {
    /// Listens on `port`, or on any free one if that is 0.
    pub fn bind(port: u16) -> Result<Self> {
        let bind = || {
            let (listener, mut token) = (TcpListener::bind((Ipv4Addr::LOCALHOST, port))?, [0; 16]);
            getrandom::fill(&mut token).map_err(|cause| io::Error::other(cause.to_string()))?;
            let token = format!("{:032x}", u128::from_le_bytes(token));
            Ok(Self { port: listener.local_addr()?.port(), listener, token })
        };
        bind().map_err(|cause| Error::Listen(port, cause))
    }

    /// What to open in a browser.
    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    /// Answers requests for ever.
    pub fn serve(&self, viewer: &Viewer) -> ! {
        // Relaxed: it guards no other data.
        let open = &AtomicUsize::new(0);
        thread::scope(|scope| {
            loop {
                match self.listener.accept() {
                    Ok((stream, _)) if open.load(Ordering::Relaxed) < MOST_CONNECTIONS => {
                        open.fetch_add(1, Ordering::Relaxed);
                        let converse = move || {
                            // A client that has gone needs no answer.
                            let _ = self.converse(viewer, &Arc::new(stream));
                            open.fetch_sub(1, Ordering::Relaxed);
                        };
                        if thread::Builder::new().spawn_scoped(scope, converse).is_err() {
                            open.fetch_sub(1, Ordering::Relaxed);
                        }
                    }
                    _ => thread::sleep(Duration::from_millis(10)),
                }
            }
        })
    }

    fn converse(&self, viewer: &Viewer, stream: &Arc<TcpStream>) -> io::Result<()> {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.set_nodelay(true)?;
        let watched = Arc::clone(stream);
        let wanted: Wanted = Arc::new(move || !has_hung_up(&watched));
        let refuse = |status, text: &str| {
            respond(stream, status, "text/plain; charset=utf-8", text.as_bytes())
        };
        let mut unread = Vec::new();
        loop {
            let Some(request) = read_request(&**stream, &mut unread)? else {
                return refuse("400 Bad Request", "This is no HTTP request, or it is too long.");
            };
            if !is_loopback(&request.host) {
                return refuse("403 Forbidden", "Open this page as 127.0.0.1 or localhost.");
            }
            let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
            let Some(route) = self.route_of(path) else {
                return refuse(
                    "403 Forbidden",
                    "Open the whole address that hvtrace view printed.",
                );
            };
            if !request.is_get {
                return refuse("405 Method Not Allowed", "Only GET is understood.");
            }
            match viewer.route(route, &Query::parse(query), &wanted) {
                // The analysis was cut short, so its result is wrong.
                _ if !wanted() => return Ok(()),
                Some(Ok((kind, body))) => respond(stream, "200 OK", kind, &body)?,
                Some(Err(Error::Invalid(text))) => refuse("400 Bad Request", &text)?,
                Some(Err(error)) => refuse("500 Internal Server Error", &error.to_string())?,
                None => refuse("404 Not Found", "There is no such page.")?,
            }
        }
    }

    /// What follows the token. The time that this takes tells nothing of the token.
    fn route_of<'a>(&self, path: &'a str) -> Option<&'a str> {
        let (token, route) = path.strip_prefix('/')?.split_once('/')?;
        let difference = token.bytes().zip(self.token.bytes()).fold(0, |all, (a, b)| all | a ^ b);
        (token.len() == self.token.len() && difference == 0).then_some(route)
    }
}

/// The port is not checked, because a tunnel changes it.
pub(crate) fn is_loopback(host: &str) -> bool {
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|own| own.eq_ignore_ascii_case(name))
}

/// A browser closes the connection of a request that it no longer wants, and sends nothing else.
fn has_hung_up(stream: &TcpStream) -> bool {
    let at_once = Timespec { tv_sec: 0, tv_nsec: 0 };
    poll(&mut [PollFd::new(stream, PollFlags::IN)], Some(&at_once)).is_ok_and(|ready| ready > 0)
        && !matches!(stream.peek(&mut [0]), Ok(1..))
}

/// `None` if it is malformed.
pub(crate) fn read_request(
    mut stream: impl Read,
    unread: &mut Vec<u8>,
) -> io::Result<Option<Request>> {
    loop {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(unread) {
            Ok(httparse::Status::Complete(length)) => {
                let host = request.headers.iter().find(|it| it.name.eq_ignore_ascii_case("host"));
                let request = Request {
                    is_get: request.method == Some("GET"),
                    host: String::from_utf8_lossy(host.map_or(&[], |it| it.value)).into_owned(),
                    target: request.path.unwrap_or_default().into(),
                };
                unread.drain(..length);
                return Ok(Some(request));
            }
            Ok(httparse::Status::Partial) if unread.len() < LONGEST_REQUEST => {}
            _ => return Ok(None),
        }
        let mut piece = [0; 4096];
        match stream.read(&mut piece)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            length => unread.extend(&piece[..length]),
        }
    }
}

fn respond(mut stream: &TcpStream, status: &str, kind: &str, body: &[u8]) -> io::Result<()> {
    let length = body.len();
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\n{HEADERS}\r\n"
    );
    stream.write_all(head.as_bytes())?;
    stream.write_all(body)
}
