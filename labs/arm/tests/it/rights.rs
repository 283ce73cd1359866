//! Permissions and profiles, as guests find them.

use crate::support::{Run, named, platform, run};
use arm_lab::{Build, Platform, compile};
use elf::{ElfBytes, endian::LittleEndian};
use hvtrace_arm::Profile;

/// What the `rights` program must print. `mask` is what it sets, if it may.
fn expected(log_access: bool, mask: Option<u64>) -> Vec<String> {
    let pools = "pool 0 hypervisor: read ok, write abort\npool 1 secure: read ok, write abort\nread pool: ok";
    let pools = if log_access { pools } else { "read pool: abort" };
    let if_allowed =
        |reply: &str| if mask.is_some() { reply.to_owned() } else { "Err(Denied)".to_owned() };
    let [by_call, by_page] =
        [0, 0x1000].map(|step| if_allowed(&format!("Ok({:x})", mask.unwrap_or(0) + step)));
    let [done, secure, fixed, invalid] =
        ["Ok(())", "Ok(1)", "Err(Fixed)", "Err(InvalidParameter)"].map(if_allowed);
    let raw =
        mask.map_or("Ok(0) Ok(0)".to_owned(), |mask| format!("Ok({:x}) Ok(1)", mask + 0x2000));
    let text = format!(
        "{pools}
        write pool: abort
        write directory: abort
        read mailbox: abort
        write mailbox: abort
        set: {by_call}
        get: {by_call}
        set secure: {fixed}
        get secure: {secure}
        set pool 99: {invalid}
        set pool 2^32: {invalid}
        sidekick log: Err(Denied)
        unknown call: Err(NotSupported)
        page set: {done}
        page get: {by_page}
        page set secure: {fixed}
        page gap: abort
        page raw: {raw}"
    );
    text.lines().map(|line| line.trim().to_owned()).collect()
}

#[test]
#[ignore = "boots QEMU"]
fn the_two_rights_are_independent_and_enforced() {
    let run = run("rights");
    assert_eq!(run.machine.output_of("mask-only"), expected(false, Some(0x17f)));
    assert_eq!(run.machine.output_of("both"), expected(true, Some(0x27f)));
    assert_eq!(run.machine.output_of("log-only"), expected(true, None));
    assert_eq!(run.machine.output_of("neither"), expected(false, None));
    assert_eq!(run.machine.output_of("bystander"), ["60 ticks"]);
    let ended = |line: &&str| line.starts_with("faulty faulted at");
    assert!(run.machine.output_of("hypervisor").iter().any(ended));

    // The refused guests came last and asked for mask 0, yet logging went on to the end.
    let events = run.events();
    let changes: Vec<_> =
        named(&events, "mask_change").iter().map(|e| (e.get("by"), e.get("mask"))).collect();
    assert_eq!(
        changes,
        [(0, 0x17f), (0, 0x117f), (0, 0x217f), (1, 0x27f), (1, 0x127f), (1, 0x227f)]
    );
    let stops = named(&events, "vm_stop");
    assert_eq!(stops.iter().map(|stop| stop.get("vmid")).collect::<Vec<_>>(), [6, 0, 1, 2, 3, 4]);
    assert!(named(&events, "secure_heartbeat").last().unwrap().time > stops[4].time);
    assert!(named(&events, "secure_detail").is_empty());
}

#[test]
#[ignore = "boots QEMU"]
fn a_production_image_gives_nobody_anything() {
    let run = Run::start(&Platform { profile: Profile::ProdSr, ..platform("rights") }).finish();
    let nothing = [
        "version: NotSupported",
        "read directory: abort",
        "read control page: abort",
        "read pool: abort",
    ];
    assert_eq!(run.machine.output_of("both"), nothing);
    assert_eq!(run.machine.output_of("bystander"), ["60 ticks"]);
}

#[test]
#[ignore = "builds the hypervisor"]
fn only_development_profiles_contain_tracing() {
    let traces = |build| {
        let programs = compile(build, &["kernel", "rtc_driver", "secure_service"]).unwrap();
        let mut loaded = Vec::new();
        for elf in programs.values() {
            let elf = ElfBytes::<LittleEndian>::minimal_parse(elf).unwrap();
            for segment in elf.segments().unwrap() {
                loaded.extend(elf.segment_data(&segment).unwrap());
            }
            let (symbols, names) = elf.symbol_table().unwrap().unwrap();
            loaded.extend(
                symbols
                    .iter()
                    .flat_map(|symbol| names.get(symbol.st_name as usize).unwrap().bytes()),
            );
        }
        let text = String::from_utf8_lossy(&loaded);
        let signs = [
            "vcpu_enter",
            "guest_entry",
            "rtc_alarm",
            "secure_heartbeat",
            "trace pool",
            "7hvtrace",
            "SWITCHES",
            "Mailbox",
            "7sampler",
        ];
        signs.map(|sign| text.contains(sign))
    };
    assert_eq!(traces(Build::Traced), [true; 9]);
    assert_eq!(traces(Build::Production), [false; 9]);
    for &profile in Profile::ALL {
        let traced = Platform { profile, ..platform("rights") }.has_tracing();
        assert_eq!(traced, ["dev_nsr", "debug_sr"].contains(&profile.name()));
    }
}
