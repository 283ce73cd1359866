//! A session handles SIGBUS, but a fault that is the program's own must still reach the program.
//! That program is this binary again, running [`faulting`].

use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::ptr;

use crate::support::Bench;

const HANDLED: i32 = 42;
const SURVIVED: i32 = 43;

extern "C" fn plain(signal: c_int) {
    // SAFETY: no preconditions.
    unsafe { libc::_exit(if signal == libc::SIGBUS { HANDLED } else { 1 }) }
}

extern "C" fn with_info(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel's `info` is valid.
    plain(if unsafe { (*info).si_code } == libc::BUS_ADRERR { signal } else { 0 })
}

#[test]
#[ignore = "the other test runs it"]
fn faulting() {
    let Ok(case) = std::env::var("SIGBUS_CASE") else { return };
    let (action, cause) = case.split_once(' ').unwrap();
    let (handler, flags) = match action {
        "plain" => (plain as *const () as usize, 0),
        "with_info" => (with_info as *const () as usize, libc::SA_SIGINFO),
        "ignore" => (libc::SIG_IGN, 0),
        _ => (libc::SIG_DFL, 0),
    };
    // SAFETY: the flags fit the handler, and the read is inside a mapping.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, flags);
        libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
        Bench::new().record(|tracer| tracer.set_vcpu(Some(0)));
        libc::sigaction(libc::SIGBUS, ptr::null(), &mut action);
        assert_ne!(action.sa_sigaction, handler, "the session has its own handler");

        if cause == "sent" {
            libc::raise(libc::SIGBUS);
        } else {
            let empty = tempfile::tempfile().unwrap();
            let page = libc::mmap(
                ptr::null_mut(),
                1,
                libc::PROT_READ,
                libc::MAP_SHARED,
                empty.as_raw_fd(),
                0,
            );
            page.cast::<u8>().read_volatile();
        }
    }
    std::process::exit(SURVIVED);
}

#[test]
fn a_foreign_sigbus_does_what_it_did_before_the_session() {
    let killed = (None, Some(libc::SIGBUS));
    for (case, expected) in [
        ("plain fault", (Some(HANDLED), None)),
        ("with_info fault", (Some(HANDLED), None)),
        ("default fault", killed),
        ("default sent", killed),
        ("ignore fault", killed),
        ("ignore sent", (Some(SURVIVED), None)),
    ] {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--ignored", "--exact", "sigbus::faulting"]).env("SIGBUS_CASE", case);
        let status = child.stdout(Stdio::null()).status().unwrap();
        assert_eq!((status.code(), status.signal()), expected, "{case}");
    }
}
