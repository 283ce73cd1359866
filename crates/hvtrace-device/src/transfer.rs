//! Data of any size, chained across the records of one ring.

use std::sync::atomic::Ordering::Relaxed;

use crate::tracer::vcpu;
use crate::transfers::{memory_read, memory_write, transfer_data};
use crate::{Device, RECORD_DATA_BYTES};

/// Which way a device moves guest memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dma {
    /// From the guest's memory to the device.
    Read,
    /// From the device to the guest's memory.
    Write,
}

impl Dma {
    fn event(self) -> u16 {
        match self {
            Self::Read => memory_read::ID,
            Self::Write => memory_write::ID,
        }
    }
}

impl Device {
    /// It has read `data` from guest memory at `address`.
    pub fn memory_read(&self, address: u64, data: &[u8]) {
        self.dma(Dma::Read, address, data);
    }

    /// It has written `data` to guest memory at `address`.
    pub fn memory_write(&self, address: u64, data: &[u8]) {
        self.dma(Dma::Write, address, data);
    }

    fn dma(&self, direction: Dma, address: u64, data: &[u8]) {
        if self.sink_for(direction.event()).is_some() {
            self.chain(data, self.dma_head(direction, address, data.len()));
        }
    }

    /// It moves `length` bytes of guest memory that are not at hand. Only their extent is logged.
    pub fn memory_extent(&self, direction: Dma, address: u64, length: usize) {
        if self.sink_for(direction.event()).is_some() {
            self.dma_head(direction, address, length)(0, 0, &[]);
        }
    }

    /// It has moved `length` bytes that are no slice: those of guest memory itself, which may
    /// change at any time. `fetch` fills a buffer from an offset in them, and says whether it
    /// could. If not, the trace shows the transfer as cut there.
    pub fn memory_fetched(
        &self,
        direction: Dma,
        address: u64,
        length: usize,
        mut fetch: impl FnMut(usize, &mut [u8]) -> bool,
    ) {
        let Some(sink) = self.sink_for(direction.event()) else { return };
        let (transfer, captured) = self.plan(length);
        let (head, mut buffer) =
            (self.dma_head(direction, address, length), [0; RECORD_DATA_BYTES]);
        let first = &mut buffer[..captured.min(RECORD_DATA_BYTES)];
        if first.is_empty() || !fetch(0, first) {
            return head(0, 0, &[]);
        }
        head(transfer, captured as u64, first);
        for offset in (RECORD_DATA_BYTES..captured).step_by(RECORD_DATA_BYTES) {
            let piece = &mut buffer[..(captured - offset).min(RECORD_DATA_BYTES)];
            if !fetch(offset, piece) {
                break;
            }
            transfer_data::write(sink, None, transfer, offset as u64, piece);
        }
    }

    fn dma_head(&self, direction: Dma, address: u64, length: usize) -> impl Fn(u32, u64, &[u8]) {
        let (sink, id, length) = (&self.0.shared.provider, self.0.id, length as u64);
        move |transfer, captured, data| match direction {
            Dma::Read => memory_read::write(
                sink,
                None,
                id,
                vcpu(),
                transfer,
                address,
                length,
                captured,
                data,
            ),
            Dma::Write => memory_write::write(
                sink,
                None,
                id,
                vcpu(),
                transfer,
                address,
                length,
                captured,
                data,
            ),
        }
    }

    /// The number of a transfer of `length` bytes, and how many of them to keep.
    fn plan(&self, length: usize) -> (u32, usize) {
        let mut captured = length.min(self.0.data_cap.load(Relaxed));
        if captured > RECORD_DATA_BYTES && self.sink_for(transfer_data::ID).is_none() {
            captured = RECORD_DATA_BYTES;
        }
        (if captured > RECORD_DATA_BYTES { self.0.shared.next_transfer() } else { 0 }, captured)
    }

    /// Calls `head` with the transfer's number, its captured length and its first bytes, and then
    /// logs the rest. No switch is tested again, so that none can cut a transfer.
    pub(crate) fn chain(&self, data: &[u8], head: impl FnOnce(u32, u64, &[u8])) {
        let (transfer, captured) = self.plan(data.len());
        let mut pieces =
            (0..).step_by(RECORD_DATA_BYTES).zip(data[..captured].chunks(RECORD_DATA_BYTES));
        head(transfer, captured as u64, pieces.next().map_or(&[], |(_, first)| first));
        for (offset, piece) in pieces {
            transfer_data::write(&self.0.shared.provider, None, transfer, offset, piece);
        }
    }
}
