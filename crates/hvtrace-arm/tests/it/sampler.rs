use hvtrace_arm::{GuestMemory, SampleClock, SamplerConfig, SamplerMode, walk_stack};
use std::collections::HashMap;
use std::ops::Range;

/// Virtual pages 1 and 2 are RAM, the other way round. Page 3 is a device; the last page is RAM.
struct Guest(HashMap<u64, u64>);

impl GuestMemory for Guest {
    fn ram(&self) -> Range<u64> {
        0x8000..0xb000
    }

    fn translate(&self, page: u64) -> Option<u64> {
        let table = [(0x1000, 0x9000), (0x2000, 0x8000), (0x3000, 0xb000), (!0xfff, 0xa000)];
        HashMap::from(table).get(&page).copied()
    }

    fn read(&self, physical: u64) -> u64 {
        assert!(self.ram().contains(&physical) && physical.is_multiple_of(8), "{physical:#x}");
        self.0.get(&physical).copied().unwrap_or(0)
    }
}

/// Links records at these addresses, the last of which is only pointed at. Callers count from 1.
fn walk(chain: &[u64], limit: usize) -> Vec<u64> {
    let mut guest = Guest(HashMap::new());
    for (caller, pair) in (1..).zip(chain.windows(2)) {
        for (address, value) in [(pair[0], pair[1]), (pair[0] + 8, caller)] {
            guest.0.insert(guest.translate(address & !0xfff).unwrap() | address & 0xfff, value);
        }
    }
    let mut callers = vec![0; limit];
    let depth = walk_stack(&guest, chain[0], &mut callers);
    callers[..depth].to_vec()
}

#[test]
fn a_walk_crosses_pages_and_stacks() {
    assert_eq!(walk(&[0x1f00, 0x1ff8, 0x2100, 0x1100, 0], 40), [1, 2, 3, 4]);
}

#[test]
fn a_bad_record_ends_the_walk_and_keeps_what_came_before() {
    let (misaligned, unmapped, device, half_device, wraps) = (0x1204, 0x5000, 0x3000, 0x2ff8, !7);
    for bad in [misaligned, unmapped, device, half_device, wraps, 0x1000, 0x1100] {
        assert_eq!(walk(&[0x1000, 0x1100, bad], 40), [1, 2], "{bad:#x}");
    }
}

#[test]
fn a_deep_stack_is_cut_at_the_limit() {
    let chain: Vec<_> = (0..60).map(|n| 0x1000 + 16 * n).collect();
    assert_eq!([1, 40, 50].map(|limit| walk(&chain, limit).len()), [1, 40, 40]);
}

#[test]
fn settings_have_defaults_and_ranges() {
    let read = |period, frames| {
        SamplerConfig::new(period, frames).ok().map(|it| (it.period_us(), it.stack_frames()))
    };
    assert_eq!(read(0, 0), Some((500, 40)));
    assert_eq!((read(50, 1), read(60_000_000, 40)), (Some((50, 1)), Some((60_000_000, 40))));
    assert_eq!([read(49, 0), read(60_000_001, 0), read(0, 41)], [None; 3]);
}

#[test]
fn numbers_jump_over_missed_and_masked_periods_but_not_idle_ones() {
    let mut clock = SampleClock::new(100, 0);
    clock.set_mode(SamplerMode::Sampling, 10);
    assert_eq!([99, 105, 410].map(|now| clock.take(now)), [None, Some(0), Some(3)]);
    for (mode, start, number) in [(SamplerMode::Idle, 400, 4), (SamplerMode::Masked, 1000, 10)] {
        clock.set_mode(mode, start + 20);
        assert_eq!(clock.deadline(), None);
        clock.set_mode(SamplerMode::Sampling, start + 550);
        assert_eq!((clock.deadline(), clock.take(start + 600)), (Some(start + 600), Some(number)));
    }
}
