//! The agent's side of one session.

use std::time::{Duration, Instant};

use super::Agent;
use super::agent::TICK;
use super::job::Job;
use super::link::{Link, Received};
use super::protocol::{HEARTBEAT, Reply, Request};
use super::wire::Fault;

pub(super) struct Session<'a> {
    pub agent: &'a Agent,
    pub link: &'a mut Link,
    /// Who is at the other end, for the log.
    pub peer: &'a str,
    /// The most bytes of a stream in one frame.
    pub frame_bytes: usize,
}

impl Session<'_> {
    /// Answers requests until the link fails or is closed.
    pub fn run(&mut self) -> Fault {
        loop {
            if let Err(fault) = self.next_request().and_then(|request| self.answer(request)) {
                return fault;
            }
        }
    }

    fn log(&self, text: impl std::fmt::Display) {
        (self.agent.options.log)(&format!("{}: {text}", self.peer));
    }

    fn next_request(&mut self) -> Result<Request, Fault> {
        let start = Instant::now();
        while !self.agent.is_closing() {
            match self.link.receive(TICK)? {
                Received::Message(request) => return Ok(request),
                Received::Data(_) => return Err(Fault::Garbage),
                _ if start.elapsed() > self.agent.options.timeout => return Err(Fault::Silent),
                Received::Nothing => {}
            }
        }
        Err(Fault::Closed)
    }

    fn answer(&mut self, request: Request) -> Result<(), Fault> {
        let (agent, mut start) = (self.agent, 0);
        let job = match request {
            Request::Received { .. } | Request::Done => return Ok(()),
            Request::List { sources, filter } => match agent.list(sources, &filter) {
                Ok(providers) => return self.link.send(&Reply::Providers(providers)),
                Err(error) => Err(error),
            },
            Request::Record { plan, file } => agent.record(*plan, file.as_deref()).inspect(|job| {
                self.log(format_args!("recording {:?}", job.state().report.providers));
            }),
            Request::Fetch { file } => agent.fetch(&file),
            Request::Resume { token, offset } => {
                start = offset;
                agent.find(&token)
            }
        };
        let job = match job {
            Ok(job) => job,
            Err(error) => {
                self.log(format_args!("refused: {error}"));
                return self.link.send(&Reply::Refused(error.to_string()));
            }
        };
        let session = {
            let mut state = job.state();
            (state.session, state.alone_since) = (state.session + 1, None);
            state.session
        };
        let result = self.stream(&job, session, start);
        if result.is_ok() {
            agent.forget(&job);
        } else if let mut state = job.state()
            && state.session == session
        {
            state.alone_since = Some(Instant::now());
        }
        result
    }

    /// Sends the job's stream from `sent` on, until the client is done with it.
    fn stream(&mut self, job: &Job, session: u64, mut sent: u64) -> Result<(), Fault> {
        let report = job.state().report.clone();
        self.link.send(&Reply::Started { token: job.token, report })?;
        job.spool.acknowledge(sent);
        let (mut data, mut beat, mut has_told_end) = (Vec::new(), Instant::now(), false);
        let mut wait = Duration::ZERO;
        while !self.agent.is_closing() && job.state().session == session {
            while let Received::Message(request) = self.link.receive(std::mem::take(&mut wait))? {
                match request {
                    Request::Received { offset, stop } => {
                        job.spool.acknowledge(offset.min(sent));
                        job.state().must_stop |= stop;
                    }
                    Request::Done => return Ok(()),
                    _ => return Err(Fault::Invalid("a request came during a recording".into())),
                }
            }
            if self.link.wire.heard.elapsed() > self.agent.options.timeout {
                return Err(Fault::Silent);
            }

            // The outcome first: after it, the spool only empties.
            let outcome = job.state().outcome.clone();
            let is_delivered = job.spool.is_empty();
            let limit = if is_delivered && outcome.is_none() { TICK / 5 } else { Duration::ZERO };
            if !job.spool.copy(sent, self.frame_bytes, limit, &mut data) {
                return Err(Fault::Invalid(format!("the stream does not hold offset {sent}")));
            } else if !data.is_empty() {
                self.link.send_data(&data)?;
                sent += data.len() as u64;
            } else if let Some(outcome) = outcome.filter(|_| is_delivered && !has_told_end) {
                let report = job.state().report.clone();
                self.link.send(&outcome.map_or_else(Reply::Refused, |()| Reply::Ended(report)))?;
                has_told_end = true;
            } else if limit.is_zero() {
                wait = TICK / 5;
            }
            if beat.elapsed() >= HEARTBEAT && !has_told_end {
                // Lists are told at the start and the end, to spare a slow link.
                let report = job.state().report.clone();
                let report = crate::Report { providers: vec![], warnings: vec![], ..report };
                self.link.send(&Reply::Progress(report))?;
                beat = Instant::now();
            }
        }
        Err(Fault::Closed)
    }
}
