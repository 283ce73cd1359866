//! The messages of a session. Between them, the agent sends the bytes of a stream.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Filter, Plan, Provider, Report, Sources};

/// How long either side bears a silent link, unless it is told otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// During a job, each side says something this often.
pub(super) const HEARTBEAT: Duration = Duration::from_millis(200);

/// Names a job, so that a client can come back to it. It cannot be guessed.
pub(super) type Token = [u8; 16];

/// From the client.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    /// Apply the filter, then list.
    List { sources: Box<Sources>, filter: Filter },
    /// Record into the stream, or into a file in the agent's directory.
    Record { plan: Box<Plan>, file: Option<String> },
    /// Send a file from the agent's directory.
    Fetch { file: String },
    /// Go on with a job's stream from `offset`.
    Resume { token: Token, offset: u64 },
    /// The client has this much of the stream, and may want the recording stopped.
    Received { offset: u64, stop: bool },
    /// The client needs the job no longer.
    Done,
}

/// From the agent.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reply {
    Providers(Vec<Provider>),
    Started {
        token: Token,
        report: Report,
    },
    Progress(Report),
    /// The client has the whole stream.
    Ended(Report),
    /// The request cannot be met, or the job has failed.
    Refused(String),
}
