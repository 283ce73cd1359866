//! Fields, activities, and the vendor.

use hvtrace_formats::{Input, OpenOptions, open_input, xen};
use hvtrace_model::{Activity, AddressSpace, Location, RunState, TaskKey, Trace};

use super::builder::*;

fn one(id: u32, words: &[u32]) -> Trace {
    records().timed(T0, id, words).alone()
}

#[test]
fn fields_follow_the_id_and_the_size() {
    #[rustfmt::skip]
    let cases: &[(u32, &[u32], &str)] = &[
        (0x21211, &[0x5_0002], "sched_runstate_change domain=5 vcpu=2 from=blocked to=runnable"),
        (0x22203, &[0x5_0002, !0, 7, 9], "csched2_credit_burn domain=5 vcpu=2 credit=-1 budget=7 delta=9"),
        (0x22203, &[0x5_0002, !0, 9], "csched2_credit_burn domain=5 vcpu=2 credit=-1 delta=9"),
        (0x22806, &[0x1000_0003], "rtds_schedule processor=3 tasklet=0 tickled=0 idle=1"),
        (0x81503, &[0x400, 1, 2], "hvm_vmexit reason=NPF rip=0x200000001 nested=1"),
        (0x82317, &[0, 1, 5, 0], "hvm_iomem_write address=0x100000000 data=0x5"),
        (0x20100d, &[0x50_0018, 8, 1], "pv_hypercall op=vcpu_op present=0x5"),
        (0x201101, &[1, 2, 29], "pv_hypercall rip=0x200000001 op=sched_op"),
        (0x201003, &[0x10, 0x18_800d], "pv_trap rip=0x10 vector=GP has_error_code=1 error_code=0x18"),
        (0x40f106, &[1, 2, 3, 4], "shadow_fixup gl1e=0x200000001 address=0x3 flags=0x4 levels=3"),
        (0x801001, &[800, 2400], "pm_freq_change old_mhz=800 new_mhz=2400"),
    ];
    for &(id, words, expected) in cases {
        assert_eq!(lines(&one(id, words)), [expected]);
    }
}

#[test]
fn the_version_places_a_field_that_moved() {
    let order_in = |version: &str| {
        let source =
            xen::source(&xen::Facts { version: Some(version.into()), ..xen::Facts::default() });
        source.schema.get(0x10f005, 16).unwrap().field("order").unwrap().location
    };
    assert_eq!(order_in("4.17.5"), Location::Fixed { offset: 10, size: 2 });
    assert_eq!(order_in("4.20-rc"), Location::Fixed { offset: 12, size: 4 });
}

/// The set, label and number of the code in the event's only activity.
fn code_of(id: u32, words: &[u32]) -> String {
    let trace = one(id, words);
    let code = match activities(&trace)[..] {
        [Activity::Call(code) | Activity::GuestExit { reason: Some(code), .. }] => code,
        [Activity::Irq { irq, .. } | Activity::VirqInjected { irq, .. }] => irq,
        ref other => panic!("{other:?}"),
    };
    let source = &trace.sources()[0];
    format!(
        "{} {} {}",
        source.code_sets[usize::from(code.set)].name,
        source.label(code).unwrap_or("-"),
        code.value
    )
}

#[test]
fn calls_exits_and_interrupts_have_their_own_numberings() {
    assert_eq!(code_of(0x20100d, &[0x10_001d, 1]), "hypercall sched_op 29");
    assert_eq!(code_of(0x82012, &[42]), "hypercall hypfs_op 42");
    assert_eq!(code_of(0x201001, &[0x1000, 13]), "hypercall multicall 13");
    assert_eq!(code_of(0x20200e, &[14]), "multicall part update_va_mapping 14");
    assert_eq!(code_of(0x201106, &[1, 2]), "pv event emulate_privop 6");
    assert_eq!(code_of(0x81002, &[12, 0]), "exit HLT 12");
    assert_eq!(code_of(0x81102, &[0x78, 0, 0]), "exit HLT 120");
    assert_eq!(code_of(0x81003, &[16, 0]), "exit CR0_WRITE 16");
    assert_eq!(code_of(0x81002, &[48, 0]), "exit - 48");
    assert_eq!(code_of(0x8200f, &[250]), "vector - 250");
    assert_eq!(code_of(0x82004, &[243, 0]), "vector - 243");
    assert_eq!(code_of(0x802008, &[9, 1, 2]), "irq - 9");
}

