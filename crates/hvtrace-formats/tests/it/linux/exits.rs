use hvtrace_model::{Activity, AddressSpace, CodeClass};

use super::{Reading, vmx_exit};

const ENTRY: &str = "kvm_entry: vcpu 0, rip 0x1000";

fn entry_times(reading: &Reading) -> Vec<u64> {
    let entries = reading.timed.iter().filter(|(_, activity)| *activity == Activity::GuestEntry);
    entries.map(|&(time, _)| time).collect()
}

fn detail_classes(lines: &[&str]) -> Vec<CodeClass> {
    let reading = Reading::of(lines);
    reading.pick(|activity| match *activity {
        Activity::ExitDetail(detail) => reading.class(detail),
        _ => None,
    })
}

#[test]
fn every_architecture_has_entries_and_named_exits() {
    let cases = [
        (ENTRY, vmx_exit("HLT", 0), "HLT", CodeClass::Halt),
        (ENTRY, vmx_exit("HLT 0x4000000", 0), "HLT", CodeClass::Halt),
        (
            "kvm_entry: vcpu 0",
            "kvm_exit: reason HLT rip 0x1000 info 0 0".into(),
            "HLT",
            CodeClass::Halt,
        ),
        (ENTRY, "kvm_exit: vcpu 0 reason npf rip 0x1000".into(), "npf", CodeClass::MemoryFault),
        (
            "kvm_entry: PC: 0x1000",
            "kvm_exit: TRAP: HSR_EC: 0x0001 (WFx), PC: 0x1000".into(),
            "WFx",
            CodeClass::Halt,
        ),
        (
            "kvm_entry: PC: 0x0161000",
            "kvm_exit: SEPC:0x1000, SCAUSE:0x8000000000000005, STVAL:0x0, HTVAL:0x0, HTINST:0x0"
                .into(),
            "IRQ_S_TIMER",
            CodeClass::Interrupt,
        ),
        (
            "kvm_reenter: vcpu 0 PC: 0x1000",
            "kvm_exit: vcpu 0 [0x17] PC: 0x1000".into(),
            "HVC",
            CodeClass::Hypercall,
        ),
        (
            "kvm_s390_sie_enter: 00[0704c00180000000-0000000000001000]: entering sie flags 0x80000",
            "kvm_s390_sie_exit: 00[0704c00180000000-0000000000001000]: exit sie icptcode 28 \
             (Wait state)"
                .into(),
            "Wait state",
            CodeClass::Halt,
        ),
        (
            "kvm_guest_enter: VCPU 0: pc=0x1000 pexcp=0x0 ceded=0",
            "kvm_guest_exit: VCPU 0: trap=0xe80 pc=0x1000 msr=0x8000000000001033, ceded=0".into(),
            "H_DOORBELL",
            CodeClass::Interrupt,
        ),
    ];
    for (entry, exit, name, class) in cases {
        let reading = Reading::of(&[entry, &exit]);
        let exits = reading.pick(|activity| match *activity {
            Activity::GuestExit { reason: Some(reason), pc } => {
                Some((reading.label(reason), reading.class(reason), pc))
            }
            _ => None,
        });
        assert_eq!(entry_times(&reading), [0], "{entry}");
        assert_eq!(exits, [(name, Some(class), 0x1000)], "{exit}");
    }
}

#[test]
fn the_fast_path_enters_its_guest_after_its_last_event() {
    let write = vmx_exit("MSR_WRITE", 0);
    let lines = [ENTRY, &write, "kvm_msr: msr_write 6e0 = 0x1234", &vmx_exit("HLT", 0)];
    assert_eq!(entry_times(&Reading::of(&lines)), [0, 2000]);
}

#[test]
fn no_entry_is_made_up_where_the_fast_path_cannot_have_run() {
    let write = vmx_exit("MSR_WRITE", 0);
    let halt = vmx_exit("HLT", 0);
    let exits_alone = Reading::of(&[&write, &halt]);
    assert_eq!(entry_times(&exits_alone), [0u64; 0]);
    let slow_register = Reading::of(&[ENTRY, &write, "kvm_msr: msr_write 48 = 0x1", &halt]);
    assert_eq!(entry_times(&slow_register), [0]);
}

#[test]
fn a_doorbell_is_a_write() {
    let reading = Reading::of(&["kvm_fast_mmio: fast mmio at gpa 0xfe003000"]);
    let space = AddressSpace::Mmio;
    let write = Activity::ExitAccess { space, address: 0xfe00_3000, write: Some(true) };
    assert_eq!(reading.timed.last().unwrap().1, write);
}

#[test]
fn an_exit_gives_its_port_where_no_event_of_its_own_does() {
    let reading = Reading::of(&["kvm_exit: reason IO_INSTRUCTION rip 0x1 info 3f80008 0"]);
    let read =
        Activity::ExitAccess { space: AddressSpace::Port, address: 0x3f8, write: Some(false) };
    assert_eq!(reading.timed.last().unwrap().1, read);
    assert_eq!(reading.source.address_names[&(AddressSpace::Port, 0x3f8)], "COM1");
}

#[test]
fn details_tell_how_an_exit_ends() {
    let cases = [
        ("kvm_userspace_exit: reason KVM_EXIT_INTERNAL_ERROR (17)", Some(CodeClass::Fatal)),
        ("kvm_userspace_exit: reason error (14)", Some(CodeClass::Fatal)),
        ("kvm_userspace_exit: reason error (11)", None),
        ("kvm_userspace_exit: reason restart (4)", Some(CodeClass::Signalled)),
        ("kvm_userspace_exit: reason KVM_EXIT_SYSTEM_EVENT (24)", Some(CodeClass::PowerOff)),
        ("kvm_userspace_exit: reason KVM_EXIT_IO (2)", None),
        ("kvm_pio: pio_write at 0x604 size 2 count 1 val 0x2000 ", Some(CodeClass::PowerOff)),
        ("kvm_pio: pio_write at 0x604 size 2 count 1 val 0x1 ", None),
        (&vmx_exit("EXCEPTION_NMI", 0x8000_0b11), Some(CodeClass::SplitLock)),
        (&vmx_exit("EXCEPTION_NMI", 0x8000_0306), None),
    ];
    for (line, class) in cases {
        assert_eq!(detail_classes(&[line]), Vec::from_iter(class), "{line}");
    }
}
