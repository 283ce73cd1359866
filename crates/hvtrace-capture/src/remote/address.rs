//! Where an agent is, as users write it.

use std::fmt;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::str::FromStr;

use rustix::fs::{FlockOperation, Mode, OFlags, flock};
use rustix::termios::{self, ControlModes, InputModes, OptionalActions, QueueSelector};

/// The agent's TCP or vsock port, unless another is given.
pub const DEFAULT_PORT: u16 = 7447;

/// Where a client finds an agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// `HOST` or `HOST:PORT`.
    Tcp(String, u16),
    /// `ssh://[USER@]HOST[:PORT][/PATH/TO/hvtrace]`: starts an agent there, with no open port.
    Ssh {
        /// `HOST` or `USER@HOST`.
        destination: String,
        /// The port of the ssh server.
        port: Option<u16>,
        /// The binary on the target.
        program: String,
    },
    /// `serial:PATH[@BAUD]`.
    Serial(SerialPort),
    /// `vsock:CID[:PORT]`: a guest of this machine.
    Vsock {
        /// The guest's context id.
        cid: u32,
        /// The agent's port.
        port: u32,
    },
    /// `vsock:PATH[:PORT]`: a guest behind a VMM's Unix socket, as in Firecracker.
    VsockBridge {
        /// The socket.
        path: PathBuf,
        /// The agent's port.
        port: u32,
    },
}

/// `PATH[@BAUD]`: a terminal device, a virtio port, or the socket at an emulator's end of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SerialPort {
    path: PathBuf,
    baud: Option<u32>,
}

impl FromStr for SerialPort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let with_baud = text.rsplit_once('@').map(|(path, baud)| (path, baud.parse().ok()));
        let (path, baud) = with_baud.filter(|(_, baud)| baud.is_some()).unwrap_or((text, None));
        if path.is_empty() || baud == Some(0) {
            return Err(format!("`{text}` is not PATH or PATH@BAUD"));
        }
        Ok(Self { path: path.into(), baud })
    }
}

impl fmt::Display for SerialPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

impl SerialPort {
    pub(crate) fn open(&self) -> io::Result<OwnedFd> {
        let kind = std::fs::metadata(&self.path)?.file_type();
        if kind.is_socket() {
            return Ok(UnixStream::connect(&self.path)?.into());
        } else if !kind.is_char_device() {
            return Err(io::Error::other("it is neither a serial device nor a socket"));
        }
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let port = rustix::fs::open(&self.path, flags, Mode::empty())?;
        flock(&port, FlockOperation::NonBlockingLockExclusive)
            .map_err(|_| io::Error::other("another program is using it"))?;
        if let Ok(mut modes) = termios::tcgetattr(&port) {
            modes.make_raw();
            modes.input_modes -= InputModes::IXOFF;
            modes.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
            self.baud.map_or(Ok(()), |baud| modes.set_speed(baud))?;
            termios::tcsetattr(&port, OptionalActions::Now, &modes)?;
            termios::tcflush(&port, QueueSelector::IFlush)?;
        }
        Ok(port)
    }
}

/// Splits `HOST`, `HOST:PORT`, `[V6]` or `[V6]:PORT`.
fn host_and_port(text: &str) -> Option<(&str, Option<u16>)> {
    let (host, port) = match text.strip_prefix('[') {
        Some(rest) => rest.split_once(']')?,
        None => text.split_at(text.find(':').unwrap_or(text.len())),
    };
    let port = if port.is_empty() { None } else { Some(port.strip_prefix(':')?.parse().ok()?) };
    let is_plain = |c: char| c.is_alphanumeric() || "._-:%".contains(c);
    (!host.is_empty() && !host.starts_with('-') && host.chars().all(is_plain))
        .then_some((host, port))
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = if let Some(port) = text.strip_prefix("serial:") {
            Some(Self::Serial(port.parse()?))
        } else if let Some(rest) = text.strip_prefix("vsock:") {
            parse_vsock(rest.strip_prefix("//").unwrap_or(rest))
        } else if let Some(rest) = text.strip_prefix("ssh://") {
            parse_ssh(rest)
        } else {
            host_and_port(text)
                .map(|(host, port)| Self::Tcp(host.into(), port.unwrap_or(DEFAULT_PORT)))
        };
        parsed.ok_or_else(|| {
            format!(
                "`{text}` is not HOST[:PORT], ssh://[USER@]HOST[:PORT], vsock:CID[:PORT] or \
                 serial:PATH"
            )
        })
    }
}

fn parse_ssh(text: &str) -> Option<Address> {
    let (authority, path) = text.split_at(text.find('/').unwrap_or(text.len()));
    let (user, host) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    // ssh would take it for an option.
    if user.starts_with('-') {
        return None;
    }
    let (host, port) = host_and_port(host)?;
    let program = if path.len() > 1 { path } else { "hvtrace" };
    Some(Address::Ssh { destination: format!("{user}{host}"), port, program: program.into() })
}

/// A path is told from a mistyped number by its slash.
fn parse_vsock(text: &str) -> Option<Address> {
    let (guest, port) = match text.rsplit_once(':') {
        Some((guest, port)) if !port.contains('/') => (guest, port.parse().ok()?),
        _ => (text, DEFAULT_PORT.into()),
    };
    if guest.contains('/') {
        return Some(Address::VsockBridge { path: guest.into(), port });
    }
    Some(Address::Vsock { cid: guest.parse().ok()?, port })
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Ssh { destination, .. } => write!(f, "ssh://{destination}"),
            Self::Serial(port) => write!(f, "serial:{port}"),
            Self::Vsock { cid, port } => write!(f, "vsock:{cid}:{port}"),
            Self::VsockBridge { path, port } => write!(f, "vsock:{}:{port}", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_parsed_and_none_becomes_an_option_of_ssh() {
        assert_eq!("[::1]:9".parse(), Ok(Address::Tcp("::1".into(), 9)));
        assert_eq!("board".parse(), Ok(Address::Tcp("board".into(), DEFAULT_PORT)));
        let (destination, program) = ("me@board".into(), "/opt/hvtrace".into());
        let ssh = Address::Ssh { destination, port: Some(22), program };
        assert_eq!("ssh://me@board:22/opt/hvtrace".parse(), Ok(ssh));
        let port = SerialPort { path: "/dev/ttyS1".into(), baud: Some(9600) };
        assert_eq!("serial:/dev/ttyS1@9600".parse(), Ok(Address::Serial(port)));
        assert_eq!("vsock:3".parse(), Ok(Address::Vsock { cid: 3, port: 7447 }));
        assert_eq!("vsock://3:70000".parse(), Ok(Address::Vsock { cid: 3, port: 70_000 }));
        let bridge = Address::VsockBridge { path: "./v.sock".into(), port: 9 };
        assert_eq!("vsock:./v.sock:9".parse(), Ok(bridge));
        for bad in ["vsock:", "vsock:web", "vsock:3:", "vsock:3:x"] {
            assert!(bad.parse::<Address>().is_err(), "{bad}");
        }
        for bad in
            ["", "a:b", "a:99999", "ssh://", "ssh://-oX=y", "ssh://-o@a", "ftp://a", "serial:"]
        {
            assert!(bad.parse::<Address>().is_err(), "{bad}");
        }
    }
}
