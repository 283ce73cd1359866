//! The guest's accesses to a device's registers.

use hvtrace::Sink;
use hvtrace::process::Provider;

use crate::tracer::vcpu;
use crate::{Device, ev, transfers};

/// The start of an access that is not timed.
const UNTIMED: u64 = 0;
/// The groups that have timed events.
const TIMED_GROUPS: [hvtrace::Group; 2] = [ev::groups::device_io, transfers::groups::device_data];

/// An access that is being handled. When the handler returns, one of the methods logs it, with
/// its absolute address and the bytes that were read or written.
#[derive(Debug)]
#[must_use = "nothing is logged until a method says what the access was"]
pub struct Access<'a> {
    device: &'a Device,
    start: u64,
}

impl Device {
    /// Starts to time an access. Call it before the handler.
    #[inline(always)]
    pub fn begin(&self) -> Access<'_> {
        let sink = &self.0.shared.provider;
        let is_wanted = self.is_enabled() && TIMED_GROUPS.iter().any(|&group| sink.enabled(group));
        self.began_at(if is_wanted { sink.now() } else { UNTIMED })
    }

    /// An access without a duration, which saves one of two readings of the clock.
    #[inline(always)]
    pub fn untimed(&self) -> Access<'_> {
        self.began_at(UNTIMED)
    }

    /// The access whose [`Access::start`] was `start`, for a caller that cannot keep a borrow.
    #[inline(always)]
    pub fn began_at(&self, start: u64) -> Access<'_> {
        Access { device: self, start }
    }
}

/// Writes the methods for plain accesses, whose events differ only in the widths of their fields.
macro_rules! plain {
    ($($(#[$doc:meta])* $event:ident($address:ty, $value:ty);)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $event(self, address: $address, data: &[u8]) {
            let Some(sink) = self.device.sink_for(ev::$event::ID) else { return };
            let (id, (time, duration)) = (self.device.0.id, self.end(sink));
            pieces(data, size_of::<$value>(), #[inline(always)] move |offset, size, value| {
                let address = address.wrapping_add(offset as $address);
                let duration = if offset == 0 { duration } else { 0 };
                let (size, value) = (size.into(), value as $value);
                ev::$event::write(sink, time, id, vcpu(), size, address, value, duration);
            });
        }
    )*};
}

impl Access<'_> {
    /// When it began, in ticks; 0 if it is not timed.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// The time now, and the duration. That is at least 1, as 0 means "not timed".
    #[inline(always)]
    fn end(&self, sink: &Provider) -> (Option<u64>, u64) {
        let now = sink.now();
        (Some(now), if self.start == UNTIMED { 0 } else { now.saturating_sub(self.start).max(1) })
    }

    plain! {
        /// The guest read device memory. More than 8 bytes are logged as several accesses.
        mmio_read(u64, u64);
        /// The guest wrote device memory. More than 8 bytes are logged as several accesses.
        mmio_write(u64, u64);
        /// The guest read a port. More than 4 bytes are logged as several accesses.
        port_read(u16, u32);
        /// The guest wrote a port. More than 4 bytes are logged as several accesses.
        port_write(u16, u32);
    }

    /// The guest wrote `value` to `count` consecutive items of `size` bytes.
    #[inline]
    pub fn mmio_fill(self, address: u64, size: u8, value: u64, count: u32) {
        if let Some(sink) = self.device.sink_for(ev::mmio_fill::ID) {
            let (id, (time, duration), size) = (self.device.0.id, self.end(sink), size.into());
            ev::mmio_fill::write(sink, time, id, vcpu(), size, address, value, duration, count);
        }
    }

    /// The guest asked one port for `requested` items of `size` bytes, and got `data`.
    pub fn port_read_string(self, port: u16, size: u8, requested: u32, data: &[u8]) {
        use transfers::port_read_string::{ID, write};
        let Some(sink) = self.device.sink_for(ID) else { return };
        let (id, (time, duration), count) = (self.device.0.id, self.end(sink), items(data, size));
        self.device.chain(data, |transfer, captured, first| {
            let (vcpu, size) = (vcpu(), size.into());
            write(
                sink, time, id, vcpu, transfer, size, port, requested, count, duration, captured,
                first,
            );
        });
    }

    /// The guest offered `data` to one port in items of `size` bytes, of which `taken` were taken.
    pub fn port_write_string(self, port: u16, size: u8, taken: u32, data: &[u8]) {
        use transfers::port_write_string::{ID, write};
        let Some(sink) = self.device.sink_for(ID) else { return };
        let (id, (time, duration), offered) = (self.device.0.id, self.end(sink), items(data, size));
        self.device.chain(data, |transfer, captured, first| {
            let (vcpu, size) = (vcpu(), size.into());
            write(
                sink, time, id, vcpu, transfer, size, port, offered, taken, duration, captured,
                first,
            );
        });
    }
}

fn items(data: &[u8], size: u8) -> u32 {
    data.len().checked_div(size.into()).unwrap_or(0).try_into().unwrap_or(u32::MAX)
}

/// Gives `log` the offset, size and value of each piece of at most `widest` bytes.
#[inline(always)]
fn pieces(data: &[u8], widest: usize, log: impl Fn(usize, u8, u64)) {
    // Copying a length that is known only at run time would call `memcpy`.
    let value = match *data {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] if widest == 8 => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => return odd_pieces(data, widest, log),
    };
    log(0, data.len() as u8, value);
}

#[cold]
#[inline(never)]
fn odd_pieces(data: &[u8], widest: usize, log: impl Fn(usize, u8, u64)) {
    for offset in (0..data.len().max(1)).step_by(widest) {
        let piece = &data[offset..data.len().min(offset + widest)];
        let value = piece.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        log(offset, piece.len() as u8, value);
    }
}
