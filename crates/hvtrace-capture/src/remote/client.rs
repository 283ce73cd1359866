//! The host's side: asks an agent, and receives its streams.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use hvtrace_formats::output::{Older, WholeFile};

use super::address::Address;
use super::dial::{Trust, Tunnel, dial};
use super::error::{Fault, RemoteError, ResumeError};
use super::key::Key;
use super::link::{Link, Received};
use super::protocol::{HEARTBEAT, Reply, Request, Token};
use crate::{Cannot, Control, Error, Filter, Plan, Provider, Report, Result, Sink, Sources, relay};

/// Time enough to type a password for ssh.
const LOGIN: Duration = Duration::from_secs(120);
/// A greeting on a serial line is lost if the agent is not yet there, so it is repeated.
const REPEAT: Duration = Duration::from_secs(1);
/// The largest frame of an untrusted machine's recording, packed or unpacked.
const UNTRUSTED_FRAME_BYTES: u32 = 4 << 20;

/// A connection to an agent.
pub struct Client {
    link: Link,
    /// After `link`, whose pipes have to close first.
    tunnel: Option<Tunnel>,
    address: Address,
    key: Option<Key>,
    trust: Trust,
    timeout: Duration,
}

impl Client {
    /// Connects. `timeout` is how long the agent may be silent, and how long a cut link is tried
    /// again. `sources` tells an agent that is started through ssh which files to serve.
    pub fn connect(
        address: &Address,
        key: Option<Key>,
        trust: Trust,
        sources: &Sources,
        timeout: Duration,
    ) -> Result<Self> {
        let is_ssh = matches!(address, Address::Ssh { .. });
        let key = key.filter(|_| !is_ssh);
        let (wire, tunnel) = dial(address, key.is_some(), trust, &sources.pools, timeout)?;
        let link = Link::new(wire);
        let mut client = Self { link, tunnel, address: address.clone(), key, trust, timeout };
        let limit = if is_ssh { LOGIN.max(timeout) } else { timeout };
        let address = address.to_string();
        match client.greet(limit) {
            Ok(()) => Ok(client),
            Err(Fault::Closed) if is_ssh => {
                match client.tunnel.as_mut().and_then(Tunnel::complaint) {
                    Some(complaint) => Err(RemoteError::SshFailed { address, complaint }.into()),
                    None => Err(RemoteError::NotStartedBySsh { address }.into()),
                }
            }
            Err(Fault::Silent) => Err(RemoteError::NoAnswer { address }.into()),
            Err(fault) => Err(RemoteError::Link { address, fault }.into()),
        }
    }

    /// As [`Sources::list`], on the target.
    pub fn list(&mut self, sources: &Sources, filter: &Filter) -> Result<Vec<Provider>> {
        match self
            .ask(&Request::List { sources: Box::new(sources.clone()), filter: filter.clone() })
        {
            Ok(Reply::Providers(providers)) => Ok(providers),
            other => Err(self.unwanted(other)),
        }
    }

