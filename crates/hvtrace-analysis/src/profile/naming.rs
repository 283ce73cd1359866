//! From counted addresses to a [`Profile`]. Each address is looked up once.

use foldhash::HashMap;
use hvtrace_model::{CodeFileKind, CodeMap, CodeSpace, SystemId, Trace};

use super::{Basis, Family, FrameKind, Function, Line, Location, Owner, Profile, Stacks};
use crate::Machine;
use crate::symbols::{Frame, HOST, HostSymbols, Scope, Symbols};

/// The name by which a sidekick's symbols are given.
const SIDEKICK: &str = "sidekick";

/// The code of one VM, of the sidekick while it works for that VM, or of a program on the host.
struct Space<'a> {
    /// The VM's location and function.
    base: (u32, usize),
    scope: Scope<'a>,
    /// The files that the trace says it maps.
    code: Option<(&'a CodeMap, &'a CodeSpace)>,
    /// By the address that is looked up.
    known: HashMap<u64, u32>,
}

struct Builder<'a> {
    profile: Profile,
    machine: &'a Machine,
    symbols: &'a Symbols,
    host: HostSymbols<'a>,
    functions: HashMap<Function, usize>,
    labels: HashMap<usize, u32>,
}

impl Profile {
    /// Names the stacks that were counted while `machine` ran through `trace`.
    pub fn new(trace: &Trace, machine: &Machine, stacks: &Stacks, symbols: &Symbols) -> Self {
        let basis = stacks.basis(machine);
        let profile = Self {
            basis,
            samples: 0,
            idle: 0,
            unknown: 0,
            total: 0,
            unnamed: 0,
            period: stacks.period.filter(|_| basis == Basis::Samples),
            hz: trace.clock.hz,
            functions: Vec::new(),
            locations: Vec::new(),
            families: Vec::new(),
        };
        let (functions, labels) = Default::default();
        let owners = || stacks.found.samples.keys();
        let has_guests = owners().any(|owner| !owner.is_host(trace));
        let has_host = owners().any(|owner| owner.is_host(trace));
        let host = if has_host { symbols.of_host(has_guests) } else { HostSymbols::default() };
        let mut builder = Builder { profile, machine, symbols, host, functions, labels };
        match basis {
            Basis::Samples => builder.add_samples(trace, stacks),
            Basis::Exits => builder.add_exits(trace, stacks),
        }
        let Self { samples, idle, unknown, .. } = builder.profile;
        Self { total: samples + idle + unknown, ..builder.profile }
    }
}

impl<'a> Builder<'a> {
    fn add_samples(&mut self, trace: &'a Trace, stacks: &Stacks) {
        let mut groups = trace.sources().iter().flat_map(|source| &source.groups);
        let sidekick_id = groups.find(|it| it.name.as_deref() == Some(SIDEKICK)).map(|it| it.id);
        let mut owners: Vec<_> = stacks.found.samples.iter().collect();
        owners.sort_by_key(|&(owner, _)| owner);
        let mut spaces = HashMap::default();
        for (owner, counts) in owners {
            let Owner { vm, sidekick, user, .. } = *owner;
            let name =
                vm.and_then(|id| self.machine.find_group(SystemId::default(), id)?.name.as_deref());
            if !stacks.vms.matches(vm.unwrap_or(u32::MAX), name) {
                continue;
            }
            let is_guest_of_sidekick = sidekick && name != Some(SIDEKICK);
            let code = owner.code(trace);
            let key = (vm, is_guest_of_sidekick, owner.space);
            let space = spaces.entry(key).or_insert_with(|| {
                if owner.is_host(trace) {
                    let base = self.label(HOST.into(), FrameKind::Vm, None);
                    return Space {
                        base,
                        scope: Scope::default(),
                        code,
                        known: HashMap::default(),
                    };
                }
                let mut space = Space { code, ..self.space(vm, name) };
                if sidekick || name == Some(SIDEKICK) {
                    space.scope = self.symbols.named(sidekick_id, SIDEKICK);
                }
                space
            });
            let context = match user {
                _ if owner.is_host(trace) => code.map(|(_, it)| format!("[{}]", it.thread_name)),
                _ if is_guest_of_sidekick => Some("[sidekick]".into()),
                Some(0) => Some("[user]".into()),
                Some(pid) => Some(format!("[user {pid}]")),
                None => None,
            };
            let base = self.base(space, context);
            let mut lists: Vec<_> = counts.callers.iter().collect();
            lists.sort_unstable_by_key(|&(_, number)| number);
            let first = self.profile.families.len();
            for (addresses, _) in lists {
                // A return address is past its call, and may be in the next function or line.
                let callers = addresses.iter().rev().map(|&at| self.locate(space, at, 1));
                let callers = base.iter().copied().chain(callers).collect();
                self.profile.families.push(Family { callers, leaves: Vec::new() });
            }
            let mut leaves: Vec<_> =
                counts.leaves.iter().map(|(&key, &count)| (key, count)).collect();
            leaves.sort_unstable();
            for ((list, pc), count) in leaves {
                self.add_leaf(space, first + list as usize, pc, count);
            }
        }
        // Neither is any VM's. The limit keeps sums of damaged numbers from overflowing.
        if stacks.vms.is_all() {
            let [idle, unknown] =
                [stacks.found.idle, stacks.found.unknown].map(|count| count.min(1 << 60));
            (self.profile.idle, self.profile.unknown) = (idle, unknown);
            let parts = [("IDLE", FrameKind::Idle, idle), ("UNKNOWN", FrameKind::Unknown, unknown)];
            for (name, kind, count) in parts.into_iter().filter(|part| part.2 > 0) {
                let leaves = vec![(self.label(name.into(), kind, None).0, count)];
                self.profile.families.push(Family { callers: Vec::new(), leaves });
            }
        }
    }

