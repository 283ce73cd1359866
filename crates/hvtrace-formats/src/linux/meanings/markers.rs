//! What programs write to `trace_marker`.

use hvtrace_model::Activity;

use crate::linux::rule::{Layout, Logger, Rule, rule};

pub fn marker(layout: Layout<'_>) -> Option<Rule> {
    let text = layout.text("buf")?;
    rule(Logger::IsSubject, move |_, record| {
        record.say(activity_of(record.text(&text)?.trim_end()));
        Some(())
    })
}

/// `B|pid|name` and `E` are the convention for spans.
fn activity_of(text: &str) -> Activity {
    match text.splitn(3, '|').collect::<Vec<_>>()[..] {
        ["B", _, name] => Activity::SpanBegin(Box::new(name.into())),
        ["E", ..] => Activity::SpanEnd,
        _ => Activity::Marker(Box::new(text.into())),
    }
}
