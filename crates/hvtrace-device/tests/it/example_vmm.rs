//! Traces of `examples/vmm` under real KVM: those in `samples/devices`, and the lab's latest.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use hvtrace_engine::InTimeOrder;
use hvtrace_model::{Activity, AddressSpace, Bus, DeviceAction, RunState, Trace};
use hvtrace_session::{Files, Session};

const SERIAL_DATA: u64 = 0x3f8;
const MAILBOX_FETCH: u64 = 0xd_0004;

fn merged(folder: &Path, names: [&str; 2]) -> Trace {
    let paths = names.map(|name| folder.join(name)).into();
    Session::open(&Files { paths, ..Files::default() }).unwrap().trace().clone()
}

/// The guest's output comes back from the writes to the serial port, and from the DMA that fed them.
fn check_devices(trace: &Trace, printed: &[u8]) {
    let (mut sent, mut fetched, mut probed, mut interrupts) =
        (Vec::new(), Vec::new(), Vec::new(), 0);
    trace.device_operations(|devices, operation| {
        let data = operation.transfer.map(|transfer| transfer.data);
        match (devices.name(operation.device), operation.action) {
            ("serial", DeviceAction::Access(access))
                if access.write && access.address == SERIAL_DATA =>
            {
                assert!(operation.vcpu == Some(0) && operation.ticks.is_some());
                sent.push(access.value.unwrap() as u8);
            }
            ("serial", DeviceAction::Irq { line: 4, .. }) => interrupts += 1,
            ("mailbox", DeviceAction::Dma { write: true, .. }) => fetched.extend(data.unwrap()),
            ("unclaimed", DeviceAction::Access(access)) => {
                probed.push((access.address, access.size, access.count, data));
            }
            _ => {}
        }
    });
    assert_eq!((&sent[..], &fetched[..]), (printed, printed));
    assert_eq!(probed, [(0x1f0, Some(2), Some(4), Some(vec![0xff; 8]))]);
    assert!(interrupts >= printed.len(), "{interrupts} interrupts");
}

/// What the two sources say of one exit.
#[derive(Debug, Default)]
struct Exit {
    time: u64,
    thread: u32,
    reached_the_vmm: bool,
    by_kvm: Option<(Bus, u64)>,
    by_device: Option<(Bus, u64)>,
    /// The beginnings and ends of `tracing` spans.
    span_edges: u32,
}

/// Each exit that reaches the VMM holds one access, of the same thread and to the same address.
/// `fetches` of them hold a span too.
fn check_timeline(trace: &Trace, fetches: usize) {
    let (mut threads, mut exits, mut is_open) = (HashMap::new(), Vec::<Exit>::new(), false);
    let totals = trace.activities(|origin, time, activity| {
        let open = exits.last_mut().filter(|_| is_open);
        match *activity {
            Activity::Running(task)
            | Activity::Writer(task)
            | Activity::State { task, to: RunState::Running, .. } => {
                threads.insert(origin.lane, task.id());
            }
            Activity::GuestExit { .. } => {
                exits.push(Exit { time, thread: threads[&origin.lane], ..Exit::default() });
                is_open = true;
            }
            Activity::GuestEntry => is_open = false,
            Activity::UserSpace(true) => open.unwrap().reached_the_vmm = true,
            Activity::ExitAccess { space: AddressSpace::Port, address, .. } => {
                open.unwrap().by_kvm = Some((Bus::Port, address));
            }
            Activity::ExitAccess { space: AddressSpace::Mmio, address, .. } => {
                open.unwrap().by_kvm = Some((Bus::Mmio, address));
            }
            Activity::SpanBegin(_) | Activity::SpanEnd => {
                let exit = open.expect("a span lies inside an exit");
                assert_eq!(threads[&origin.lane], exit.thread);
                exit.span_edges += 1;
            }
            Activity::Device(ref device) => {
                let DeviceAction::Access(access) = device.action else { return };
                let exit = open.expect("an access ends inside an exit");
                assert!(time - device.ticks.unwrap() > exit.time, "it began before {exit:?}");
                assert_eq!(threads[&origin.lane], exit.thread);
                assert_eq!(exit.by_device.replace((access.bus, access.address)), None);
            }
            _ => {}
        }
    });
    assert_eq!(totals.sum(|tally| tally.lost), 0);
    for exit in &exits {
        assert_eq!(exit.by_device, exit.by_kvm.filter(|_| exit.reached_the_vmm), "{exit:?}");
    }
    assert!(exits.iter().filter(|exit| exit.by_device.is_some()).count() > 100);
    let with_span = exits.iter().filter(|exit| exit.span_edges > 0);
    let with_span: Vec<_> = with_span.map(|exit| (exit.by_kvm, exit.span_edges)).collect();
    assert_eq!(with_span, vec![(Some((Bus::Mmio, MAILBOX_FETCH)), 2); fetches]);
}

#[test]
fn the_samples_hold_the_guests_lines_on_one_timeline_with_kvm() {
    let folder = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/devices"));
    for name in ["vmm-quiet", "vmm-slow"] {
        let trace = merged(folder, [&format!("{name}.kvm.hvt"), &format!("{name}.devices.hvt")]);
        check_devices(&trace, "Hello from the guest\n".repeat(3).as_bytes());
        check_timeline(&trace, 0);
    }
}

#[test]
#[ignore = "`cargo xtask test kvm` runs it on what the lab recorded"]
fn the_labs_traces_hold_the_guests_lines_on_one_timeline_with_kvm() {
    let folder = PathBuf::from(std::env::var_os("HVTRACE_LAB_OUTPUT").expect("the lab's folder"));
    let printed = std::fs::read(folder.join("vmm.txt")).unwrap();
    let together = Session::open(&Files::one(folder.join("vmm.both.hvt"))).unwrap().trace().clone();
    for trace in [merged(&folder, ["vmm.kvm.hvt", "vmm.devices.hvt"]), together] {
        check_devices(&trace, &printed);
        check_timeline(&trace, 2);
    }
}
