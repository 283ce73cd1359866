use std::fmt;

use tracing::{debug, error, field, info, info_span, trace, warn};

use crate::support::{record, records, timeline};

/// These fields of each record that `work` logs, between bars.
fn logged(names: &[&str], work: impl FnOnce()) -> Vec<String> {
    let all = records(&record(|_| work()));
    let line = |it: &std::collections::BTreeMap<String, String>| {
        names.iter().filter_map(|name| it.get(*name).cloned()).collect::<Vec<_>>().join("|")
    };
    all.iter().map(line).collect()
}

#[derive(Debug)]
struct Failed(std::io::Error);

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot read")
    }
}

impl std::error::Error for Failed {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

#[test]
fn an_event_keeps_its_level_target_message_and_fields() {
    let lines = logged(&["event", "target", "message", "fields", "cut"], || {
        let failed = Failed(std::io::Error::other("no medium"));
        error!(target: "disk", error = &failed as &dyn std::error::Error, "sector {}", 8);
        warn!(target: "net", a = -1, b = 0.5, c = true, r#type = "two words", e = ?[1, 2], "all");
        info!(name: "tick", target: "time", n = 1);
        debug!(target: "raw", text = %"a\0b", "c\0d");
        // As the bridge from the `log` crate makes them.
        trace!(target: "log", { log.target = "vmm::net", log.line = 7 }, "bridged");
    });
    let expected = [
        "error_event|disk|sector 8|error=cannot read: no medium|false",
        "warn_event|net|all|a=-1 b=0.5 c=true type=\"two words\" e=[1, 2]|false",
        "info_event|time|tick|n=1|false",
        "debug_event|raw|c\\0d|text=a\\0b|false",
        "trace_event|vmm::net|bridged||false",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_field_that_is_recorded_later_is_an_event_of_its_own() {
    let lines = logged(&["event", "name", "fields"], || {
        let span = info_span!("read", message = "m", bytes = field::Empty).entered();
        span.record("bytes", 512);
    });
    let expected = ["info_span|read|message=\"m\"", "span_record|read|bytes=512", "span_exit|read"];
    assert_eq!(lines, expected);
}

#[test]
fn text_that_is_cut_says_so() {
    let endless = fmt::from_fn(|f| std::iter::repeat("é").try_for_each(|it| f.write_str(it)));
    let failing = fmt::from_fn(|f| f.write_str("half").and(Err(fmt::Error)));
    let lines = logged(&["message", "fields", "cut"], || {
        info!("{}", "x".repeat(1024));
        info!("{}", "x".repeat(1025));
        info!(long = %endless, after = 1, "m");
        info!(it = %failing, "m");
        info!("whole");
        let _entered = info_span!("s", long = %endless).entered();
    });
    let long = format!("long={}…|true", "é".repeat(508));
    let expected = [
        format!("{}||false", "x".repeat(1024)),
        format!("{}…||true", "x".repeat(1021)),
        format!("m|{long}"),
        "m|it=half…|true".into(),
        "whole||false".into(),
        long,
    ];
    assert_eq!(lines[..6], expected);
}

#[test]
fn a_value_that_logs_while_it_is_formatted_spoils_nothing() {
    let trace = record(|_| {
        let inner = info_span!("inner", n = 2, late = field::Empty);
        let noisy = fmt::from_fn(|f| inner.record("late", 3).in_scope(|| f.write_str("value")));
        info!(before = 1, it = %noisy, "outer");
    });
    assert_eq!(timeline(&trace), "inner()<outer>");
    let fields: Vec<_> =
        records(&trace).into_iter().filter_map(|mut it| it.remove("fields")).collect();
    assert_eq!(fields, ["late=3", "n=2", "before=1 it=value"]);
}
