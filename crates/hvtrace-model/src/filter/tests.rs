use proptest::prelude::*;

use crate::*;

const NOON_NS: u64 = 1_772_366_400_000_000_000; // 2026-03-01T12:00:00Z

/// Event `n` is at tick 1000 + n, at 1 kHz, and tick 1000 is at noon.
fn trace() -> Trace {
    let mut source = Source::new("test", DECLARED);
    source.clock.hz = Some(1000);
    source.clock.readings.push(ClockReading { ticks: 1000, monotonic_ns: 0, wall_ns: NOON_NS });
    let exit = vec![
        Field::at("reason", 0, 1, Kind::labelled([(1, "HLT"), (2, "IO_READ"), (3, "IO_WRITE")])),
        Field::at("port", 1, 1, Kind::Hex),
        Field::at("delta", 2, 1, Kind::Signed),
    ];
    source.schema.add(EventType::new(1, "vm_exit", "hvm", exit));
    let text = Field::new("text", Location::Tail { offset: 0 }, Kind::Text);
    source.schema.add(EventType::new(2, "note", "user", vec![text]));
    let interpreters = source.compile_meanings().unwrap();
    let mut trace = Trace::new("test");
    trace.add_source(source, interpreters);
    let events: [(u32, &[u8]); 6] =
        [(1, &[1, 0, 0]), (1, &[2, 0x60, 0xff]), (1, &[3, 7, 7]), (2, b"a b"), (1, &[9]), (5, &[])];
    trace.add_track(Track::in_memory(0, Place::Cpu(2), |batch| {
        (1000..).zip(events).for_each(|(time, (id, payload))| batch.push_copy(time, id, payload));
    }));
    trace
}

fn selected(filter: Filter) -> Result<Vec<u64>, FilterError> {
    let trace = trace();
    let mut selector = filter.resolve(&trace)?;
    let mut batch = crate::Batch::default();
    trace.tracks()[0].reader().read(&mut batch);
    let origin = trace.origins()[0];
    let selected = batch.iter().filter(|entry| selector.accepts(&trace, &origin, entry));
    let found = selected.map(|entry| entry.time() - 1000).collect();
    Ok(found)
}

fn matching(condition: &str) -> Result<Vec<u64>, FilterError> {
    selected(Filter { conditions: vec![condition.parse()?], ..Filter::default() })
}

fn named(patterns: &str) -> Result<Vec<u64>, FilterError> {
    let events = patterns.split(',').map(str::parse).collect::<Result<_, _>>()?;
    selected(Filter { events, ..Filter::default() })
}

#[test]
fn conditions_select_by_field() {
    let cases: &[(&str, &[u64])] = &[
        ("reason == hlt", &[0]),
        ("reason=2", &[1]),
        ("reason != HLT", &[1, 2, 4]),
        ("not reason == HLT", &[1, 2, 3, 4, 5]),
        ("reason ~ 'io_*' and port >= 0x60", &[1]),
        ("reason == HLT or reason == IO_READ and port == 7", &[0]),
        ("(reason == HLT || reason > IO_READ) && !port", &[0, 4]),
        ("reason in (HLT, 9)", &[0, 4]),
        ("delta < 0", &[1]),
        ("delta > -0.5", &[0, 2]),
        ("port == delta", &[0, 2]),
        ("port & 0x21", &[1, 2]),
        ("port < 18446744073709551615 and port > -1", &[0, 1, 2]),
        ("text == \"a b\"", &[3]),
        ("text ~ a* or port == 7", &[2, 3]),
    ];
    for &(condition, expected) in cases {
        assert_eq!(matching(condition).unwrap(), expected, "{condition}");
    }
}

