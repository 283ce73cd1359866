//! Configuration, permissions and the shared pages.

use hvtrace_arm::*;
use std::sync::atomic::{AtomicU64, Ordering};

const CONFIG: TraceConfig = TraceConfig::new(1 << 20, 7).with_secure(1 << 20, 3);
const TRUSTED: Permissions = rights(false, true);

const fn rights(log_access: bool, can_access_trace_mask: bool) -> Permissions {
    let mut rights = Permissions::HOST;
    (rights.log_access, rights.can_access_trace_mask) = (log_access, can_access_trace_mask);
    rights
}

fn masks() -> Masks {
    Masks::new(&CONFIG, &[PoolKind::Kernel, PoolKind::Secure])
}

fn page() -> Page {
    [const { AtomicU64::new(0) }; _]
}

#[test]
fn size_errors_name_the_field() {
    let check = |log_size, secure_log_size| {
        TraceConfig::new(log_size, 7)
            .with_secure(secure_log_size, 3)
            .check(2)
            .map_err(|e| e.to_string())
    };
    assert_eq!(check(16 << 20, 0), Ok(()));
    assert_eq!(
        check((16 << 20) + 4096, 0).unwrap_err(),
        "log_size is 16781312 bytes; it must be at most 16777216 (8 MB for each CPU)"
    );
    assert!(check(0, 4096).unwrap_err().starts_with("secure_log_size is 4096 bytes; it must be 0"));
    assert!(check((1 << 20) + 1, 0).unwrap_err().ends_with("a multiple of 4096"));
}

#[test]
fn only_development_profiles_trace() {
    let traced = Profile::ALL.iter().copied().filter(|p| p.has_tracing()).map(Profile::name);
    assert_eq!(traced.collect::<Vec<_>>(), ["dev_nsr", "debug_sr"]);
}

#[test]
fn log_access_gives_no_right_to_the_mask() {
    let (masks, reader) = (masks(), rights(true, false));
    for pool in [0, 1, 99] {
        assert_eq!(masks.get(reader, pool), Err(CallError::Denied));
        assert_eq!(masks.set(reader, pool, 0), Err(CallError::Denied));
        assert_eq!(masks.control(reader, pool * 32, 8, Some(0)), Some(0));
        assert_eq!(masks.control(reader, pool * 32, 8, None), Some(0));
    }
    assert_eq!(masks.global(), 7);
}

#[test]
fn the_control_page_answers_as_the_calls_do() {
    let masks = masks();
    let status = |offset| smccc::result(masks.control(TRUSTED, offset, 8, None).unwrap());
    assert_eq!([status(8), status(16), status(40)], [Ok(()); 3]);
    assert_eq!(status(48), Err(CallError::Fixed));
    assert_eq!(status(72), Err(CallError::InvalidParameter));
    masks.control(TRUSTED, 0, 8, Some(1));
    masks.control(TRUSTED, 32, 8, Some(1));
    assert_eq!((masks.global(), masks.secure()), (1, 3));
    for (offset, width, write) in
        [(0, 4, None), (4, 8, None), (24, 8, None), (8, 8, Some(0)), (4096, 8, None)]
    {
        assert_eq!(masks.control(TRUSTED, offset, width, write), None);
    }
}

#[test]
fn a_directory_survives_a_damaged_count() {
    let page = page();
    assert!(Directory::open(&page).is_none());
    let pool = Descriptor::new(0, PoolKind::Process, "rtc\x1b[2J", 0x1000, 0x2000);
    Directory::publish(&page, [pool]);
    let directory = Directory::open(&page).unwrap();
    assert_eq!(directory.pools().collect::<Vec<_>>(), [pool]);
    assert_eq!(pool.name(), "rtc");
    page[1].store(u64::MAX, Ordering::Relaxed);
    assert_eq!(directory.pools().count(), MAX_POOLS);
}

#[test]
fn the_mailbox_changes_every_mask_but_the_secure_one() {
    let (page, masks) = (page(), masks());
    let hypervisor = Mailbox::publish(&page, 0x4000, &masks);
    let host = Mailbox::open(&page).unwrap();
    for (pool, answer) in
        [(0, Ok(())), (1, Err(CallError::Fixed)), (2, Err(CallError::InvalidParameter))]
    {
        let ticket = host.request(pool, 0x10 << pool);
        assert_eq!(host.answer(ticket), None);
        hypervisor.serve(&masks);
        assert_eq!(host.answer(ticket), Some(answer));
        assert_eq!((host.mask(PoolKind::Kernel), host.mask(PoolKind::Secure)), (0x10, 3));
    }
}
