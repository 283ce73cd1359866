//! Xen as a [`LiveSource`].

use std::path::Path;
use std::sync::Arc;

use hvtrace_formats::xen::{ENCODING, Facts, Vendor};
use hvtrace_model::{Place, Source};

use super::device::{Bell, Signal};
use super::domains::{Domains, Watcher};
use super::drain::{Cpus, Crew, Lane};
use super::error::XenError;
use super::hypervisor::Hypervisor;
use super::masks::{CpuChoice, EventMask, cpu_list};
use super::options::Options;
use super::probe::{XenClock, counter, probe};
use super::session::{DEVICES, Session, XenOptions};
use crate::{Capture, Counter, Drain, Filter, LiveSource, Plan, Provider, Result, Switch};

/// 1 MiB for each CPU.
const DEFAULT_PAGES: u32 = 256;
const MOST_THREADS: usize = 16;
const RUN_STATE_CHANGE: u32 = 0x0002_1001;

/// Xen's trace buffers. Its groups are the classes and subclasses of [`EventMask::NAMES`].
pub struct Xen {
    cpus: CpuChoice,
    session: Option<Session>,
    crew: Option<Arc<Crew>>,
}

impl Xen {
    /// Nothing is opened yet.
    pub fn new(options: &Options) -> Result<Self> {
        let text = options.cpus.as_deref().unwrap_or("all");
        let cpus = text.parse().map_err(|why| XenError::BadCpus { text: text.into(), why })?;
        Ok(Self { cpus, session: None, crew: None })
    }
}

impl LiveSource for Xen {
    fn list(&mut self) -> Result<Vec<Provider>> {
        let mut xen = Hypervisor::open(Path::new(DEVICES))?;
        let mask = xen.events()?;
        let rings = if xen.has_buffers()? { xen.map_buffers()? } else { Vec::new() };
        let groups = EventMask::NAMES.iter().filter(|&&(_, bits)| bits != EventMask::ALL.0).map(
            |&(name, bits)| Switch {
                name: name.into(),
                number: bits.ilog2(),
                group: None,
                enabled: mask.passes(bits),
            },
        );
        Ok(vec![Provider {
            name: "xen".into(),
            kind: "xen".into(),
            state: if rings.is_empty() { "no buffers yet" } else { "running" }.into(),
            location: format!("{DEVICES}/privcmd"),
            policy: "discard".into(),
            rings: rings.len() as u32,
            ring_bytes: rings.first().map_or(0, |ring| ring.capacity() as u64),
            mask: mask.0.into(),
            groups: groups.collect(),
            ..Provider::default()
        }])
    }

    fn set_filter(&mut self, filter: &Filter) -> Result<()> {
        let mut xen = Hypervisor::open(Path::new(DEVICES))?;
        // Xen does not log a change of its mask, so a recording would have a gap that it cannot see.
        let _lock = Signal::bind(Path::new(DEVICES))?;
        let mask = mask_after(filter, xen.events()?)?;
        Ok(xen.set_events(mask)?)
    }

    fn start(&mut self, plan: &Plan, capture: &Capture) -> Result<Vec<Box<dyn Drain>>> {
        let events = mask_after(&plan.filter, EventMask::ALL)?;
        let options =
            XenOptions { events, cpus: self.cpus.clone(), buffer_pages: plan.producer_buffers };
        let (session, mut rings) = Session::claim(&options, DEFAULT_PAGES)?;
        let session = self.session.insert(session);
        session.warnings.drain(..).for_each(|warning| capture.warn(warning));
        let clock = probe(session, &mut rings)?;
        rings.retain(|ring| session.cpus.contains(&ring.cpu()));

        let states_hold =
            events.passes(RUN_STATE_CHANGE) && session.cpus.len() == session.pools.online.len();
        let domains = Domains::read(states_hold, capture)?;
        let mut source = describe_host(session, events);
        domains.describe(&mut source);
        let source =
            capture.add_source(source, (clock == XenClock::Same).then_some(counter as Counter))?;

        // Asking how many CPUs we have takes several files.
        let threads = match rings.len().div_ceil(2).min(MOST_THREADS) {
            1 => 1,
            useful => useful.min(std::thread::available_parallelism().map_or(1, usize::from)),
        };
        let bells = (0..threads).map(|_| Bell::new()).collect::<Result<_, _>>()?;
        let crew = Crew {
            signal: Arc::clone(&session.signal),
            clock,
            bells,
            end_bell: Bell::new()?,
            ended: Default::default(),
        };
        let crew = self.crew.insert(Arc::new(crew));
        let mut shares: Vec<_> = (0..threads)
            .map(|index| Cpus { lanes: Vec::new(), crew: Arc::clone(crew), index })
            .collect();
        for (index, mut ring) in rings.into_iter().enumerate() {
            // A record that was under way when the probe ended.
            ring.discard()?;
            let track = capture.add_track(source, Place::Cpu(ring.cpu()), ENCODING.name)?;
            shares[index % threads].lanes.push(Lane::new(ring, track));
        }
        let mut drains: Vec<_> =
            shares.into_iter().map(|share| Box::new(share) as Box<dyn Drain>).collect();
        drains.push(Box::new(Watcher {
            domains,
            source,
            crew: Arc::clone(crew),
            first_pass: true,
        }));

        session.set_masks(&options)?;
        session.xen.set_tracing(true)?;
        Ok(drains)
    }

    fn stop(&mut self) -> Result<()> {
        let (Some(session), Some(crew)) = (&mut self.session, self.crew.take()) else {
            return Ok(());
        };
        let stopped = session.xen.set_tracing(false);
        crew.end();
        Ok(stopped?)
    }

    fn restore(&mut self) -> Result<()> {
        self.session.take().map_or(Ok(()), |mut session| Ok(session.put_back()?))
    }
}

fn mask_after(filter: &Filter, mask: EventMask) -> Result<EventMask> {
    Ok(mask.after(&filter.groups)?)
}

fn describe_host(session: &Session, events: EventMask) -> Source {
    let facts = Facts {
        vendor: vendor(),
        version: Some(session.xen.version.clone()),
        hz: Some(session.xen.hz),
    };
    let mut source = hvtrace_formats::xen::source(&facts);
    let schedulers = Vec::from_iter(session.pools.schedulers.iter().copied()).join(", ");
    let properties = [
        ("event_mask", events.to_string()),
        ("cpus", cpu_list(&session.cpus)),
        ("scheduler", schedulers),
    ];
    source.properties.extend(properties.map(|(name, value)| (name.into(), value)));
    source
}

#[cfg(target_arch = "x86_64")]
fn vendor() -> Option<Vendor> {
    let leaf = std::arch::x86_64::__cpuid(0);
    match [leaf.ebx, leaf.edx, leaf.ecx].map(u32::to_le_bytes).as_flattened() {
        b"AuthenticAMD" | b"HygonGenuine" => Some(Vendor::Amd),
        // The last two have Intel's VMX.
        b"GenuineIntel" | b"CentaurHauls" | b"  Shanghai  " => Some(Vendor::Intel),
        _ => None,
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn vendor() -> Option<Vendor> {
    cfg!(target_arch = "aarch64").then_some(Vendor::Arm)
}
