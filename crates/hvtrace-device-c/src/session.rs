//! Starting and finishing.

use std::ffi::{CString, OsStr, c_char, c_int};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;
use std::{io, ptr};

use hvtrace_device::{Options, Session};

use crate::c_str;

/// `struct hvtrace_device_options`.
#[repr(C)]
struct RawOptions {
    name: *const c_char,
    output: *const c_char,
    peer_of: *const c_char,
    directory: *const c_char,
    ring_bytes: usize,
    data_cap: usize,
    threads: u32,
    patience_us: u32,
    peers: u32,
    mode: u32,
    cap_data: bool,
    reserved: [u64; 8],
}

/// `struct hvtrace_device_report`.
#[repr(C)]
struct Report {
    events: u64,
    lost: u64,
    bytes: u64,
    warnings: u64,
    first_warning: [u8; 256],
    reserved: [u64; 8],
}

/// `struct hvtrace_error`.
type ErrorText = MaybeUninit<[u8; 256]>;

pub struct Running {
    pub session: Session,
    peer_directories: Vec<CString>,
}

fn c_text(text: &str) -> [u8; 256] {
    let mut message = [0; 256];
    let kept = text.floor_char_boundary(message.len() - 1);
    message[..kept].copy_from_slice(&text.as_bytes()[..kept]);
    message
}

fn tell(error: Option<&mut ErrorText>, cause: &io::Error) {
    if let Some(error) = error {
        error.write(c_text(&cause.to_string()));
    }
}

/// # Safety
/// The crate's contract.
unsafe fn start(raw: Option<&RawOptions>) -> io::Result<Running> {
    let raw = raw.ok_or_else(|| io::Error::other("the options are NULL"))?;
    if raw.reserved != [0; 8] {
        return Err(io::Error::other(
            "the options must start as zeros, or are for a newer library",
        ));
    }
    // SAFETY: the caller vouches for the strings.
    let text = |field| unsafe { c_str(field) };
    let path = |field| text(field).map(|text| Path::new(OsStr::from_bytes(text.to_bytes())));
    let set = |number: u32| (number != 0).then_some(number);

    let mut options = Options::new(&text(raw.name).unwrap_or_default().to_string_lossy());
    options.directory = path(raw.directory).map_or(options.directory, Into::into);
    options.ring_bytes = if raw.ring_bytes == 0 { options.ring_bytes } else { raw.ring_bytes };
    options.data_cap = if raw.cap_data { raw.data_cap } else { options.data_cap };
    options.threads = set(raw.threads).unwrap_or(options.threads);
    let patience = set(raw.patience_us).map(|us| Duration::from_micros(us.into()));
    options.patience = patience.unwrap_or(options.patience);
    (options.peers, options.mode) = (raw.peers as usize, set(raw.mode).unwrap_or(options.mode));

    let session = match (path(raw.output), path(raw.peer_of)) {
        (Some(output), None) => Session::to_file(output, &options),
        (None, Some(directory)) => Session::to_peer(directory, &options),
        (None, None) => Session::to_recorder(&options),
        (Some(_), Some(_)) => Err(io::Error::other("set `output` or `peer_of`, not both")),
    }?;
    let directories = (0..).map_while(|peer| session.peer_directory(peer));
    let directories = directories.map(|path| CString::new(path.as_os_str().as_bytes()));
    Ok(Running { peer_directories: directories.collect::<Result<_, _>>()?, session })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hvtrace_device_start(
    options: Option<&RawOptions>,
    error: Option<&mut ErrorText>,
) -> Option<Box<Running>> {
    // SAFETY: the crate's contract.
    unsafe { start(options) }.inspect_err(|cause| tell(error, cause)).ok().map(Box::new)
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_device_finish(
    running: Option<Box<Running>>,
    report: Option<&mut MaybeUninit<Report>>,
    error: Option<&mut ErrorText>,
) -> c_int {
    let finished = running.map_or_else(|| Ok(Default::default()), |it| it.session.finish());
    let status = if finished.is_ok() { 0 } else { -1 };
    let taken = finished.inspect_err(|cause| tell(error, cause)).unwrap_or_default();
    if let Some(report) = report {
        report.write(Report {
            events: taken.events,
            lost: taken.lost,
            bytes: taken.bytes,
            warnings: taken.warnings.len() as u64,
            first_warning: c_text(taken.warnings.first().map_or("", String::as_str)),
            reserved: [0; 8],
        });
    }
    status
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_device_peer_directory(running: Option<&Running>, peer: u32) -> *const c_char {
    let directory = running.and_then(|it| it.peer_directories.get(peer as usize));
    directory.map_or(ptr::null(), |directory| directory.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_device_set_vcpu(running: Option<&Running>, vcpu: c_int) {
    running.inspect(|it| it.session.tracer().set_vcpu(vcpu.try_into().ok()));
}