#[test]
fn handlers_say_what_an_exit_touched() {
    let access =
        |space, address, write| [Activity::ExitAccess { space, address, write: Some(write) }];
    assert_eq!(activities(&one(0x82216, &[0x3f8, 65])), access(AddressSpace::Port, 0x3f8, true));
    assert_eq!(
        activities(&one(0x82117, &[8, 1])),
        access(AddressSpace::Mmio, 0x1_0000_0008, false)
    );
    assert_eq!(
        activities(&one(0x8200d, &[0x6e0, 1, 2])),
        access(AddressSpace::Register, 0x6e0, true)
    );
}

#[test]
fn an_interrupt_is_timed_across_a_wrap_of_the_low_tsc() {
    assert!(matches!(
        activities(&one(0x802008, &[9, !4, 10]))[..],
        [Activity::Irq { ticks: Some(15), .. }]
    ));
}

#[test]
fn an_interrupt_counts_once_whether_or_not_its_handler_is_logged() {
    let interrupts = |with_handler: bool| {
        let mut all = records().timed(T0, 0x81002, &[1, 0]).untimed(0x8200f, &[81]);
        if with_handler {
            all = all.timed(T0 + 9, 0x802008, &[77, 2, 8]);
        }
        let interrupt = |activity| match activity {
            Activity::Irq { irq, .. } => Some(irq.value),
            _ => None,
        };
        let trace = all.timed(T0 + 20, 0x81001, &[]).alone();
        activities(&trace).into_iter().filter_map(interrupt).collect::<Vec<_>>()
    };
    assert_eq!(interrupts(true), [77]);
    assert_eq!(interrupts(false), [81]);
}

#[test]
fn switches_stand_in_for_run_states_only_when_those_are_masked() {
    let arrivals = |with_run_states: bool| {
        let switch = |all: Records, next: u32| {
            let all = all.timed(T0, 0x2800a, &[next - 1, 0, next, 0]);
            if with_run_states { all.timed(T0, 0x21101, &[next << 16]) } else { all }
        };
        let arrival = |activity| match activity {
            Activity::State {
                task: TaskKey::Member { group, .. }, to: RunState::Running, ..
            } => Some(group),
            _ => None,
        };
        activities(&(1..4).fold(records(), switch).alone())
            .into_iter()
            .filter_map(arrival)
            .collect::<Vec<_>>()
    };
    assert_eq!((arrivals(true), arrivals(false)), (vec![1, 2, 3], vec![2, 3]));
}

#[test]
fn the_vendor_is_found_late_in_a_file_and_can_be_overridden() {
    let file = records().window(
        0,
        wakes(T0, 9000).timed(T0 + 90_000, 0x81002, &[16, 0]).timed(
            T0 + 90_000,
            0x81002,
            &[0x7b, 0],
        ),
    );
    let open = |options| open_input(&Input::from_bytes("test", file.0.clone()), &options);
    let inferred = open(OpenOptions::default()).unwrap();
    assert_eq!(inferred.sources()[0].properties["vendor"], "amd");
    assert!(inferred.diagnostics.all()[0].message.contains("amd, is inferred"));

    let given = open(OpenOptions::default().with("vendor", "Intel")).unwrap();
    assert_eq!(
        given.sources()[0].schema.get(0x81002, 8).unwrap().fields[0].kind,
        hvtrace_model::Kind::Enum(hvtrace_formats::x86::vmx_exits())
    );
    assert!(given.diagnostics.all()[0].message.contains("look like amd"));
    assert!(open(OpenOptions::default().with("vendor", "via")).is_err());
}
