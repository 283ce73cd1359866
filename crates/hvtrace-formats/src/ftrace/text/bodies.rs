//! Turns an event's body back into the kernel's own fields, by the forms in [`EVENTS`].

use foldhash::HashMap;

use super::pattern::{Data, Pattern, take_rest};
use crate::linux::EVENTS;

/// What trace-cmd puts before a body when a plugin or its parser gives up: how each starts and ends.
const COMPLAINTS: [(&[u8], u8); 3] =
    [(b"[FAILED TO PARSE", b']'), (b"<CANT FIND FIELD ", b'>'), (b"CAN'T FIND FIELD \"", b'"')];

/// How a body compares with the ways in which its event is known to be written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    Form,
    /// It ends before the form does.
    StartOfForm,
    NoForm,
    UnknownEvent,
}

pub(super) struct Bodies(HashMap<&'static [u8], Vec<Pattern>>);

impl Bodies {
    pub fn new() -> Self {
        let mut patterns = HashMap::default();
        for event in EVENTS.iter().filter(|event| !event.text_forms.is_empty()) {
            let forms = event.text_forms.iter().map(|form| Pattern::new(form));
            patterns.insert(event.name.as_bytes(), forms.collect());
        }
        Self(patterns)
    }

    /// Appends the fields of `body`. Whatever no form takes is read as `name=value` pairs, which is
    /// what `trace-cmd report -R` writes, or else kept as text.
    pub fn parse<'a>(&self, event: &[u8], body: &'a [u8], data: &mut Data<'a>) -> Fit {
        let body = without_complaints(body);
        let Some(patterns) = self.0.get(event) else {
            take_rest(without_probe_address(body), data);
            return Fit::UnknownEvent;
        };
        let rest = patterns.iter().find_map(|pattern| pattern.take(body, data));
        take_rest(rest.unwrap_or(body), data);
        match rest {
            Some(_) => Fit::Form,
            None if patterns.iter().any(|it| it.is_begun_by(body, data.len())) => Fit::StartOfForm,
            None => Fit::NoForm,
        }
    }
}

fn without_complaints(mut body: &[u8]) -> &[u8] {
    while let Some(rest) = COMPLAINTS.iter().find_map(|&(start, end)| {
        let inside = body.strip_prefix(start)?;
        Some(&inside[memchr::memchr(end, inside)? + 1..])
    }) {
        body = rest.trim_ascii_start();
    }
    body
}

/// A kprobe's arguments follow its place: `(throttle_cfs_rq+0x0/0x2a0) cfs_rq=0xffff88805fcfde00`.
fn without_probe_address(body: &[u8]) -> &[u8] {
    let place_end = memchr::memchr(b')', body).filter(|_| body.starts_with(b"("));
    let arguments = place_end.map(|end| body[end + 1..].trim_ascii_start());
    let first_word = arguments.and_then(|rest| rest.split(|&byte| byte == b' ').next());
    arguments.filter(|_| first_word.is_some_and(|word| word.contains(&b'='))).unwrap_or(body)
}
