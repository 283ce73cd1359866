//! Clocks of fewer than 64 bits that nobody widened.

use super::{Board, CASES, SCHEMA};
use crate::support::hvtrace;

#[test]
fn a_32_bit_timer_that_wrapped_gives_the_whole_duration_and_a_note() {
    let outcome = hvtrace(["info", "--json", &format!("{CASES}/wrapping-clock.pool")]);
    assert!(outcome.stderr.contains("wraps at 32 bits"), "{}", outcome.stderr);
    let info = outcome.json();
    let seconds = info["duration"].as_f64().unwrap() / 25e6;
    assert!((0.39..0.41).contains(&seconds) && info["backward_steps"] == 0, "{info:#}");
}

/// Logs on two CPUs with a clock of `bits` bits, and returns the true time of each event's number.
fn board_with_clock(bits: u32, events: u32) -> (Board, impl Fn(u64) -> u64) {
    let period = 1u64 << bits;
    let time_of = move |n: u64| period / 3 + n * (period / 97);
    let board = Board::new(2, SCHEMA, |config| {
        config.now = time_of(0);
        config.geometry.chunk_bytes = 1024;
    });
    for n in 0..events {
        board.step(usize::from(n % 5 == 0), time_of(n.into()) % period, n);
    }
    board.pool.close();
    (board, time_of)
}

/// The true time less the time that is read, which must be the same for every event.
fn lag(board: &Board, file: &str, time_of: &impl Fn(u64) -> u64) -> u64 {
    let lag_of = |event: &serde_json::Value| {
        time_of(event["fields"]["n"].as_u64().unwrap()) - event["time"].as_u64().unwrap()
    };
    let lags: Vec<_> = board.events(file).iter().map(lag_of).collect();
    assert!(lags.len() > 100 && lags.iter().all(|&lag| lag == lags[0]), "{lags:?}");
    lags[0]
}

#[test]
fn any_width_is_unwrapped_in_a_dump_and_in_a_recording() {
    for bits in [16, 24, 32, 40] {
        let (board, time_of) = board_with_clock(bits, 190);
        assert_eq!(lag(&board, "memory", &time_of), 0, "{bits} bits");
        let outcome = board.run("record --pool memory -o out.hvt");
        assert!(outcome.stderr.contains(&format!("wraps at {bits} bits")), "{}", outcome.stderr);
        assert_eq!(lag(&board, "out.hvt", &time_of), 0, "{bits} bits");
    }
}

#[test]
fn rings_that_were_overwritten_stay_in_step() {
    for events in [700, 5000] {
        let (board, time_of) = board_with_clock(24, events);
        assert_eq!(lag(&board, "memory", &time_of) % (1 << 24), 0);
    }
}

#[test]
fn an_earlier_time_or_a_damaged_one_is_no_wrap() {
    for odd_time in [7, 0xffff_fff0] {
        let board = Board::new(1, SCHEMA, |_| {});
        let times: Vec<u64> =
            (0..60).map(|n| if n == 50 { odd_time } else { 40_000 + n * 100 }).collect();
        (0..).zip(&times).for_each(|(n, &time)| board.step(0, time, n));
        let outcome = board.run("info --json memory");
        assert!(!outcome.stderr.contains("wraps"), "{}", outcome.stderr);
        assert_eq!(outcome.json()["last"], *times.iter().max().unwrap());
    }
}
