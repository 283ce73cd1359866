//! From a trace's entries to whole operations of named devices.

use std::collections::VecDeque;

use super::{DeviceAction, DeviceActivity, DeviceId, Devices, Piece, RegisterPlace, Transfer};
use crate::{
    Activities, Activity, Entry, Event, EventType, Interpreter, Mark, Origin, Source, TaskKey,
    Ticks, Topic, Trace, TypeCache,
};

/// Past either limit, the transfer that has been open longest is cut short.
const MAX_OPEN: usize = 1024;
const MAX_HELD_BYTES: usize = 512 << 20;

/// A device activity with its device found, its address worked out and its data joined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    /// Where its first record was logged.
    pub origin: Origin,
    /// That record's time.
    pub time: Ticks,
    /// That record's sequence number.
    pub seq: u64,
    /// That record's place among all entries: see [`DeviceReader::position`].
    pub position: u64,
    /// That record's type.
    pub event: u32,
    /// What [`DeviceReader::take`] was told of that record.
    pub selected: bool,
    /// Its device in [`DeviceReader::devices`].
    pub device: DeviceId,
    /// The vCPU that caused it.
    pub vcpu: Option<u32>,
    /// How long its handler took, up to `time`.
    pub ticks: Option<Ticks>,
    /// What happened.
    pub action: DeviceAction,
    /// For an access, where it went.
    pub place: RegisterPlace,
    /// Its data, if it has any.
    pub transfer: Option<Transfer>,
}

impl Operation {
    /// For DMA and string I/O, the bytes moved. String output counts all that the guest offered.
    pub fn length(&self) -> Option<u64> {
        match self.action {
            DeviceAction::Dma { length, .. } => Some(length),
            DeviceAction::Access(access) => {
                let requested = access.requested?;
                let items = if access.write { requested } else { access.count? };
                Some(u64::from(access.size?) * u64::from(items))
            }
            _ => None,
        }
    }
}

struct Open {
    id: u64,
    operation: Operation,
    transfer: Transfer,
}

/// Takes every entry of a trace in time order, and gives operations as they become whole.
/// A transfer therefore comes at the place of its last record, with the time of its first.
pub struct DeviceReader<'a> {
    trace: &'a Trace,
    keeps_data: bool,
    devices: Devices,
    /// For the tracks of sources that have devices.
    interpreters: Vec<Option<Box<dyn Interpreter>>>,
    may_concern: TypeCache<bool>,
    preludes: Vec<Option<Box<DeviceActivity>>>,
    writers: Vec<Option<TaskKey>>,
    meant: Activities,
    /// Oldest first. There are about as many as threads, so a search is short.
    open: Vec<Open>,
    held_bytes: usize,
    ready: VecDeque<Operation>,
    position: u64,
    stray_pieces: u64,
}

impl<'a> DeviceReader<'a> {
    /// Starts at the beginning of `trace`. Without `keeps_data`, bytes are only counted.
    pub fn new(trace: &'a Trace, keeps_data: bool) -> Self {
        let interpreter = |source: usize| {
            let has_devices = trace.sources()[source].topics.contains_key(&Topic::Devices);
            has_devices.then(|| trace.interpreters(source)())
        };
        Self {
            trace,
            keeps_data,
            devices: Devices::new(trace.sources()),
            interpreters: trace.tracks().iter().map(|track| interpreter(track.source)).collect(),
            may_concern: TypeCache::default(),
            preludes: vec![None; trace.tracks().len()],
            writers: vec![None; trace.tracks().len()],
            meant: Activities::new(),
            open: Vec::new(),
            held_bytes: 0,
            ready: VecDeque::new(),
            position: 0,
            stray_pieces: 0,
        }
    }

    /// The devices as they are after the entries taken so far.
    pub fn devices(&self) -> &Devices {
        &self.devices
    }

    /// The number of entries taken so far.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The earliest operation whose transfer is still open.
    pub fn oldest_open(&self) -> Option<&Operation> {
        self.open.first().map(|open| &open.operation)
    }

    /// The next operation that is whole, or never will be.
    #[inline]
    pub fn pop(&mut self) -> Option<Operation> {
        self.ready.pop_front()
    }

