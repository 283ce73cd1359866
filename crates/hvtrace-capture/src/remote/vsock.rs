//! vsock, which joins a guest to its host without a network.
//!
//! Any user of the host can connect to a guest, but only root can do so from a port below 1024.
//! So an agent without a key serves only such ports, and a client without one asks for such a port.

use std::io::{self, Read, Write};
use std::ops::RangeInclusive;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, Type};

const PRIVILEGED_PORTS: RangeInclusive<u32> = 1..=1023;
/// A VMM's answer is `OK`, a port and a line's end.
const MOST_ANSWER_BYTES: usize = 32;

pub(super) fn listen(port: u32) -> io::Result<Socket> {
    let socket = Socket::new(Domain::VSOCK, Type::STREAM, None)?;
    socket.bind(&SockAddr::vsock(libc::VMADDR_CID_ANY, port))?;
    socket.listen(libc::SOMAXCONN)?;
    Ok(socket)
}

/// Whether a peer is root, on the host or on this machine itself. This machine's own guests are not.
pub(super) fn is_privileged(cid: u32, port: u32) -> bool {
    [libc::VMADDR_CID_HOST, libc::VMADDR_CID_LOCAL].contains(&cid)
        && PRIVILEGED_PORTS.contains(&port)
}

pub(super) fn connect(cid: u32, port: u32, as_root: bool, limit: Duration) -> io::Result<Socket> {
    let socket = Socket::new(Domain::VSOCK, Type::STREAM, None)?;
    if as_root {
        bind_privileged(&socket)?;
    }
    socket.connect_timeout(&SockAddr::vsock(cid, port), limit)?;
    Ok(socket)
}

fn bind_privileged(socket: &Socket) -> io::Result<()> {
    for port in PRIVILEGED_PORTS.rev() {
        match socket.bind(&SockAddr::vsock(libc::VMADDR_CID_ANY, port)) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            outcome => return outcome,
        }
    }
    Err(io::ErrorKind::AddrInUse.into())
}

/// Asks the VMM behind `path` for a connection to its guest's `port`.
pub(super) fn connect_through(path: &Path, port: u32, limit: Duration) -> io::Result<UnixStream> {
    let mut stream = UnixStream::connect(path)?;
    stream.set_read_timeout(Some(limit))?;
    stream.write_all(format!("CONNECT {port}\n").as_bytes())?;
    // Byte by byte, so that nothing of the guest's is taken with it.
    let mut answer = Vec::new();
    let mut byte = [0];
    while !answer.ends_with(b"\n") && answer.len() < MOST_ANSWER_BYTES {
        if stream.read(&mut byte)? == 0 {
            // That is how a VMM says that nothing listens there.
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        answer.extend(byte);
    }
    if !answer.starts_with(b"OK ") {
        return Err(io::Error::other("it is not a VMM's socket for vsock"));
    }
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_a_key_only_the_hosts_root_is_served() {
        assert!(is_privileged(2, 1023));
        assert!(!is_privileged(2, 1024));
        assert!(!is_privileged(3, 1023), "a nested guest's root is nobody here");
    }
}
