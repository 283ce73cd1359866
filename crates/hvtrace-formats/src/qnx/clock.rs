//! Slots hold the low half of the clock. The kernel logs the high half when it has changed.

use hvtrace_model::Ticks;

const WRAP: Ticks = 1 << 32;
/// How long a slot can be held up between its stamp and its place in the buffer.
const LATE: u32 = 1 << 24;

/// The time of a slot stamped `low` that follows one at `last`.
///
/// A quiet CPU can skip almost a whole turn of the low half, so a step forward within one turn is
/// believed however long it is. The signed difference would take it for a step back.
#[inline(always)]
pub(super) fn extend(last: Ticks, low: u32) -> Ticks {
    let time = last & !(WRAP - 1) | Ticks::from(low);
    if time.abs_diff(last) < WRAP / 2 {
        time
    } else if time < last {
        time.saturating_add(WRAP)
    } else if (last as u32).wrapping_sub(low) < LATE {
        time.checked_sub(WRAP).unwrap_or(time)
    } else {
        time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wraps_late_slots_and_long_silences_are_told_apart() {
        assert_eq!(extend(WRAP + 1000, 451), WRAP + 451);
        assert_eq!(extend(2 * WRAP - 10, 5), 2 * WRAP + 5);
        assert_eq!(extend(2 * WRAP + 5, u32::MAX - 9), 2 * WRAP - 10);
        assert_eq!(extend(WRAP + 5, 0xf000_0000), WRAP + 0xf000_0000);
        assert_eq!(extend(5, u32::MAX), WRAP - 1);
    }
}