    fn add_exits(&mut self, trace: &Trace, stacks: &Stacks) {
        let machine = self.machine;
        let mut exits = Vec::new();
        for (&(task, reason, pc), &count) in &stacks.exits {
            if machine.is_in(task, &stacks.vms) {
                let group = machine.group(machine.resolve(task));
                let vm = (group.map(|it| it.id), group.and_then(|it| it.name.as_deref()));
                let reason = reason.map(|code| machine.code_name(trace.sources(), code).name);
                exits.push((vm, reason, pc, count));
            }
        }
        exits.sort_unstable();
        for of_vm in exits.chunk_by(|a, b| a.0 == b.0) {
            let (id, name) = of_vm[0].0;
            let space = &mut self.space(id, name);
            for of_reason in of_vm.chunk_by(|a, b| a.1 == b.1) {
                let callers = self.base(space, of_reason[0].1.as_ref().map(|it| format!("[{it}]")));
                let family = self.profile.families.len();
                self.profile.families.push(Family { callers, leaves: Vec::new() });
                of_reason.iter().for_each(|exit| self.add_leaf(space, family, exit.2, exit.3));
            }
        }
    }

    fn space(&mut self, vm: Option<u32>, name: Option<&str>) -> Space<'a> {
        let title = match (vm, name) {
            (Some(id), Some(name)) if self.is_shared(name, id) => format!("{name} (VM {id})"),
            (_, Some(name)) => name.into(),
            (Some(id), None) => format!("VM {id}"),
            (None, None) => "unidentified VM".into(),
        };
        let base = self.label(title, FrameKind::Vm, None);
        Space { base, scope: self.symbols.of(vm, name), code: None, known: HashMap::default() }
    }

    /// Whether another VM has this name too, as QEMU's processes do.
    fn is_shared(&self, name: &str, id: u32) -> bool {
        let mut groups = self.machine.tasks().filter_map(|(task, _)| self.machine.group(task));
        groups.any(|group| group.id != id && group.name.as_deref() == Some(name))
    }

    fn base(&mut self, space: &Space<'_>, context: Option<String>) -> Vec<u32> {
        let context =
            context.map(|name| self.label(name, FrameKind::Context, Some(space.base.1)).0);
        [space.base.0].into_iter().chain(context).collect()
    }

    fn add_leaf(&mut self, space: &mut Space<'a>, family: usize, pc: u64, count: u64) {
        let location = self.locate(space, pc, 0);
        let profile = &mut self.profile;
        profile.families[family].leaves.push((location, count));
        profile.samples += count;
        let function = profile.locations[location as usize].lines[0].function;
        if profile.functions[function].kind == FrameKind::Address {
            profile.unnamed += count;
        }
    }

    /// The location of the instruction `back` bytes before `address`.
    fn locate(&mut self, space: &mut Space<'a>, address: u64, back: u64) -> u32 {
        let probe = address.saturating_sub(back);
        if let Some(&known) = space.known.get(&probe) {
            return known;
        }
        let vm = Some(space.base.1);
        let mut lines = Vec::new();
        for frame in self.look_up(space, address, probe) {
            let function = self.function(frame.function, FrameKind::Function, vm);
            lines.push(Line { function, file: frame.file, number: frame.line });
        }
        if lines.is_empty() {
            let function = self.function(spelled(space, address), FrameKind::Address, vm);
            lines.push(Line { function, file: None, number: 0 });
        }
        let location = self.profile.locations.len() as u32;
        self.profile.locations.push(Location { address, lines });
        space.known.insert(probe, location);
        location
    }

    /// The functions at `probe`, or the one that the trace itself names at `address`.
    fn look_up(&mut self, space: &Space<'a>, address: u64, probe: u64) -> Vec<Frame> {
        let Some((code, own)) = space.code else { return space.scope.look_up(probe) };
        let located = code.locate(own, address);
        if let Some(name) = located.and_then(|(file, offset)| file.names.get(&offset)) {
            return vec![Frame { function: name.clone(), file: None, line: 0 }];
        }
        if own.is_guest { space.scope.look_up(probe) } else { self.host.look_up(code, own, probe) }
    }

    /// The location and function of a level that is no code.
    fn label(&mut self, name: String, kind: FrameKind, vm: Option<usize>) -> (u32, usize) {
        let function = self.function(name, kind, vm);
        let location = *self.labels.entry(function).or_insert_with(|| {
            let lines = vec![Line { function, file: None, number: 0 }];
            self.profile.locations.push(Location { address: 0, lines });
            self.profile.locations.len() as u32 - 1
        });
        (location, function)
    }

    fn function(&mut self, name: String, kind: FrameKind, vm: Option<usize>) -> usize {
        *self.functions.entry(Function { name, kind, vm }).or_insert_with_key(|function| {
            self.profile.functions.push(function.clone());
            self.profile.functions.len() - 1
        })
    }
}

/// An address that has no name. In a program's file, the offset is the same on every run.
fn spelled(space: &Space<'_>, address: u64) -> String {
    match space.code.and_then(|(code, own)| code.locate(own, address)) {
        Some((file, offset)) if file.kind == CodeFileKind::Program && offset != address => {
            format!("{}+{offset:#x}", file.name())
        }
        _ => format!("{address:#x}"),
    }
}
