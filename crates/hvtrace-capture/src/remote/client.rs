//! The host's side: asks an agent, and receives its streams.

use std::io::Write;
use std::time::{Duration, Instant};

use super::address::Tunnel;
use super::link::{Link, Received};
use super::protocol::{HEARTBEAT, Reply, Request, Token};
use super::wire::Fault;
use super::{Address, Key};
use crate::{Cannot, Error, Filter, Plan, Provider, Report, Result, Sources};

/// Time enough to type a password for ssh.
const LOGIN: Duration = Duration::from_secs(120);
/// A greeting on a serial line is lost if the agent is not yet there, so it is repeated.
const REPEAT: Duration = Duration::from_secs(1);

/// A connection to an agent.
pub struct Client {
    link: Link,
    /// After `link`, whose pipes have to close first.
    _tunnel: Option<Tunnel>,
    address: Address,
    key: Option<Key>,
    timeout: Duration,
}

/// What the user wants of a [`Transfer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wish {
    /// Carry on.
    Continue,
    /// Stop recording, and take all that was recorded.
    Stop,
    /// Take no more.
    Abort,
}

impl Client {
    /// Connects. `timeout` is how long the agent may be silent, and how long a cut link is tried
    /// again. `sources` tells an agent that is started through ssh which files to serve.
    pub fn connect(
        address: &Address,
        key: Option<Key>,
        sources: &Sources,
        timeout: Duration,
    ) -> Result<Self> {
        let is_ssh = matches!(address, Address::Ssh { .. });
        let key = key.filter(|_| !is_ssh);
        let opened = address.open(key.is_some(), &sources.pools, timeout);
        let (wire, _tunnel) = opened.cannot(format_args!("reach {address}"))?;
        let link = Link::new(wire);
        let mut client = Self { link, _tunnel, address: address.clone(), key, timeout };
        client.greet(if is_ssh { LOGIN.max(timeout) } else { timeout }).map_err(
            |fault| match fault {
                Fault::Closed if is_ssh => Error::new(format!(
                    "no agent started at {address}; if hvtrace is not on the PATH there, write \
                 {address}/PATH/TO/hvtrace"
                )),
                Fault::Silent => Error::new(format!("no agent answers at {address}")),
                fault => client.failure(&fault),
            },
        )?;
        Ok(client)
    }

    fn greet(&mut self, limit: Duration) -> Result<(), Fault> {
        let (start, is_line) = (Instant::now(), matches!(self.address, Address::Serial(_)));
        let mut wait = if is_line { REPEAT.min(limit) } else { limit };
        loop {
            match self.link.connect(self.key.as_ref(), wait) {
                Err(Fault::Silent) if is_line && start.elapsed() < limit => wait += REPEAT,
                result => return result,
            }
        }
    }

    fn failure(&self, fault: &Fault) -> Error {
        Error::new(format!("{}: {fault}", self.address))
    }

    fn ask(&mut self, request: &Request) -> Result<Reply, Fault> {
        self.link.send(request)?;
        // Starting a source can take a while, and the agent says nothing meanwhile.
        let asked = Instant::now();
        while asked.max(self.link.wire.heard).elapsed() < 3 * self.timeout {
            match self.link.receive(HEARTBEAT)? {
                Received::Message(reply) => return Ok(reply),
                Received::Data(_) => return Err(Fault::Garbage),
                Received::Nothing => {}
            }
        }
        Err(Fault::Silent)
    }

    fn unwanted(&self, reply: Result<Reply, Fault>) -> Error {
        self.failure(&match reply {
            Ok(Reply::Refused(reason)) => Fault::Refused(reason),
            Ok(_) => Fault::Garbage,
            Err(fault) => fault,
        })
    }

    /// As [`Sources::list`], on the target.
    pub fn list(&mut self, sources: &Sources, filter: &Filter) -> Result<Vec<Provider>> {
        match self.ask(&Request::List { sources: sources.clone(), filter: filter.clone() }) {
            Ok(Reply::Providers(providers)) => Ok(providers),
            other => Err(self.unwanted(other)),
        }
    }

