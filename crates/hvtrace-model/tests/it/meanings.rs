use hvtrace_model::{
    Activity, Code, CodeClass, DECLARED, Event, EventType, Field, Kind, RunState, Source, TaskKey,
    TaskKind, Topic,
};

fn source_with(meaning: &str) -> Source {
    let states = Kind::labelled([(0, "READY"), (1, "mutex")]);
    let fields = vec![Field::at("a", 0, 1, Kind::Unsigned), Field::at("b", 1, 1, states)];
    let mut source = Source::new("test", DECLARED);
    source.schema.add(EventType::new(1, "it", "sched", fields).meaning(meaning));
    source
}

fn meant(source: &mut Source, payload: &[u8]) -> Vec<Activity> {
    let mut out = Vec::new();
    source.compile_meanings().unwrap()()
        .interpret(&Event { time: 0, seq: 0, id: 1, payload }, &mut out);
    out.into_iter().map(|(_, activity)| activity).collect()
}

#[test]
fn an_enum_gives_a_state_or_a_named_way_of_being_blocked() {
    let mut source = source_with("state(pid = 0x10, tid = a, to = b)");
    let state = |to, why| [Activity::State { task: TaskKey::new(16, 3), from: None, to, why }];
    assert_eq!(meant(&mut source, &[3, 0]), state(RunState::Runnable, None));
    assert_eq!(meant(&mut source, &[3, 1]), state(RunState::Blocked, Some(Code::new(0, 1))));
    assert_eq!(meant(&mut source, &[3, 9]), state(RunState::Unknown, None));
    assert_eq!(meant(&mut source, &[3]), []);
    assert_eq!((source.label(Code::new(0, 1)), source.code_sets.len()), (Some("mutex"), 1));
    assert_eq!(source.default_kind, TaskKind::Thread);
    assert_eq!(source.topics[&Topic::Scheduling], "enable the group `sched`");
}

#[test]
fn conditions_choose_between_meanings() {
    let mut source = source_with("guest_entry(vm = 2, when = a, unless = b)");
    assert_eq!(
        meant(&mut source, &[1, 0]),
        [Activity::Running(TaskKey::new(2, 0)), Activity::GuestEntry]
    );
    assert_eq!(meant(&mut source, &[0, 0]), []);
    assert_eq!(meant(&mut source, &[1, 1]), []);
}

#[test]
fn declarations_name_vms_and_nothing_else() {
    let mut source = Source::new("test", DECLARED);
    source.declare(r#"vm(id = 7, name = "a, b", kind = idle)"#).unwrap();
    let group = &source.groups[0];
    assert_eq!(
        (group.id, group.name.as_deref(), group.kind),
        (7, Some("a, b"), Some(TaskKind::Idle))
    );
    assert!(source.declare("wake(vm = 1)").is_err());
}

#[test]
fn a_declared_class_overrides_what_a_name_suggests() {
    let classes = |declarations: &[&str]| {
        let mut source = source_with("guest_exit(reason = b)");
        declarations.iter().for_each(|text| source.declare(text).unwrap());
        source.compile_meanings().unwrap()().declare(&mut source);
        [0, 1].map(|value| source.classes.get(&Code::new(0, value)).copied())
    };
    assert_eq!(classes(&[]), [None, Some(CodeClass::LockWait)]);
    let declared = ["class(code = 0, is = halt)", "class(code = mutex, is = none)"];
    assert_eq!(classes(&declared), [Some(CodeClass::Halt), None]);
    let error = Source::default().declare("class(code = 0, is = nap)").unwrap_err();
    assert_eq!(error.cause, "`nap` is no class");
}

#[test]
fn a_bad_meaning_says_what_is_wrong() {
    for (meaning, cause) in [
        ("jump()", "no activity called `jump`"),
        ("wake(vm = c)", "no field `c`"),
        ("wake(vm = a, colour = 1)", "no role `colour`"),
        ("wake()", "needs the role `vcpu`"),
        ("state(vm = a, to = a)", "must be an enum"),
        ("marker(name = \"x)", "quote is not closed"),
        ("irq(irq = 1", "closing"),
    ] {
        let error = source_with(meaning).compile_meanings().err().unwrap().to_string();
        assert!(error.contains(cause) && error.starts_with("in it, "), "{error}");
    }
}

#[test]
fn the_number_and_length_of_meanings_are_limited() {
    let mut source = source_with(&format!("marker(name = \"{}\")", "x".repeat(1024)));
    assert!(source.compile_meanings().err().unwrap().cause.contains("over 1024 bytes"));
    let event = EventType::new(1, "it", "sched", Vec::new());
    source.schema.add((0..17).fold(event, |event, _| event.meaning("span_end()")));
    assert!(source.compile_meanings().err().unwrap().cause.contains("16 meanings"));
}