    /// Starts a recording that is streamed.
    pub fn record(&mut self, plan: &Plan) -> Result<Transfer<'_>> {
        self.start(&Request::Record { plan: Box::new(plan.clone()), file: None })
    }

    /// Records into `sink`: the agent's bytes are taken apart again, on a thread of their own.
    pub fn record_into(
        &mut self,
        plan: &Plan,
        sink: Box<dyn Sink>,
        tick: &mut dyn FnMut(&Report) -> Control,
    ) -> Result<Report> {
        let frame_limit = (self.trust == Trust::Untrusted).then_some(UNTRUSTED_FRAME_BYTES);
        let transfer = self.record(plan)?;
        let (reader, mut writer) = io::pipe().cannot("make a pipe")?;
        let relaying = std::thread::spawn(move || relay(reader, frame_limit, sink));
        let report = transfer.run(&mut writer, |report, _| tick(report));
        drop(writer);
        let relayed = relaying.join().map_err(|_| Error::Panicked("the relay"))?;
        relayed.cannot("take the agent's recording")?;
        report
    }

    /// Records into the file `name` in the agent's directory. `tick` is asked a few times a second.
    pub fn record_to_file(
        &mut self,
        plan: &Plan,
        name: &str,
        mut tick: impl FnMut(&Report) -> Control,
    ) -> Result<Report> {
        let request = Request::Record { plan: Box::new(plan.clone()), file: Some(name.into()) };
        self.start(&request)?.run(&mut io::sink(), |report, _| tick(report))
    }

    /// Copies the file `name` from the agent's directory. `tick` is given the bytes received.
    /// A copy that is cut never takes the place of an older file.
    pub fn fetch(
        &mut self,
        name: &str,
        mut copy: WholeFile,
        mut tick: impl FnMut(u64) -> Control,
    ) -> Result<Older> {
        let transfer = self.start(&Request::Fetch { file: name.into() })?;
        let Err(error) = transfer.run(&mut copy, |_, received| tick(received)) else {
            return Ok(copy.commit()?);
        };
        // The target may be gone for good.
        match copy.keep_unfinished() {
            Some(kept) => Err(RemoteError::PartlyFetched { cause: error.into(), kept }.into()),
            None => Err(error),
        }
    }

    fn is_on_line(&self) -> bool {
        matches!(self.address, Address::Serial(_))
    }

    fn greet(&mut self, limit: Duration) -> Result<(), Fault> {
        let start = Instant::now();
        let mut wait = if self.is_on_line() { REPEAT.min(limit) } else { limit };
        loop {
            match self.link.connect(self.key.as_ref(), wait) {
                Err(Fault::Silent) if self.is_on_line() && start.elapsed() < limit => {
                    wait += REPEAT
                }
                Ok(()) if self.trust == Trust::Untrusted => {
                    self.link.distrust();
                    return Ok(());
                }
                result => return result,
            }
        }
    }

    fn ask(&mut self, request: &Request) -> Result<Reply, Fault> {
        self.link.send(request)?;
        // Starting a source can take a while, and the agent says nothing meanwhile.
        let asked = Instant::now();
        while asked.max(self.link.wire.last_heard).elapsed() < 3 * self.timeout {
            match self.link.receive(HEARTBEAT)? {
                Received::Message(reply) => return Ok(reply),
                Received::Data(_) => return Err(Fault::Garbage),
                Received::Nothing => {}
            }
        }
        Err(Fault::Silent)
    }

    /// The error for an answer that is not the one that was asked for.
    fn unwanted(&self, reply: Result<Reply, Fault>) -> Error {
        let fault = match reply {
            Ok(Reply::Refused(reason)) => Fault::Refused(reason),
            Ok(_) => Fault::Garbage,
            Err(fault) => fault,
        };
        RemoteError::Link { address: self.address.to_string(), fault }.into()
    }

    fn start(&mut self, request: &Request) -> Result<Transfer<'_>> {
        match self.ask(request) {
            Ok(Reply::Started { token, report }) => {
                Ok(Transfer { client: self, token, report, received: 0 })
            }
            other => Err(self.unwanted(other)),
        }
    }

    fn reconnect(&mut self) -> Result<(), Fault> {
        let limit = self.timeout.min(5 * REPEAT);
        // A device stays open; the socket of an emulator that has closed it does not.
        if self.is_on_line()
            && let result @ (Ok(()) | Err(Fault::Silent | Fault::Refused(_))) = self.greet(limit)
        {
            return result;
        }
        let dialled = dial(&self.address, self.key.is_some(), self.trust, &[], self.timeout);
        let (wire, _) = dialled.map_err(io::Error::other)?;
        self.link = Link::new(wire);
        self.greet(limit)
    }
}

/// A job that is running on the target.
pub struct Transfer<'a> {
    client: &'a mut Client,
    token: Token,
    /// What the agent last said of it.
    report: Report,
    received: u64,
}