#[test]
fn mistakes_are_placed_and_explained() {
    let error = |condition: &str| matching(condition).unwrap_err().to_string();
    assert_eq!(error("port == "), "column 9: expected a value\n  port == \n          ^");
    let cases = [
        ("(port == 1", "column 11: expected `)`"),
        ("text == 'é", "column 9: this quote is never closed"),
        ("port 1", "column 6: expected an operator"),
        ("resaon == 1", "no selected event has a field `resaon`; did you mean `reason`?"),
        ("reason == HALT", "column 11: `reason` has no value `HALT`; did you mean `HLT`?"),
        ("port == com1", "`port` holds numbers"),
        (&"(".repeat(100_000), "nest at most 64 deep"),
        (&"not ".repeat(100_000), "nest at most 64 deep"),
    ];
    for (condition, expected) in cases {
        assert!(error(condition).contains(expected), "{}", error(condition));
    }
    assert_eq!(matching(&["port == 7"; 5000].join(" or ")).unwrap(), [2]);
}

#[test]
fn events_are_named_by_glob_group_or_id() {
    assert_eq!(named("VM_*").unwrap(), [0, 1, 2, 4]);
    assert_eq!(named("user:*,0x5").unwrap(), [3, 5]);
    assert_eq!(named("!vm_exit,!unknown*").unwrap(), [3]);
    assert_eq!(named("nothing*").unwrap(), []);
    assert!(named("vmexit").unwrap_err().to_string().ends_with("did you mean `vm_exit`?"));
    assert!(named("hvm").unwrap_err().to_string().ends_with("write 'hvm:*'"));
}

#[test]
fn every_way_to_write_a_time_names_the_same_tick() {
    let wall = [
        "2026-03-01T12:00:00.002Z",
        "2026-03-01T13:00:00.002+0100",
        "2026-03-01 12:00:00.002",
        "13:00:00.002+01:00",
        "2026-03-01 06:30:00.002-05:30",
        "12:00:00.002",
    ];
    for text in ["1002", "+2", "2ms", "0.002s", "-3ms", "-3"].into_iter().chain(wall) {
        let moment = Some(text.parse().unwrap());
        assert_eq!(selected(Filter { from: moment, ..Filter::default() }).unwrap(), [2, 3, 4, 5]);
        assert_eq!(selected(Filter { until: moment, ..Filter::default() }).unwrap(), [0, 1]);
    }
    assert!("1.5".parse::<Moment>().is_err());
    let no_rate = "1s".parse::<Moment>().unwrap().resolve(&Trace::new("empty"));
    assert!(no_rate.unwrap_err().to_string().contains("--hz"));
}

#[test]
fn lists_of_cpus_and_vms() {
    let cpus: CpuSet = "8-15,0,1,9-10,4294967295".parse().unwrap();
    assert_eq!(cpus.to_string(), "0-1,8-15,4294967295");
    assert!(cpus.contains(15) && !cpus.contains(2));
    assert!(["", "3-1", "a", "1,,2"].iter().all(|bad| bad.parse::<CpuSet>().is_err()));
    let vms: VmSelector = "3,web-[0-4]*".parse().unwrap();
    assert!(vms.matches(3, None) && vms.matches(9, Some("web-21")));
    assert!(!vms.matches(9, Some("web-5")));
}

fn glob_by_definition(pattern: &[u8], text: &[u8]) -> bool {
    match pattern {
        [] => text.is_empty(),
        [b'*', rest @ ..] => (0..=text.len()).any(|skip| glob_by_definition(rest, &text[skip..])),
        [one, rest @ ..] => {
            text.first().is_some_and(|byte| *one == b'?' || one == byte)
                && glob_by_definition(rest, &text[1..])
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        cases: 1000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn globs_match_their_definition(pattern in "[ab*?]{0,6}", text in "[ab]{0,6}") {
        let expected = glob_by_definition(pattern.as_bytes(), text.as_bytes());
        prop_assert_eq!(glob_matches(&pattern, &text), expected);
    }

    #[test]
    fn any_text_gives_an_answer_or_a_placed_error(
        text in "(port|reason|text| in |not | or |[-+()=!<>~&|,'\" é0-9:.x]){0,9}"
    ) {
        let _ = text.parse::<Moment>();
        if let Err(error) = matching(&text) {
            prop_assert!(error.to_string().ends_with('^'));
        }
    }
}
