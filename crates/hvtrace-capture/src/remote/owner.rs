//! Which user is at the other end of a connection on loopback.
//!
//! Pools are private to their owner, and loopback is open to every user of the machine. So without
//! a key, each side deals only with its own user and with root.

use std::net::{IpAddr, SocketAddr};

/// The state `TCP_LISTEN`, as the kernel prints it.
const LISTENING: &str = "0A";

/// The open TCP sockets of this machine at one moment.
pub(super) struct Sockets(Vec<Socket>);

struct Socket {
    local: SocketAddr,
    remote: SocketAddr,
    is_listening: bool,
    owner: u32,
}

/// Whether `user` is the one who runs this process, or root.
pub(super) fn is_trusted(user: u32) -> bool {
    user == 0 || user == rustix::process::geteuid().as_raw()
}

pub(super) fn is_loopback(address: &SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

impl Sockets {
    pub fn now() -> Self {
        // A kernel without IPv6 lacks the second table.
        let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(std::fs::read_to_string);
        Self::parse(&tables.into_iter().flatten().collect::<String>())
    }

    fn parse(table: &str) -> Self {
        Self(table.lines().filter_map(Socket::parse).collect())
    }

    /// The user whose socket at `peer` is connected to ours at `us`.
    pub fn owner_of_peer(&self, peer: SocketAddr, us: SocketAddr) -> Option<u32> {
        let mut sockets = self.0.iter();
        let found = sockets.find(|it| it.local == canonical(peer) && it.remote == canonical(us));
        found.map(|socket| socket.owner)
    }

    /// The users who have accepted our connection to `server`, or still may. Until it is accepted
    /// a connection has no owner, and any listener that fits may be about to take it.
    pub fn owners_of_server(&self, server: SocketAddr, us: SocketAddr) -> Vec<u32> {
        if let Some(owner) = self.owner_of_peer(server, us) {
            return vec![owner];
        }
        let listeners = self.0.iter().filter(|socket| socket.listens_on(canonical(server)));
        listeners.map(|socket| socket.owner).collect()
    }
}

impl Socket {
    fn parse(line: &str) -> Option<Self> {
        let columns: Vec<_> = line.split_whitespace().collect();
        let [_, local, remote, state, _, _, _, owner, _, inode, ..] = columns[..] else {
            return None;
        };
        // A socket that no process has open has no inode, and may show root as its owner.
        if inode == "0" {
            return None;
        }
        Some(Self {
            local: parse_address(local)?,
            remote: parse_address(remote)?,
            is_listening: state == LISTENING,
            owner: owner.parse().ok()?,
        })
    }

    fn listens_on(&self, address: SocketAddr) -> bool {
        let takes_ip = self.local.ip() == address.ip() || self.local.ip().is_unspecified();
        self.is_listening && takes_ip && self.local.port() == address.port()
    }
}

/// The kernel prints an address as 32-bit words in the machine's byte order, then the port.
fn parse_address(column: &str) -> Option<SocketAddr> {
    let (words, port) = column.split_once(':')?;
    let mut bytes = Vec::new();
    for digits in words.as_bytes().chunks(8) {
        let word = u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
        bytes.extend(word.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(version_4) => IpAddr::from(version_4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(&bytes[..]).ok()?),
    };
    Some(canonical(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?)))
}

fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    const TABLE: &str = "sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid
        0: 0100007F:0050 0100007F:1000 01 0:0 0:0 0 33 0 76
        1: 0100007F:1000 0100007F:0050 01 0:0 0:0 0 1000 0 77
        2: 0100007F:1001 0100007F:0050 05 0:0 0:0 0 0 0 0
        3: 0100007F:0050 0100007F:1002 01 0:0 0:0 0 0 0 0
        4: 00000000:0050 00000000:0000 0A 0:0 0:0 0 44 0 78
        5: 0200007F:0050 00000000:0000 0A 0:0 0:0 0 55 0 79";

    fn at(port: u16) -> SocketAddr {
        SocketAddr::from(([127, 0, 0, 1], port))
    }

    #[test]
    fn only_an_open_socket_has_an_owner() {
        let sockets = Sockets::parse(TABLE);
        assert_eq!(sockets.owner_of_peer(at(0x1000), at(0x50)), Some(1000));
        assert_eq!(sockets.owner_of_peer(at(0x1001), at(0x50)), None);
    }

    #[test]
    fn a_connection_that_is_not_yet_accepted_belongs_to_the_listener_and_not_to_root() {
        let sockets = Sockets::parse(TABLE);
        assert_eq!(sockets.owners_of_server(at(0x50), at(0x1000)), [33]);
        assert_eq!(sockets.owners_of_server(at(0x50), at(0x1002)), [44]);
        assert!(sockets.owners_of_server(at(0x51), at(0x1002)).is_empty());
    }
}