    /// Takes the next entry, and says whether it is part of an operation.
    #[inline]
    pub fn take(&mut self, origin: &Origin, entry: &Entry<'_>, selected: bool) -> bool {
        self.position += 1;
        let Some(interpreter) = &mut self.interpreters[origin.track] else { return false };
        match entry {
            Entry::Event(event) => {
                if !*self.may_concern.get(self.trace.sources(), origin.source, event, may_concern) {
                    return false;
                }
                interpreter.interpret(event, &mut self.meant);
                self.follow(origin, event, selected)
            }
            // Pieces give their offsets or come all at once, so an open transfer can outlive a gap.
            Entry::Mark(_, Mark::Losing) => {
                interpreter.reset();
                self.preludes[origin.track] = None;
                false
            }
            // The writer before has ended or died.
            &Entry::Mark(_, Mark::Writer(new)) if self.writers[origin.track] != Some(new) => {
                self.writers[origin.track] = Some(new);
                let on_track = |open: &Open| open.operation.origin.track == origin.track;
                while let Some(index) = self.open.iter().position(on_track) {
                    self.close(index);
                }
                false
            }
            Entry::Mark(..) => false,
        }
    }

    /// Ends the trace: what is still open is cut short.
    pub fn finish(&mut self) {
        while !self.open.is_empty() {
            self.close(0);
        }
        if let count @ 1.. = self.stray_pieces {
            self.trace.diagnostics.note("stray_data", || {
                format!(
                    "records of data that follow a gap, or whose transfer's start is missing, are \
                     left out ({count} in all); `print --raw` shows them"
                )
            });
        }
    }

    fn follow(&mut self, origin: &Origin, event: &Event<'_>, selected: bool) -> bool {
        let (mut meant, earlier) = (std::mem::take(&mut self.meant), self.ready.len());
        let mut is_part = false;
        for (time, activity) in meant.drain(..) {
            match activity {
                Activity::Device(activity) if activity.action == DeviceAction::Prelude => {
                    self.preludes[origin.track] = Some(activity);
                }
                Activity::Device(activity) => {
                    let device = self.devices.apply(origin.source, &activity);
                    let prelude = self.preludes[origin.track].take();
                    let &DeviceActivity { vcpu, ticks, .. } =
                        prelude.as_deref().unwrap_or(&activity);
                    let place = match &activity.action {
                        DeviceAction::Access(access) => self.devices.locate(device, access),
                        _ => RegisterPlace::default(),
                    };
                    self.ready.push_back(Operation {
                        origin: *origin,
                        time,
                        seq: event.seq,
                        position: self.position,
                        event: event.id,
                        selected,
                        device,
                        vcpu,
                        ticks,
                        action: activity.action,
                        place,
                        transfer: None,
                    });
                }
                Activity::Transfer(piece) => self.join(origin.track, *piece, earlier),
                _ => continue,
            }
            is_part = true;
        }
        self.meant = meant;
        is_part
    }

    /// The first `earlier` of the ready operations are not this event's.
    fn join(&mut self, track: usize, piece: Piece, earlier: usize) {
        let (Piece::First { id, .. } | Piece::Next { id, .. } | Piece::Last { id, .. }) = piece;
        let found = self
            .open
            .iter()
            .rposition(|open| (open.id, open.operation.origin.track) == (id, track));
        match (piece, found) {
            (Piece::First { length, data, .. }, _) if self.ready.len() > earlier => {
                let Some(operation) = self.ready.pop_back() else { return };
                found.into_iter().for_each(|index| self.close(index));
                let transfer = Transfer { expected: length, ..Transfer::default() };
                self.open.push(Open { id, operation, transfer });
                self.append(self.open.len() - 1, data, false);
            }
            (Piece::Next { offset, data, .. }, Some(index))
                if offset == self.open[index].transfer.received =>
            {
                self.append(index, data, false);
            }
            (Piece::Last { data, .. }, Some(index)) => self.append(index, data, true),
            // It closes a transfer of no bytes, which was whole from the start.
            (Piece::Last { data, .. }, None) if data.is_empty() => {}
            _ => {
                self.stray_pieces += 1;
                found.into_iter().for_each(|index| self.close(index));
            }
        }
        while self.open.len() > MAX_OPEN || self.held_bytes > MAX_HELD_BYTES {
            self.close(0);
        }
    }

    fn append(&mut self, index: usize, data: Vec<u8>, is_last: bool) {
        let transfer = &mut self.open[index].transfer;
        self.held_bytes -= transfer.data.len();
        transfer.append(data, self.keeps_data);
        self.held_bytes += transfer.data.len();
        if is_last || !transfer.is_cut_short() {
            self.close(index);
        }
    }

    fn close(&mut self, index: usize) {
        let Open { operation, transfer, .. } = self.open.remove(index);
        self.held_bytes -= transfer.data.len();
        self.ready.push_back(Operation { transfer: Some(transfer), ..operation });
    }
}

/// Spares a hypervisor's other events the interpreter.
fn may_concern(source: &Source, event: &EventType) -> bool {
    let is_ours = |meaning: &String| {
        ["device", "transfer"].iter().any(|stem| meaning.trim_start().starts_with(stem))
    };
    source.dialect != crate::DECLARED || event.meanings.iter().any(is_ours)
}
