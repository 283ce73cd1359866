//! Pools in the caller's memory.

use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;

use hvtrace::{Geometry, Owner, Region, Switches, TaskRule, Tasks, Writer};

use crate::config::{Checked, or_default};
use crate::error::{Failure, status};
use crate::{Config, ErrorText};

/// `struct hvtrace_pool`. All zeros is a pool that has not been made.
#[repr(C)]
pub struct Pool {
    /// Set only once `made` is.
    now: Option<extern "C" fn() -> u64>,
    made: MaybeUninit<hvtrace::Pool<'static>>,
}

const _: () = assert!(size_of::<Pool>() <= 512 && align_of::<Pool>() <= align_of::<u64>());

/// `struct hvtrace_pages`.
#[derive(Default)]
#[repr(C)]
pub struct Pages {
    pub cursors: usize,
    pub mailbox: usize,
    pub end: usize,
}

fn made(pool: Option<&Pool>) -> Option<&hvtrace::Pool<'static>> {
    // SAFETY: see `Pool::now`.
    pool.filter(|pool| pool.now.is_some()).map(|pool| unsafe { pool.made.assume_init_ref() })
}

/// The pool, and the time by its clock.
fn made_mut(pool: Option<&mut Pool>) -> Option<(&mut hvtrace::Pool<'static>, u64)> {
    let Pool { now, made } = pool?;
    // SAFETY: see `Pool::now`.
    now.map(|now| (unsafe { made.assume_init_mut() }, now()))
}

/// The tracer's configuration, with its time still to be set.
fn translate<'t>(
    checked: &'t Checked<'_>,
    switches: &'static Switches,
) -> hvtrace::Config<'static, 't> {
    let geometry = checked.geometry(Geometry { rings: 1, chunks: 2, chunk_bytes: 4096 });
    let mut config = hvtrace::Config::new(checked.name, &checked.schema, geometry, &|| 0);
    (config.clock, config.hz) = (checked.clock_name, checked.raw.clock.hz);
    (config.policy, config.mask) = (checked.policy, !checked.raw.groups_off);
    (config.mailbox, config.describe) = (checked.raw.mailbox, checked.raw.describe);
    config.page_bytes = or_default(checked.raw.page_bytes, config.page_bytes);
    config.private(switches)
}

/// The switches of whatever has not started.
#[unsafe(export_name = "hvtrace_all_off_")]
pub static ALL_OFF: Switches = Switches::new();

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hvtrace_pool_bytes(
    config: Option<&Config>,
    error: Option<&mut ErrorText>,
) -> usize {
    let mut bytes = 0;
    status(error, || {
        // SAFETY: the crate's contract.
        let checked = unsafe { Checked::new(config) }?;
        let layout = translate(&checked, &ALL_OFF).layout();
        bytes = layout.map_err(|error| Failure::of(error, &checked.schema))?.bytes();
        Ok(())
    });
    bytes
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hvtrace_pool_create(
    pool: Option<&mut MaybeUninit<Pool>>,
    config: Option<&Config>,
    switches: Option<&'static Switches>,
    memory: *mut c_void,
    bytes: usize,
    error: Option<&mut ErrorText>,
) -> c_int {
    status(error, || {
        let pool = pool.ok_or(Failure::Misuse("the pool is NULL"))?;
        let pool = pool.write(Pool { now: None, made: MaybeUninit::uninit() });
        let switches = switches.ok_or(Failure::Misuse("the switches are NULL"))?;
        if memory.is_null() || !memory.cast::<u32>().is_aligned() {
            return Err(Failure::Misuse("the memory is NULL, or not aligned to four bytes"));
        }
        // SAFETY: the crate's contract.
        let checked = unsafe { Checked::new(config) }?;
        let now = checked.raw.clock.now;
        let now = now.ok_or(Failure::Misuse("the configuration needs a `clock`"))?;
        let failure = |error| Failure::of(error, &checked.schema);
        let mut config = translate(&checked, switches);
        config.now = now();
        if checked.raw.chunks == 0 {
            config = config.fit(bytes).map_err(failure)?;
        }
        // SAFETY: `memory` is aligned, and the caller gives it to the pool for good.
        let region = unsafe { Region::from_raw(memory.cast(), bytes) };
        pool.made.write(hvtrace::Pool::create(region, &config).map_err(failure)?);
        pool.now = Some(now);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_pool_writer(
    pool: Option<&mut Pool>,
    writer: Option<&mut MaybeUninit<Writer<'static>>>,
    cpu: u32,
    level: u8,
) -> c_int {
    let give = || Some(writer?.write(made_mut(pool)?.0.writer(Owner::cpu(cpu, level))?));
    give().map_or(-1, |_| 0)
}

#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_pool_mask(pool: Option<&Pool>) -> u64 {
    made(pool).map_or(0, |pool| pool.switches().settings().mask)
}

#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_pool_set_mask(pool: Option<&mut Pool>, mask: u64) {
    if let Some((pool, now)) = made_mut(pool) {
        pool.set_mask(mask, now);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_pool_switch(pool: Option<&mut Pool>, id: u32, on: bool) {
    if let (Some((pool, now)), Ok(id)) = (made_mut(pool), id.try_into()) {
        pool.switch_event(id, on, now);
    }
}

/// 0 if it is a kernel's pool, which `change` is then given; else -1.
fn of_kernel(
    pool: Option<&mut Pool>,
    change: impl FnOnce(&mut hvtrace::Pool<'static>, u64),
) -> c_int {
    let Some((pool, now)) = made_mut(pool).filter(|(pool, _)| pool.header().is_kernel) else {
        return -1;
    };
    change(pool, now);
    0
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hvtrace_pool_set_tasks(
    pool: Option<&mut Pool>,
    rules: *const TaskRule,
    count: usize,
) -> c_int {
    let tasks = match count {
        0 => Some(Tasks::ALL),
        _ if rules.is_null() || count > Tasks::MAX_RULES => None,
        // SAFETY: the crate's contract.
        _ => Tasks::new(unsafe { core::slice::from_raw_parts(rules, count) }),
    };
    tasks.map_or(-1, |tasks| of_kernel(pool, |pool, now| pool.set_tasks(tasks, now)))
}

#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_pool_start(pool: Option<&mut Pool>) -> c_int {
    of_kernel(pool, hvtrace::Pool::start)
}

#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_pool_stop(pool: Option<&mut Pool>) -> c_int {
    of_kernel(pool, hvtrace::Pool::stop)
}

#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_pool_flush(pool: Option<&mut Pool>) {
    if let Some((pool, _)) = made_mut(pool) {
        pool.flush();
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_pool_poll(pool: Option<&mut Pool>) -> bool {
    made_mut(pool).is_some_and(|(pool, now)| pool.poll_mailbox(now))
}

#[cfg(target_has_atomic = "32")]
#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_pool_count_lost(pool: Option<&Pool>) {
    if let Some(pool) = made(pool) {
        pool.count_ringless();
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_pool_pages(pool: Option<&Pool>, pages: Option<&mut MaybeUninit<Pages>>) {
    let of = |pool: &hvtrace::Pool<'_>| {
        let (cursors, end) = (pool.layout().cursor_pages(), pool.layout().bytes());
        Pages { cursors: cursors.start, mailbox: cursors.end, end }
    };
    if let Some(pages) = pages {
        pages.write(made(pool).map(of).unwrap_or_default());
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_pool_close(pool: Option<&Pool>) {
    if let Some(pool) = made(pool) {
        pool.close();
    }
}
