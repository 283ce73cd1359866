//! Why a link is of no more use, and why an agent or its client gives up.

use std::io;
use std::path::PathBuf;

use rustix::io::Errno;

/// A failure of an agent or of its client.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum RemoteError {
    #[error("listening on {address} needs a key")]
    ListeningNeedsKey { address: String },
    #[error("{address} is not on loopback, so it needs a key")]
    ConnectingNeedsKey { address: String },
    #[error("{address} belongs to user {owner}, and without a key only you and root are trusted")]
    UntrustedListener { address: String, owner: u32 },
    #[error(
        "cannot tell who listens on {address}, and without a key only you and root are trusted"
    )]
    UnknownListener { address: String },
    #[error("without a key, only root can reach {address}")]
    VsockNeedsRoot { address: String },
    #[error("standard input or output is a terminal, not a pipe")]
    StdioIsTerminal,
    #[error("other users can use {path}: run `chmod 600 {path}`", path = .0.display())]
    KeyIsNotPrivate(PathBuf),
    #[error("{} is no key, which is 64 hexadecimal digits", .0.display())]
    NotAKey(PathBuf),

    #[error(
        "no agent started at {address}; if hvtrace is not on the PATH there, write \
         {address}/PATH/TO/hvtrace"
    )]
    NotStartedBySsh { address: String },
    #[error("no agent started at {address}: {complaint}")]
    SshFailed { address: String, complaint: String },
    #[error("no agent answers at {address}")]
    NoAnswer { address: String },
    #[error("{address}: {fault}")]
    Link { address: String, fault: Fault },
    #[error("{address}: {reason}")]
    JobFailed { address: String, reason: String },
    #[error("{address}: the link was cut ({fault}) after {received} bytes, and {resume}")]
    Cut { address: String, fault: Fault, resume: ResumeError, received: u64 },
    #[error("interrupted")]
    Aborted,
    #[error("{cause}; what had arrived can be read in {}", kept.display())]
    PartlyFetched { cause: Box<dyn std::error::Error + Send + Sync>, kept: PathBuf },

    // An agent's refusals of a request, in which "it" is the agent.
    #[error("it does not serve the pool {0}")]
    PoolNotServed(String),
    #[error("it does not connect to other agents")]
    NoGuests,
    #[error("it has no directory for files")]
    NoDirectory,
    #[error("an agent reads no stream; record {0} where it arrives")]
    NoStreams(String),
    #[error("`{name}` is no file in the agent's directory: {why}")]
    OutsideDirectory { name: String, why: &'static str },
    #[error("it has given the recording up, or has been restarted")]
    UnknownJob,
    #[error("it is already running {0} recordings")]
    TooManyJobs(usize),
}

/// Why a transfer could not go on after a cut.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum ResumeError {
    #[error("ssh cannot resume it")]
    ThroughSsh,
    #[error("the agent says {0}")]
    Refused(String),
    #[error("did not come back ({0})")]
    StillDown(Fault),
}

/// Why a link is of no more use. An agent sends the text to its client, so "it" is the agent.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Fault {
    #[error("the other side closed the link")]
    Closed,
    #[error("the other side was silent for too long")]
    Silent,
    #[error("the other side took no data for too long")]
    Stalled,
    #[error("what arrived is not hvtrace's protocol")]
    Garbage,
    #[error("a frame of {bytes} bytes is over the limit of {limit}")]
    FrameTooLong { bytes: usize, limit: usize },
    #[error("a frame was damaged on the way")]
    Damaged,
    #[error("the other side started again")]
    Restarted,
    #[error("it speaks version {0} of the protocol: use one build")]
    OtherVersion(u8),
    #[error("it needs a key")]
    KeyMissing,
    #[error("it has no key: give it one, or connect without")]
    KeyUnexpected,
    #[error("the key is wrong, or a message was altered")]
    KeyWrong,
    #[error("the encrypted channel failed: {0}")]
    Cipher(snow::Error),
    #[error("without a key, it serves only root and the user who started it")]
    OtherUser,
    #[error("without a key, it serves only the host's root")]
    NotHostsRoot,
    #[error("it already has {0} clients")]
    TooManyClients(usize),
    #[error("a message is over {0} bytes")]
    MessageTooLong(usize),
    #[error("a message makes no sense: {0}")]
    BadMessage(serde_json::Error),
    #[error("a request came during a recording")]
    Busy,
    #[error("the stream does not hold offset {0}")]
    NoSuchOffset(u64),
    #[error("the agent refused: {0}")]
    Refused(String),
    #[error("{0}")]
    Io(io::Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::PIPE | Errno::CONNRESET => Self::Closed,
            other => Self::Io(other.into()),
        }
    }
}

impl From<snow::Error> for Fault {
    fn from(error: snow::Error) -> Self {
        match error {
            snow::Error::Decrypt => Self::KeyWrong,
            other => Self::Cipher(other),
        }
    }
}
