//! The parts of a `PERF_RECORD_SAMPLE` that are used. Tracepoints come in these records too.

use linux_perf_data::linux_perf_event_reader::constants::{
    PERF_CONTEXT_GUEST, PERF_CONTEXT_GUEST_KERNEL, PERF_CONTEXT_GUEST_USER, PERF_CONTEXT_HV,
    PERF_CONTEXT_KERNEL, PERF_CONTEXT_MAX, PERF_CONTEXT_USER,
};
use linux_perf_data::linux_perf_event_reader::{
    CpuMode, EventRecord, RawEventRecord, ReadFormat, SampleFormat,
};

use super::bytes::Bytes;

/// The fields that come first, with 64 bits each.
const FIXED_FIELDS: SampleFormat = SampleFormat::IDENTIFIER
    .union(SampleFormat::IP)
    .union(SampleFormat::TID)
    .union(SampleFormat::TIME)
    .union(SampleFormat::ADDR)
    .union(SampleFormat::ID)
    .union(SampleFormat::STREAM_ID)
    .union(SampleFormat::CPU)
    .union(SampleFormat::PERIOD);

pub(super) struct SampleRecord<'a> {
    pub time: Option<u64>,
    pub cpu: Option<u32>,
    pub pid: u32,
    pub tid: u32,
    pub ip: u64,
    pub period: u64,
    pub mode: CpuMode,
    call_chain: Bytes<'a>,
    /// A tracepoint's fields, as ftrace lays them out.
    pub raw: &'a [u8],
}

impl<'a> SampleRecord<'a> {
    /// `body` is that of `record`. `None` if it is too short.
    #[inline]
    pub fn parse(mut record: RawEventRecord<'a>, mut body: Bytes<'a>) -> Option<Self> {
        let layout = record.parse_info;
        let format = layout.sample_format;
        // The library misreads a group's counters, and overflows on the length of a call chain.
        let fixed_format = format & FIXED_FIELDS;
        record.parse_info.sample_format = fixed_format;
        let EventRecord::Sample(fixed) = record.parse().ok()? else { return None };
        body.take(8 * u64::from(fixed_format.bits().count_ones()))?;

        if format.contains(SampleFormat::READ) {
            skip_counters(&mut body, layout.read_format)?;
        }
        let entries = if format.contains(SampleFormat::CALLCHAIN) { body.u64()? } else { 0 };
        let call_chain = Bytes { rest: body.take(entries.checked_mul(8)?)?, ..body };
        let raw = if format.contains(SampleFormat::RAW) { body.counted()? } else { &[] };
        Some(Self {
            time: fixed.timestamp,
            cpu: fixed.cpu,
            pid: fixed.pid.unwrap_or(-1) as u32,
            tid: fixed.tid.unwrap_or(-1) as u32,
            ip: fixed.ip.unwrap_or(0),
            period: fixed.period.unwrap_or(0),
            mode: fixed.cpu_mode,
            call_chain,
            raw,
        })
    }

    pub fn is_guest(&self) -> bool {
        is_guest(self.mode)
    }

    /// Replaces `frames` with the instruction, and then the return addresses outwards.
    pub fn frames(&self, frames: &mut Vec<u64>) {
        frames.clear();
        frames.push(self.ip);
        let mut chain = self.call_chain;
        let mut mode = self.mode;
        let mut is_first = true;
        while let Some(entry) = chain.u64() {
            if entry >= PERF_CONTEXT_MAX {
                let Some(next_mode) = mode_of_marker(entry) else { break };
                mode = next_mode;
            } else if is_guest(mode) == self.is_guest() && entry != 0 {
                // A chain starts with the instruction, unless it was to leave that side out.
                let repeats_instruction = is_first && mode == self.mode;
                frames.extend((!repeats_instruction).then_some(entry));
                is_first = false;
            }
        }
    }
}

fn is_guest(mode: CpuMode) -> bool {
    matches!(mode, CpuMode::GuestKernel | CpuMode::GuestUser)
}

/// Whose addresses follow a marker in a call chain.
fn mode_of_marker(marker: u64) -> Option<CpuMode> {
    match marker {
        PERF_CONTEXT_HV => Some(CpuMode::Hypervisor),
        PERF_CONTEXT_KERNEL => Some(CpuMode::Kernel),
        PERF_CONTEXT_USER => Some(CpuMode::User),
        PERF_CONTEXT_GUEST | PERF_CONTEXT_GUEST_KERNEL => Some(CpuMode::GuestKernel),
        PERF_CONTEXT_GUEST_USER => Some(CpuMode::GuestUser),
        _ => None,
    }
}

/// Passes the values of `PERF_SAMPLE_READ`: times, and then each counter with its id.
fn skip_counters(body: &mut Bytes<'_>, format: ReadFormat) -> Option<()> {
    let counters = if format.contains(ReadFormat::GROUP) { body.u64()? } else { 1 };
    let times = format & (ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING);
    let of_counter = format.difference(times | ReadFormat::GROUP);
    let counter_bytes = 8 * u64::from(1 + of_counter.bits().count_ones());
    body.take(8 * u64::from(times.bits().count_ones()))?;
    body.take(counters.checked_mul(counter_bytes)?)?;
    Some(())
}
