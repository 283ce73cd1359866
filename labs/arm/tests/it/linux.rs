//! Debian's Linux beside the other guests: the ways in from a program without a kernel module, and
//! from the host.

use crate::support::{Run, named, platform, vcpu};
use crate::tools;
use arm_lab::Platform;
use hvtrace_arm::{CallError, Directory, Mailbox, PAGE_BYTES, Page, PoolKind};
use std::time::{Duration, Instant};

/// Runs a command in the guest's shell, and returns the last line that it printed.
pub fn shell(run: &mut Run, command: &str) -> String {
    run.machine.send(&format!("echo \"<\"\"<$( {command} | tail -n 1)>>\"")).unwrap();
    let line = run.machine.wait_for("<<").unwrap();
    line.split_once("<<").unwrap().1.trim_end_matches(">>").to_owned()
}

fn ask(mailbox: Mailbox, pool: u32, mask: u64) -> Result<(), CallError> {
    let (ticket, start) = (mailbox.request(pool, mask), Instant::now());
    loop {
        if let Some(answer) = mailbox.answer(ticket) {
            return answer;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "the mailbox is not being served");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The demo without its busy guest, and with a shell and the static `hvtrace` in Linux.
pub fn with_tools() -> Platform {
    let binary =
        std::env::var_os("HVTRACE_GUEST").expect("HVTRACE_GUEST names a static aarch64 hvtrace");
    let mut platform = platform("demo");
    // An emulated guest takes its time over every event, so it starts with few.
    platform.trace_mask = hvtrace_arm::group::CORE;
    platform.partitions.retain(|partition| partition.name != "noisy");
    platform.partitions[0].script = None;
    platform.partitions[0].files.push(binary.into());
    platform
}

/// Booting Linux is slow, so all of these share one machine.
#[test]
#[ignore = "boots QEMU"]
fn capture_from_inside_from_outside_and_after_death() {
    let mut run = Run::start(&with_tools());
    run.machine.wait_for("[linux] ready").unwrap();
    assert_eq!(shell(&mut run, "nproc"), "2");
    assert_eq!(shell(&mut run, "dmesg | grep -c -e WARNING -e 'Call trace'"), "0");
    tools::inside(&mut run);
    tools::outside(&mut run);
    without_tools(&mut run);
    run.machine.kill();
    everyone_obeyed_the_mask(&run);
    tools::after_death(&run);
}

/// The documented addresses and layouts, with nothing but `devmem` and a mapped file.
fn without_tools(run: &mut Run) {
    // The device tree leads to the directory, and that to the pool, which is read-only.
    assert_eq!(
        shell(run, "xxd -p -c 32 /proc/device-tree/hvtrace@*/reg"),
        format!("{:016x}{:016x}{:016x}{:016x}", 0xa00_0000, 4096, 0xa00_1000, 4096)
    );
    assert_eq!(shell(run, "devmem 0xa000008 64"), "0x0000000000000003");
    let pool = shell(run, "devmem 0xa000050 64");
    let magic = format!("0x{:016X}", u64::from_le_bytes(hvtrace::MAGIC));
    assert_eq!(shell(run, &format!("devmem {pool} 64")), magic);
    const SIGBUS: &str = "135";
    assert_eq!(shell(run, &format!("(devmem {pool} 64 0; echo $?)")), SIGBUS);
    assert_eq!(shell(run, &format!("devmem {pool} 64")), magic);

    let file = std::fs::File::options().read(true).write(true).open(run.image.memory()).unwrap();
    let memory = memmap2::MmapRaw::map_raw(&file).unwrap();
    // SAFETY: the mapping is whole pages, outlives this slice, and is touched only through it.
    let pages: &[Page] =
        unsafe { std::slice::from_raw_parts(memory.as_ptr().cast(), memory.len() / PAGE_BYTES) };
    let (index, mailbox) =
        pages.iter().enumerate().find_map(|(i, page)| Some((i, Mailbox::open(page)?))).unwrap();
    let pools: Vec<_> = Directory::open(&pages[index + 1]).unwrap().pools().collect();
    assert_eq!(
        pools.iter().map(|pool| pool.name()).collect::<Vec<_>>(),
        ["hypervisor", "rtc", "secure"]
    );

    // Each side sees the other's change of the mask.
    shell(run, "devmem 0xa001000 64 0x7f");
    assert_eq!(mailbox.mask(PoolKind::Kernel), 0x7f);
    assert_eq!(ask(mailbox, 2, 0), Err(CallError::Fixed));
    assert_eq!(ask(mailbox, 0, 0b11), Ok(()));
    assert_eq!(shell(run, "usleep 300000; devmem 0xa001000 64"), "0x0000000000000003");
}

fn everyone_obeyed_the_mask(run: &Run) {
    let end = run.report("info")["last"].as_u64().unwrap();
    let summary = run.report("summary");
    assert!((0..2).all(|number| vcpu(&summary, 0, number)["running"].as_u64() > Some(0)));
    let text = run.hvtrace("print --json --event mask_change,rtc_alarm,pirq_begin");
    let events = crate::support::parse_events(&text);
    let changes = named(&events, "mask_change");
    let changes = changes.last_chunk::<2>().unwrap();
    let who_and_what: Vec<_> =
        changes.iter().map(|change| (change.get("by"), change.get("mask"))).collect();
    assert_eq!(who_and_what, [(0, 0x7f), (hvtrace_arm::id::KERNEL.into(), 0b11)]);
    // The kernel and the native process both obeyed. Either may have been in the middle of an event.
    for name in ["pirq_begin", "rtc_alarm"] {
        let (before, after): (Vec<_>, Vec<_>) =
            named(&events, name).into_iter().partition(|e| e.time < changes[1].time);
        assert!(
            !before.is_empty() && after.len() <= 1 && end > changes[1].time,
            "{name}: {after:?}"
        );
    }
}
