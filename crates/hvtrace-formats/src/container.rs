//! Finds the one trace in a zip archive, a tar archive or a page of systrace.

use crate::input::{Archive, Member, systrace};
use crate::registry::recognise;
use crate::{Confidence, Input, Refusal, Result};

/// The trace inside `input` if that is a container, and else `input` itself.
pub fn unwrap(input: &Input) -> Result<Input> {
    match Archive::of(input) {
        Some(archive) => trace_in_archive(archive, input),
        None => trace_in_page(input),
    }
}

fn confidence(input: &Input) -> Confidence {
    recognise(input).map_or(Confidence::No, |(_, confidence)| confidence)
}

/// The other sections of a page hold JSON, or a list of processes.
fn trace_in_page(input: &Input) -> Result<Input> {
    let sections = systrace::sections(input)?;
    let trace = sections.into_iter().find(|section| confidence(section) >= Confidence::Likely);
    Ok(trace.unwrap_or_else(|| input.clone()))
}

fn trace_in_archive(archive: Archive, input: &Input) -> Result<Input> {
    let mut members = Vec::new();
    let mut traces = Vec::new();
    // The first trace, or until one is found the first member.
    let mut chosen = None;
    archive.for_each_member(input, |Member { name, content }| {
        if is_mac_attributes(&name) {
            return;
        }
        let content = trace_in_page(&content).unwrap_or(content);
        let is_trace = confidence(&content) >= Confidence::Likely;
        if members.is_empty() || (is_trace && traces.is_empty()) {
            chosen = Some(content);
        }
        if is_trace {
            traces.push(name.clone());
        }
        members.push(name);
    })?;
    match chosen {
        _ if traces.len() > 1 => Err(input.refuse(Refusal::SeveralTraces { traces })),
        // A lone member may be a memory dump, or in a format that has to be named.
        Some(content) if traces.len() == 1 || members.len() == 1 => Ok(content),
        _ => Err(match input.diagnostics().all().first() {
            Some(damage) => input.invalid(format!("no trace could be read: {}", damage.message)),
            None => input.refuse(Refusal::NoTraceInside { members }),
        }),
    }
}

/// macOS adds `._NAME` to an archive for each file's attributes.
fn is_mac_attributes(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with("._"))
}
