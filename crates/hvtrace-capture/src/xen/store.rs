//! Reads keys from xenstore, which is where domains' names are.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

const READ: u32 = 2;
/// The protocol's own limit.
const LONGEST_REPLY: usize = 4096;
const PATIENCE: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };

pub struct Store(File);

impl Store {
    /// Through the daemon's socket, or through the kernel if xenstore runs in another domain.
    pub fn connect(devices: &Path) -> io::Result<Self> {
        match UnixStream::connect("/var/run/xenstored/socket") {
            Ok(socket) => Ok(Self(OwnedFd::from(socket).into())),
            Err(_) => File::options().read(true).write(true).open(devices.join("xenbus")).map(Self),
        }
    }

    /// `None` if the domain has no name yet, or has gone. After an error the connection is useless.
    pub fn domain_name(&mut self, domain: u16) -> io::Result<Option<String>> {
        let key = format!("/local/domain/{domain}/name\0");
        let header = [READ, 0, 0, key.len() as u32].map(u32::to_ne_bytes);
        self.0.write_all(&[header.as_flattened(), key.as_bytes()].concat())?;

        let mut header = [[0; 4]; 4];
        self.receive(header.as_flattened_mut())?;
        let [kind, _request, _transaction, length] = header.map(u32::from_ne_bytes);
        if length as usize > LONGEST_REPLY {
            return Err(io::Error::other("its reply is too long"));
        }
        let mut value = vec![0; length as usize];
        self.receive(&mut value)?;
        Ok((kind == READ).then(|| String::from_utf8_lossy(&value).into_owned()))
    }

    /// A stuck xenstore may be the very thing that is being traced, so this gives up.
    fn receive(&mut self, mut rest: &mut [u8]) -> io::Result<()> {
        while !rest.is_empty() {
            if rustix::io::retry_on_intr(|| {
                poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&PATIENCE))
            })? == 0
            {
                return Err(io::ErrorKind::TimedOut.into());
            }
            match self.0.read(rest)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                read => rest = &mut rest[read..],
            }
        }
        Ok(())
    }
}