    /// Starts a recording. With a `file` in the agent's directory, the transfer brings no bytes.
    pub fn record(&mut self, plan: &Plan, file: Option<&str>) -> Result<Transfer<'_>> {
        self.start(&Request::Record { plan: Box::new(plan.clone()), file: file.map(String::from) })
    }

    /// Starts copying a file from the agent's directory.
    pub fn fetch(&mut self, file: &str) -> Result<Transfer<'_>> {
        self.start(&Request::Fetch { file: file.into() })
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
        let is_line = matches!(self.address, Address::Serial(_));
        let limit = self.timeout.min(5 * REPEAT);
        // A device stays open; the socket of an emulator that has closed it does not.
        if is_line
            && let result @ (Ok(()) | Err(Fault::Silent | Fault::Refused(_))) = self.greet(limit)
        {
            return result;
        }
        self.link = Link::new(self.address.open(self.key.is_some(), &[], self.timeout)?.0);
        self.greet(limit)
    }
}

/// A job that is running on the target.
pub struct Transfer<'a> {
    client: &'a mut Client,
    token: Token,
    report: Report,
    received: u64,
}

impl Transfer<'_> {
    /// What the agent last said of it.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Writes its stream to `out`, across cuts of the link. `wish` is asked a few times a second,
    /// with the agent's latest report and the bytes received.
    pub fn run(
        mut self,
        out: &mut dyn Write,
        mut wish: impl FnMut(&Report, u64) -> Wish,
    ) -> Result<Report> {
        loop {
            let fault = match self.receive(out, &mut wish) {
                Ok(result) => {
                    let _ = self.client.link.send(&Request::Done);
                    return result;
                }
                Err(fault) => fault,
            };
            if let Err(cause) = self.resume(&mut wish) {
                let (address, received) = (&self.client.address, self.received);
                return Err(Error::new(format!(
                    "{address}: the link was cut ({fault}) and {cause}; the {received} bytes that \
                     had arrived can be read"
                )));
            }
        }
    }

    /// The outer error is the link's, the inner one the job's.
    fn receive(
        &mut self,
        out: &mut dyn Write,
        wish: &mut dyn FnMut(&Report, u64) -> Wish,
    ) -> Result<Result<Report>, Fault> {
        let (mut asked, mut wanted) = (Instant::now(), wish(&self.report, self.received));
        loop {
            let mut has_news = false;
            match self.client.link.receive(HEARTBEAT / 4)? {
                Received::Data(bytes) => {
                    if let Err(error) = out.write_all(bytes).cannot("write the trace") {
                        return Ok(Err(error));
                    }
                    (self.received, has_news) = (self.received + bytes.len() as u64, true);
                }
                Received::Message(Reply::Progress(report)) => self.report = report,
                Received::Message(Reply::Ended(report)) => return Ok(Ok(report)),
                Received::Message(Reply::Refused(reason)) => {
                    return Ok(Err(Error::new(format!("{}: {reason}", self.client.address))));
                }
                Received::Message(_) => return Err(Fault::Garbage),
                Received::Nothing => {
                    if self.client.link.wire.heard.elapsed() > self.client.timeout {
                        return Err(Fault::Silent);
                    }
                }
            }
            if asked.elapsed() >= HEARTBEAT / 2 {
                (asked, wanted, has_news) =
                    (Instant::now(), wish(&self.report, self.received), true);
            }
            if wanted == Wish::Abort {
                return Ok(Err(Error::new("interrupted; what had arrived can be read")));
            } else if has_news {
                let (offset, stop) = (self.received, wanted == Wish::Stop);
                self.client.link.send(&Request::Received { offset, stop })?;
            }
        }
    }

    fn resume(&mut self, wish: &mut dyn FnMut(&Report, u64) -> Wish) -> Result<(), String> {
        if matches!(self.client.address, Address::Ssh { .. }) {
            return Err("ssh cannot resume it".into());
        }
        let (start, request) =
            (Instant::now(), Request::Resume { token: self.token, offset: self.received });
        loop {
            let fault = match self.client.reconnect().and_then(|()| self.client.ask(&request)) {
                Ok(Reply::Started { .. }) => return Ok(()),
                Ok(Reply::Refused(reason)) => return Err(format!("the agent says {reason}")),
                Ok(_) => Fault::Garbage,
                Err(fault) => fault,
            };
            if start.elapsed() > self.client.timeout
                || wish(&self.report, self.received) == Wish::Abort
            {
                return Err(format!("did not come back ({fault})"));
            }
            std::thread::sleep(HEARTBEAT);
        }
    }
}
