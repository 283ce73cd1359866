//! The targets for what users write: arguments, and files that are no traces.

use std::fmt::{Debug, Display};
use std::io::sink;
use std::str::FromStr;
use std::sync::LazyLock;

use hvtrace_analysis::check::{Requirement, Rules, check};
use hvtrace_analysis::devices::RegisterNames;
use hvtrace_analysis::live::Triggers;
use hvtrace_analysis::summary::summarise;
use hvtrace_analysis::symbols::SymbolFile;
use hvtrace_capture::remote::{self, Address};
use hvtrace_capture::xen::{CpuChoice, EventMask};
use hvtrace_capture::{Compression, Configuration, Period, Size};
use hvtrace_engine::InTimeOrder;
use hvtrace_formats::{Input, Lines, eventlib, open_input, qnx};
use hvtrace_model::{CpuSet, Filter, Source, Span, Trace, parse_hz};
use hvtrace_session::{OpenedFile, Session};

use crate::traces::{with_fields, with_vms};

static TRACES: LazyLock<[Trace; 2]> = LazyLock::new(|| [with_vms(), with_fields()]);

/// What is saved in a configuration or sent to an agent must be read back as it was meant.
fn round_trip<T: FromStr<Err: Debug> + Display + PartialEq + Debug>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse::<T>().unwrap(), value);
    }
}

/// The value of any option, or a meaning in a schema. What parses is then used.
pub fn argument(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    round_trip::<Period>(text);
    round_trip::<Size>(text);
    _ = text.parse::<Address>().map(|it| it.to_string());
    _ = text.parse::<EventMask>().map(|it| it.to_string());
    _ = text.parse::<CpuSet>().map(|it| it.to_string());
    _ = (text.parse::<CpuChoice>(), text.parse::<Compression>(), parse_hz(text));
    _ = text.parse::<Requirement>();
    _ = text.parse::<Span>().map(|span| span.ticks(&TRACES[1].clock));
    _ = Source::new("", hvtrace_model::DECLARED).declare(text);

    let all = Filter::default;
    let filters = [
        text.parse().ok().map(|from| Filter { from: Some(from), ..all() }),
        text.parse().ok().map(|cpus| Filter { cpus, ..all() }),
        text.parse().ok().map(|vms| Filter { vms, ..all() }),
        text.parse().ok().map(|it| Filter { events: vec![it], ..all() }),
        text.parse().ok().map(|it| Filter { conditions: vec![it], ..all() }),
    ];
    for trace in &*TRACES {
        for mut selector in filters.iter().flatten().filter_map(|it| it.resolve(trace).ok()) {
            let mut entries = trace.entries();
            while let Some((origin, entry)) = entries.next() {
                selector.accepts(trace, origin, &entry);
            }
            selector.vms.matches(1, Some("web"));
        }
        if let Ok(trigger) = text.parse() {
            Triggers::new(vec![trigger]).reshape(trace);
        }
    }
    if let Ok(offset) = text.parse() {
        let file = OpenedFile { name: "a".into(), trace: with_fields(), offset };
        if let Ok(both) = Session::combine(vec![file.clone(), file]) {
            summarise(both.trace(), &Default::default());
        }
    }
    if let (true, Ok(prefix)) = (text.contains('%'), text.parse()) {
        static KEV: LazyLock<Trace> = LazyLock::new(|| {
            let start = &include_bytes!("../../samples/qnx/control-loop.kev")[..2048];
            let mut trace = open_input(&Input::from_bytes("", start), &Default::default()).unwrap();
            trace.workers = 0;
            trace
        });
        qnx::Listing { prefix: Some(prefix), ..Default::default() }.write(&KEV, sink()).unwrap();
    }
}

/// A symbol map, a schema's JSON, or the TOML of rules, a recording or a platform.
pub fn settings(bytes: &[u8]) {
    if let Ok(symbols) = SymbolFile::parse("", bytes) {
        for symbols in symbols.with_symbol_at("_stext", 0x1000).iter() {
            [0, 0x1010, u64::MAX].into_iter().for_each(|address| _ = symbols.look_up(address));
        }
    }
    let mut sources = [Source::new("eventlib", hvtrace_model::DECLARED)];
    if eventlib::apply_schema(bytes, &mut sources).is_ok() {
        sources[0].compile_usable_meanings();
        let fields = sources[0].schema.iter().flat_map(|event| &event.fields);
        fields.for_each(|field| _ = field.read(&[0xff; 16], false));
    }
    let input = Input::from_bytes("", bytes);
    let mut lines = Lines::new(&input);
    while lines.next().is_some() {}

    let Ok(text) = str::from_utf8(bytes) else { return };
    let Ok(table) = text.parse::<toml::Table>() else { return };
    if let Ok(rules) = table.clone().try_into::<Rules>() {
        TRACES.iter().for_each(|trace| _ = check(trace, &Default::default(), &rules));
    }
    if let Ok(configuration) = table.clone().try_into::<Configuration>() {
        remote::fuzzing::weigh(&configuration.record, &[]);
    }
    _ = table.try_into::<arm_lab::Platform>().map(|platform| platform.check());
}

/// Register names.
pub fn svd(bytes: &[u8]) {
    _ = RegisterNames::default().add_svd(&String::from_utf8_lossy(bytes));
}