/// Why a transfer has stopped before its end.
enum Break {
    /// The link has failed, and may come back.
    Link(Fault),
    /// The job or the output has failed, or the caller has had enough.
    Final(Error),
}

impl From<Fault> for Break {
    fn from(fault: Fault) -> Self {
        Self::Link(fault)
    }
}

impl Transfer<'_> {
    /// Writes its stream to `out`, across cuts of the link. `tick` is asked at the start and then a
    /// few times a second, with the agent's latest report and the bytes received.
    pub fn run(
        mut self,
        out: &mut dyn Write,
        mut tick: impl FnMut(&Report, u64) -> Control,
    ) -> Result<Report> {
        let result = loop {
            match self.receive(out, &mut tick) {
                Ok(report) => break Ok(report),
                Err(Break::Final(error)) => break Err(error),
                Err(Break::Link(fault)) => {
                    if let Err(resume) = self.resume(&mut tick) {
                        let address = self.client.address.to_string();
                        let received = self.received;
                        return Err(RemoteError::Cut { address, fault, resume, received }.into());
                    }
                }
            }
        };
        // If this is lost, the agent gives the job up by itself.
        let _ = self.client.link.send(&Request::Done);
        result
    }

    fn receive(
        &mut self,
        out: &mut dyn Write,
        tick: &mut dyn FnMut(&Report, u64) -> Control,
    ) -> Result<Report, Break> {
        let mut control = tick(&self.report, self.received);
        let mut last_tick = Instant::now();
        loop {
            let received_before = self.received;
            if let Some(report) = self.take_frame(out)? {
                return Ok(report);
            }
            let is_tick_due = last_tick.elapsed() >= HEARTBEAT / 2;
            if is_tick_due {
                control = tick(&self.report, self.received);
                last_tick = Instant::now();
            }
            if control == Control::Abort {
                return Err(Break::Final(RemoteError::Aborted.into()));
            }
            if is_tick_due || self.received > received_before {
                let stop = control != Control::Continue;
                self.client.link.send(&Request::Received { offset: self.received, stop })?;
            }
        }
    }

    /// Waits briefly for a frame. Returns the last report if the stream has ended.
    fn take_frame(&mut self, out: &mut dyn Write) -> Result<Option<Report>, Break> {
        match self.client.link.receive(HEARTBEAT / 4)? {
            Received::Data(bytes) => {
                out.write_all(bytes).cannot("write the trace").map_err(Break::Final)?;
                self.received += bytes.len() as u64;
            }
            Received::Message(Reply::Progress(report)) => self.report = report,
            Received::Message(Reply::Ended(report)) => return Ok(Some(report)),
            Received::Message(Reply::Refused(reason)) => {
                let address = self.client.address.to_string();
                return Err(Break::Final(RemoteError::JobFailed { address, reason }.into()));
            }
            Received::Message(_) => return Err(Fault::Garbage.into()),
            Received::Nothing => {
                if self.client.link.wire.last_heard.elapsed() > self.client.timeout {
                    return Err(Fault::Silent.into());
                }
            }
        }
        Ok(None)
    }

    fn resume(&mut self, tick: &mut dyn FnMut(&Report, u64) -> Control) -> Result<(), ResumeError> {
        if matches!(self.client.address, Address::Ssh { .. }) {
            return Err(ResumeError::ThroughSsh);
        }
        let start = Instant::now();
        let request = Request::Resume { token: self.token, offset: self.received };
        loop {
            let fault = match self.client.reconnect().and_then(|()| self.client.ask(&request)) {
                Ok(Reply::Started { .. }) => return Ok(()),
                Ok(Reply::Refused(reason)) => return Err(ResumeError::Refused(reason)),
                Ok(_) => Fault::Garbage,
                Err(fault) => fault,
            };
            if start.elapsed() > self.client.timeout
                || tick(&self.report, self.received) == Control::Abort
            {
                return Err(ResumeError::StillDown(fault));
            }
            std::thread::sleep(HEARTBEAT);
        }
    }
}
