//! What the records leave out about domains: their names, and the state of each vCPU at the start.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hvtrace_model::{GroupInfo, Source, TaskInfo, TaskKey};

use super::drain::Crew;
use super::hypervisor::Hypervisor;
use super::session::DEVICES;
use super::store::Store;
use crate::{Capture, Drain, Flow, Pass, Result, SourceId};

/// A domain that lives for less than this may go unnamed.
const PERIOD: Duration = Duration::from_millis(500);

/// What is known of the domains. It has its own connection to Xen, and its own thread as a
/// [`Watcher`], so that a slow xenstore never holds up the buffers.
pub struct Domains {
    xen: Hypervisor,
    /// `None` once it has failed.
    store: Option<Store>,
    names: BTreeMap<u16, String>,
    /// The lowest id that may still get a name.
    first_unnamed: u16,
    vcpus: Vec<TaskInfo>,
    /// Whether every change of state is recorded. If not, a first state says nothing of later ones.
    states_hold: bool,
}

impl Domains {
    pub fn read(states_hold: bool, capture: &Capture) -> Result<Self> {
        let xen = Hypervisor::open(Path::new(DEVICES))?;
        let store =
            Store::connect(Path::new(DEVICES)).inspect_err(|cause| warn(capture, cause)).ok();
        let mut domains = Self {
            xen,
            store,
            names: BTreeMap::new(),
            first_unnamed: 0,
            vcpus: Vec::new(),
            states_hold,
        };
        domains.read_new_names(capture)?;
        domains.read_states()?;
        Ok(domains)
    }

    /// True if there were any. With no new domain, it costs one hypercall.
    fn read_new_names(&mut self, capture: &Capture) -> Result<bool> {
        let known = self.names.len();
        let mut unnamed = None;
        for domain in self.xen.domains(self.first_unnamed)? {
            let Some(store) = &mut self.store else { break };
            self.first_unnamed = domain.id + 1;
            if self.names.contains_key(&domain.id) {
                continue;
            }
            match store.domain_name(domain.id) {
                Ok(Some(name)) => drop(self.names.insert(domain.id, name)),
                Ok(None) => unnamed = unnamed.or(Some(domain.id)),
                Err(cause) => {
                    warn(capture, &cause);
                    self.store = None;
                }
            }
        }
        self.first_unnamed = unnamed.unwrap_or(self.first_unnamed);
        Ok(self.names.len() > known)
    }

    /// True if they differ from the last reading.
    fn read_states(&mut self) -> Result<bool> {
        let mut vcpus = Vec::new();
        for domain in self.xen.domains(0)? {
            vcpus.extend(self.xen.vcpu_states(domain).into_iter().zip(0..).map(|(state, vcpu)| {
                TaskInfo {
                    initial_state: Some(state),
                    ..TaskInfo::new(TaskKey::new(domain.id.into(), vcpu))
                }
            }));
        }
        Ok(std::mem::replace(&mut self.vcpus, vcpus) != self.vcpus)
    }

    pub fn describe(&self, source: &mut Source) {
        source
            .groups
            .retain(|group| !u16::try_from(group.id).is_ok_and(|id| self.names.contains_key(&id)));
        let groups = self.names.iter().map(|(&id, name)| GroupInfo {
            id: id.into(),
            name: Some(name.clone()),
            kind: None,
        });
        source.groups.extend(groups);
        source.tasks.clone_from(&self.vcpus);
        if !self.states_hold {
            let states = source.tasks.iter_mut().filter_map(|task| {
                Some(format!(
                    "d{}v{} {}",
                    task.key.group()?,
                    task.key.id(),
                    task.initial_state.take()?.name()
                ))
            });
            source
                .properties
                .insert("states_at_start".into(), states.collect::<Vec<_>>().join(", "));
        }
    }
}

fn warn(capture: &Capture, cause: &std::io::Error) {
    capture.warn(format!(
        "some domains have no name in the trace, because xenstore cannot be read: {cause}"
    ));
}

/// Keeps a recording's source up to date.
pub struct Watcher {
    pub domains: Domains,
    pub source: SourceId,
    pub crew: Arc<Crew>,
    pub first_pass: bool,
}

impl Drain for Watcher {
    /// It has no records to flush, so it sleeps its own period; the end of the recording wakes it.
    fn wait(&mut self, _limit: Duration) -> Result<()> {
        Ok(self.crew.end_bell.wait(PERIOD)?)
    }

    fn drain(&mut self, capture: &Capture, pass: Pass) -> Result<Flow> {
        // Only a state read while Xen logs is sure to hold for a vCPU of which no record comes.
        let states_changed = std::mem::take(&mut self.first_pass) && self.domains.read_states()?;
        if pass == Pass::Last {
            // Domain ids wrap around.
            self.domains.first_unnamed = 0;
        }
        if self.domains.read_new_names(capture)? || states_changed {
            capture.update_source(self.source, |source| self.domains.describe(source))?;
        }
        Ok(self.crew.flow())
    }
}
