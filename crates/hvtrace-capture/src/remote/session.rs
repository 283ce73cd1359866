//! The agent's side of one session.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::error::Fault;
use super::job::{Job, Turn};
use super::link::{Link, Received};
use super::protocol::{HEARTBEAT, Reply, Request};
use super::service::{Service, TICK};
use crate::{Error, Report};

/// How long a stream with nothing to send waits, for its job or for its client.
const IDLE_WAIT: Duration = Duration::from_millis(10);

pub(super) struct Session<'a> {
    service: &'a Service,
    link: &'a mut Link,
    /// Who is at the other end, for the log.
    peer: &'a str,
    /// The most bytes of a stream in one frame.
    frame_bytes: usize,
}

impl<'a> Session<'a> {
    pub fn new(
        service: &'a Service,
        link: &'a mut Link,
        peer: &'a str,
        frame_bytes: usize,
    ) -> Self {
        Self { service, link, peer, frame_bytes }
    }

    /// Runs it from the greeting on, and returns what ended it.
    pub fn run(&mut self, greeting_limit: Duration) -> Fault {
        match self.greet(greeting_limit) {
            Ok(()) => self.answer_all(),
            Err(fault) => fault,
        }
    }

    /// Waits up to `limit` for the client's greeting, and answers it.
    pub fn greet(&mut self, limit: Duration) -> Result<(), Fault> {
        self.link.accept(self.service.options.key.as_ref(), limit)
    }

    /// Answers requests until the link fails or is closed.
    pub fn answer_all(&mut self) -> Fault {
        loop {
            if let Err(fault) = self.next_request().and_then(|request| self.answer(request)) {
                return fault;
            }
        }
    }

    /// Tells the log, and the client if it still listens, why the session is over.
    pub fn refuse(&mut self, fault: &Fault) {
        if matches!(fault, Fault::Closed) {
            return;
        }
        self.log(format_args!("refused: {fault}"));
        let usual_limit = std::mem::replace(&mut self.link.wire.write_limit, TICK);
        self.link.refuse(&fault.to_string());
        self.link.wire.write_limit = usual_limit;
    }

    pub fn next_request(&mut self) -> Result<Request, Fault> {
        let start = Instant::now();
        while !self.service.is_closing() {
            match self.link.receive(TICK)? {
                Received::Message(request) => return Ok(request),
                Received::Data(_) => return Err(Fault::Garbage),
                _ if start.elapsed() > self.service.options.timeout => return Err(Fault::Silent),
                Received::Nothing => {}
            }
        }
        Err(Fault::Closed)
    }

    pub fn answer(&mut self, request: Request) -> Result<(), Fault> {
        let service = self.service;
        match request {
            // Left over from a job that has ended.
            Request::Received { .. } | Request::Done => Ok(()),
            Request::List { sources, filter } => match service.list(*sources, &filter) {
                Ok(providers) => self.link.send(&Reply::Providers(providers)),
                Err(error) => self.decline(&error),
            },
            Request::Record { plan, file } => {
                let job = service.record(*plan, file.as_deref());
                if let Ok(job) = &job {
                    self.log(format_args!("recording {:?}", job.report().providers));
                }
                self.serve_job(job, 0)
            }
            Request::Fetch { file } => self.serve_job(service.fetch(&file), 0),
            Request::Resume { token, offset } => self.serve_job(service.find(&token), offset),
        }
    }

    fn log(&self, text: impl std::fmt::Display) {
        (self.service.options.log)(&format!("{}: {text}", self.peer));
    }

    /// Refuses one request. The session goes on.
    fn decline(&mut self, error: &Error) -> Result<(), Fault> {
        let reason = (self.service.options.explain)(error);
        self.log(format_args!("refused: {reason}"));
        self.link.send(&Reply::Refused(reason))
    }

    fn serve_job(&mut self, job: Result<Arc<Job>, Error>, offset: u64) -> Result<(), Fault> {
        let job = match job {
            Ok(job) => job,
            Err(error) => return self.decline(&error),
        };
        let turn = job.begin_turn();
        let result = self.stream(&job, turn, offset);
        match result {
            Ok(()) => self.service.forget(&job),
            Err(_) => job.end_turn(turn),
        }
        result
    }

    /// Sends the job's stream from `sent` on, until the client is done with it.
    fn stream(&mut self, job: &Job, turn: Turn, mut sent: u64) -> Result<(), Fault> {
        self.link.send(&Reply::Started { token: job.token, report: job.report() })?;
        job.outbox.acknowledge(sent);
        let mut data = Vec::new();
        let mut last_heartbeat = Instant::now();
        let mut has_sent_end = false;
        let mut wait_for_client = Duration::ZERO;
        while !self.service.is_closing() && job.is_latest(turn) {
            if self.hear_client(job, sent, std::mem::take(&mut wait_for_client))? {
                return Ok(());
            }

            // The outcome first: after it, the outbox only empties.
            let outcome = job.outcome();
            let is_delivered = job.outbox.is_empty();
            let awaits_job = is_delivered && outcome.is_none();
            let wait_for_job = if awaits_job { IDLE_WAIT } else { Duration::ZERO };
            if !job.outbox.copy(sent, self.frame_bytes, wait_for_job, &mut data) {
                return Err(Fault::NoSuchOffset(sent));
            }
            match outcome {
                _ if !data.is_empty() => {
                    self.link.send_data(&data)?;
                    sent += data.len() as u64;
                }
                Some(outcome) if is_delivered && !has_sent_end => {
                    let end = outcome.map_or_else(Reply::Refused, |()| Reply::Ended(job.report()));
                    self.link.send(&end)?;
                    has_sent_end = true;
                }
                _ if !awaits_job => wait_for_client = IDLE_WAIT,
                _ => {}
            }

            if last_heartbeat.elapsed() >= HEARTBEAT && !has_sent_end {
                // The lists are sent only at the start and the end, to spare a slow link.
                let report = Report { providers: vec![], warnings: vec![], ..job.report() };
                self.link.send(&Reply::Progress(report))?;
                last_heartbeat = Instant::now();
            }
        }
        Err(Fault::Closed)
    }

    /// Takes what the client has said, after waiting up to `wait` for its first word. Returns
    /// whether it is done with the job.
    fn hear_client(&mut self, job: &Job, sent: u64, mut wait: Duration) -> Result<bool, Fault> {
        while let Received::Message(request) = self.link.receive(std::mem::take(&mut wait))? {
            match request {
                Request::Received { offset, stop } => {
                    job.outbox.acknowledge(offset.min(sent));
                    if stop {
                        job.stop();
                    }
                }
                Request::Done => return Ok(true),
                _ => return Err(Fault::Busy),
            }
        }
        if self.link.wire.last_heard.elapsed() > self.service.options.timeout {
            return Err(Fault::Silent);
        }
        Ok(false)
    }
}
