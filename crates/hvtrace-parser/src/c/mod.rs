//! The C API. `include/hvtrace_parser.h` says what each function needs and does.

mod view;

use std::cell::RefCell;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use hvtrace_model::EventSelector;

use crate::{Item, OpenOptions, Parser};
use view::{EventView, Scratch};

type OnEvent = unsafe extern "C" fn(*const EventView, *mut c_void) -> c_int;
type OnLoss = unsafe extern "C" fn(u64, u32, u64, *mut c_void) -> c_int;

const FAILED: c_int = -1;
const NO_PARSER: &str = "the parser is NULL";

#[derive(Default)]
struct Callbacks {
    events: Vec<(EventSelector, OnEvent, *mut c_void)>,
    losses: Vec<(OnLoss, *mut c_void)>,
}

/// `hvtrace_parser`. It is only ever shared, because a callback may ask it questions.
pub struct Handle {
    parser: Parser,
    callbacks: RefCell<Callbacks>,
    /// The strings that C has been given.
    lent: RefCell<Vec<CString>>,
}

impl Handle {
    fn lend(&self, text: Option<&str>) -> *const c_char {
        let Some(text) = text.map(c_string) else { return ptr::null() };
        let mut lent = self.lent.borrow_mut();
        let index = lent.iter().position(|other| *other == text).unwrap_or_else(|| {
            lent.push(text);
            lent.len() - 1
        });
        lent[index].as_ptr()
    }

    fn with_callbacks(&self, act: impl FnOnce(&mut Callbacks) -> c_int) -> c_int {
        match self.callbacks.try_borrow_mut() {
            Ok(mut callbacks) => act(&mut callbacks),
            Err(_) => fail("a callback may not add callbacks to its parser, or run it"),
        }
    }
}

thread_local! {
    static ERROR: RefCell<CString> = RefCell::default();
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

fn fail(cause: impl ToString) -> c_int {
    ERROR.set(c_string(&cause.to_string()));
    FAILED
}

/// # Safety
/// `text` is null or a C string.
unsafe fn string(text: *const c_char) -> Option<String> {
    // SAFETY: the caller vouches for it.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hvtrace_parser_open(
    path: *const c_char,
    format: *const c_char,
) -> Option<Box<Handle>> {
    if path.is_null() {
        fail("the path is NULL");
        return None;
    }
    // SAFETY: the header asks for C strings, and `path` is not null.
    let (path, format) = unsafe { (CStr::from_ptr(path), string(format)) };
    let options = format.iter().fold(OpenOptions::default(), |it, name| it.format(name));
    let parser =
        Parser::open_with(OsStr::from_bytes(path.to_bytes()), &options).map_err(fail).ok()?;
    Some(Box::new(Handle { parser, callbacks: RefCell::default(), lent: RefCell::default() }))
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_parser_close(_: Option<Box<Handle>>) {}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_parser_error() -> *const c_char {
    ERROR.with_borrow(|error| error.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_parser_hz(handle: Option<&Handle>) -> u64 {
    handle.and_then(|handle| handle.parser.hz()).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hvtrace_parser_property(
    handle: Option<&Handle>,
    name: *const c_char,
) -> *const c_char {
    let Some(handle) = handle else { return ptr::null() };
    // SAFETY: the header asks for a C string.
    handle.lend(unsafe { string(name) }.and_then(|name| handle.parser.property(&name)))
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_parser_problem(handle: Option<&Handle>, index: usize) -> *const c_char {
    let Some(handle) = handle else { return ptr::null() };
    handle.lend(handle.parser.problems().get(index).map(ToString::to_string).as_deref())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hvtrace_parser_on(
    handle: Option<&Handle>,
    events: *const c_char,
    condition: *const c_char,
    callback: Option<OnEvent>,
    user: *mut c_void,
) -> c_int {
    let Some(handle) = handle else { return fail(NO_PARSER) };
    // SAFETY: the header asks for C strings or null.
    let (events, condition) = unsafe { (string(events), string(condition)) };
    match (callback, handle.parser.selector(events.as_deref().unwrap_or("*"), condition.as_deref()))
    {
        (None, _) => fail("the callback is NULL"),
        (_, Err(error)) => fail(error),
        (Some(callback), Ok(selector)) => handle.with_callbacks(|callbacks| {
            callbacks.events.push((selector, callback, user));
            0
        }),
    }
}

#[unsafe(no_mangle)]
extern "C" fn hvtrace_parser_on_loss(
    handle: Option<&Handle>,
    callback: Option<OnLoss>,
    user: *mut c_void,
) -> c_int {
    let Some(handle) = handle else { return fail(NO_PARSER) };
    let Some(callback) = callback else { return fail("the callback is NULL") };
    handle.with_callbacks(|callbacks| {
        callbacks.losses.push((callback, user));
        0
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hvtrace_parser_run(handle: Option<&Handle>) -> c_int {
    let Some(handle) = handle else { return fail(NO_PARSER) };
    let (sources, mut scratch) = (handle.parser.session.trace().sources(), Scratch::default());
    let mut dispatch = |item: Item, callbacks: &mut Callbacks| match item {
        Item::Loss(loss) => callbacks.losses.iter().find_map(|&(callback, user)| {
            // SAFETY: the caller gave this function together with its pointer.
            Some(unsafe { callback(loss.time, loss.cpu, loss.count.unwrap_or(0), user) })
                .filter(|&it| it != 0)
        }),
        Item::Event(event) => callbacks.events.iter_mut().find_map(|(selector, callback, user)| {
            let view = selector
                .accepts(sources, event.source, &event.raw())
                .then(|| scratch.view(&event))?;
            // SAFETY: as above; and `view` points into `event` and `scratch`, which outlast the call.
            Some(unsafe { callback(&view, *user) }).filter(|&it| it != 0)
        }),
    };
    handle.with_callbacks(|callbacks| {
        handle.parser.items().find_map(|item| dispatch(item, callbacks)).unwrap_or(0)
    })
}
