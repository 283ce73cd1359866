//! trace-cmd's `trace.dat`, versions 6 and 7.

mod contents;
mod cursor;
mod salvage;
mod scanner;
mod survey;
mod time_shift;
mod unpack;
mod v6;
mod v7;

use std::collections::{BTreeMap, BTreeSet};

use hvtrace_model::{
    Clock, ClockReading, GroupInfo, PairedGuest, Pairing, Place, Source, TaskInfo, TaskKey,
    TaskKind, Trace, Track,
};

use super::source::set_isa;
use super::{DIALECT, Formats, PageLayout, clock_named, vcpu_in_name};
use crate::{Confidence, Format, Input, OpenOptions, Result};
use contents::Contents;
use cursor::Pages;
use scanner::{Scan, Scanner};
use survey::{Survey, survey};

const MAGIC: &[u8] = b"\x17\x08\x44tracing";

/// The CPUs together may claim this many times the file, so that a few wrong sizes are survived.
const OVERLAP: u64 = 8;

/// The files of `trace-cmd record` and `trace-cmd extract`.
pub const TRACE_DAT: Format = Format {
    name: "trace.dat",
    description: "trace-cmd's file, version 6 or 7 (Linux and KVM)",
    probe: |input| {
        if input.head().starts_with(MAGIC) { Confidence::Certain } else { Confidence::No }
    },
    open,
};

fn open(input: &Input, options: &OpenOptions) -> Result<Trace> {
    let contents = read(input)
        .map_err(|cause| input.invalid(format!("this trace.dat cannot be read: {cause}")))?;
    let mut source = describe(&contents, input);
    source.clock = clock(&contents, input);
    source.clock.hz = source.clock.hz.or(options.hz);
    source.pairing = pairing(&contents, &source.clock);

    let tracks = tracks(&contents, input, &source.clock);
    let found = survey(&source.schema, &tracks);
    found.isa.into_iter().for_each(|isa| set_isa(&mut source, isa));
    source.recorded.clone_from(&found.recorded);
    source.lacks_cpus = found.lacks_cpus;
    name_tasks(&contents, &found, &mut source, input);

    let mut trace = input.new_trace(TRACE_DAT.name);
    let interpreters = (DIALECT.interpreters)(&mut source, input.diagnostics());
    trace.add_source(source, interpreters);
    tracks.into_iter().for_each(|track| trace.add_track(track));
    Ok(trace)
}

/// The events that perf's tracing data describes. It is how a file of version 6 starts.
pub(crate) fn source_of_tracing_data(bytes: &[u8], file: &Input) -> Scan<Source> {
    let (_, mut scanner, mut contents) = read_start(&Input::from_bytes(file.name(), bytes))?;
    v6::read_formats(&mut scanner, &mut contents)?;
    Ok(describe(&contents, file))
}

/// The version, a scanner at what follows the first header, and what that header says.
fn read_start(input: &Input) -> Scan<(String, Scanner, Contents)> {
    if !input.head().starts_with(MAGIC) {
        return Err("it lacks the signature".into());
    }
    let mut scanner = Scanner::new(input, MAGIC.len() as u64, false);
    let version = scanner.string()?;
    scanner.big_endian = scanner.number(1)? != 0;
    let long_bytes = if scanner.number(1)? == 4 { 4 } else { 8 };
    let page_bytes = scanner.number(4)? as usize;
    if !PageLayout::SIZES.contains(&page_bytes) {
        return Err(format!("it claims pages of {page_bytes} bytes"));
    }
    let layout = PageLayout { page_bytes, long_bytes, big_endian: scanner.big_endian };
    Ok((version, scanner, Contents::new(layout)))
}

fn read(input: &Input) -> Scan<Contents> {
    let (version, mut scanner, mut contents) = read_start(input)?;
    let outcome = match version.as_str() {
        "6" => v6::read(&mut scanner, &mut contents),
        "7" => v7::read(&mut scanner, &mut contents, input),
        _ => Err(format!(
            "its version is {version:?}; `trace-cmd convert --file-version 7` makes a known one"
        )),
    };
    match outcome {
        Err(cause) if contents.areas.is_empty() => return Err(cause),
        Err(cause) => input
            .diagnostics()
            .damage("bad_metadata", 0, || format!("some CPUs or instances are missing: {cause}")),
        Ok(()) => {}
    }
    // Each CPU is read by itself, so pages that many share would be read many times over.
    let present = |area: &contents::Area| area.size.min(input.len().saturating_sub(area.offset));
    if contents.areas.iter().map(present).sum::<u64>() > OVERLAP * input.len() {
        return Err("its list of CPUs is damaged: their pages overlap".into());
    }
    contents.properties.insert("file_version".into(), version);
    Ok(contents)
}

fn describe(contents: &Contents, input: &Input) -> Source {
    let mut formats = Formats::new(contents.layout);
    formats.set_strings(&contents.strings);
    for (index, (system, text)) in (0..).zip(&contents.formats) {
        if !formats.add(system, text) {
            input.diagnostics().damage("bad_format", index, || {
                format!("a format of system {system:?} has no name or id; its events are shown as raw words")
            });
        }
    }
    let mut source = formats.finish(None);
    source.properties.extend(contents.properties.clone());
    let instances: BTreeSet<_> = used_instances(contents).filter(|name| !name.is_empty()).collect();
    if !instances.is_empty() {
        source.properties.insert("instances".into(), Vec::from_iter(instances).join(", "));
    }
    contents.stats.values().for_each(|stats| stats.add_to(&mut source));
    source
}

fn used_instances(contents: &Contents) -> impl Iterator<Item = &str> {
    contents.areas.iter().filter(|area| area.size > 0).map(|area| area.instance.as_str())
}

fn clock(contents: &Contents, input: &Input) -> Clock {
    let stated = |instance| contents.clocks.get(instance).or(contents.clocks.get(""));
    let mut clocks =
        used_instances(contents).map(|name| clock_named(stated(name).map_or("", |text| text)));
    let mut clock = clocks.next().unwrap_or_else(|| clock_named(""));
    if let Some(other) = clocks.find(|other| *other != clock) {
        input.diagnostics().note("mixed_clocks", || {
            format!(
                "its instances use different clocks, {:?} and {:?}, which are read as one",
                clock.name, other.name
            )
        });
    }
    if contents.tsc_hz.is_some() {
        clock = Clock::new("tsc", contents.tsc_hz);
    }
    if let Some(microseconds) = contents.date.and_then(|date| u64::try_from(date).ok()) {
        // With no boot id, nothing will trust the monotonic part.
        clock.readings.push(ClockReading {
            ticks: 0,
            monotonic_ns: 0,
            wall_ns: microseconds.saturating_mul(1000),
        });
    }
    clock
}

/// What `trace-cmd record --ts-offset` adds to every time.
fn added_ticks(contents: &Contents, clock: &Clock) -> i64 {
    match clock.hz {
        Some(hz) => (i128::from(contents.offset) * i128::from(hz) / 1_000_000_000) as i64,
        None => contents.offset,
    }
}

fn pairing(contents: &Contents, clock: &Clock) -> Pairing {
    let added_ticks = added_ticks(contents, clock);
    let guests = contents.guests.iter().map(|guest| PairedGuest {
        id: guest.id,
        name: guest.name.clone(),
        vcpus: guest.known_vcpus().map(|(number, tid)| (number, TaskKey::thread(tid))).collect(),
    });
    let host = contents.time_shift.as_ref().map(|shift| shift.paired_host(added_ticks));
    let pairing = Pairing { id: contents.id, added_ticks, host, guests: guests.collect() };
    if pairing.is_empty() { Pairing::default() } else { pairing }
}

/// A track for each CPU of each instance that was used; of every instance, if none was.
fn tracks(contents: &Contents, input: &Input, clock: &Clock) -> Vec<Track> {
    let used: BTreeSet<_> = used_instances(contents).collect();
    let shift = added_ticks(contents, clock);
    let areas = contents
        .areas
        .iter()
        .filter(|area| used.is_empty() || used.contains(area.instance.as_str()));
    let half = input.budget().bytes(crate::input::Cost::Unpacked) / 2;
    let all_bytes = areas.clone().map(|area| area.size.min(input.len())).sum::<u64>().max(1);
    let cpus = areas.clone().count();
    let track = |area: &contents::Area| {
        // Half is shared out evenly, and half by size.
        let by_size =
            u128::from(half) * u128::from(area.size.min(input.len())) / u128::from(all_bytes);
        let allowed = half / contents.areas.len() as u64 + by_size as u64;
        let refused =
            contents.stats.get(&(area.instance.clone(), area.cpu)).map_or(0, |stats| stats.refused);
        let (input, area, layout) = (input.clone(), area.clone(), contents.layout);
        Track::new(0, Place::Cpu(area.cpu), move || {
            Pages::new(&input, &area, layout, shift, refused, allowed).one_of(cpus)
        })
    };
    areas.map(track).collect()
}

fn name_tasks(contents: &Contents, found: &Survey, source: &mut Source, input: &Input) {
    fn task(tasks: &mut BTreeMap<u32, TaskInfo>, tid: u32) -> &mut TaskInfo {
        tasks.entry(tid).or_insert_with(|| TaskInfo::new(TaskKey::thread(tid)))
    }
    let mut tasks = BTreeMap::new();
    for (tid, name) in contents.thread_names.lines().filter_map(|line| line.split_once(' ')) {
        if let (Ok(tid @ 1..), false) = (tid.parse(), name == "<...>") {
            task(&mut tasks, tid).name = Some(name.into());
        }
    }
    for (&tid, &number) in &found.vcpus {
        let task = task(&mut tasks, tid);
        task.kind = Some(TaskKind::Vcpu);
        task.vcpu = number.or_else(|| vcpu_in_name(task.name.as_deref()?));
    }
    for guest in &contents.guests {
        let Some((_, id)) = guest.known_vcpus().next() else { continue };
        source.groups.push(GroupInfo { id, name: Some(guest.name.clone()), kind: None });
        for (number, tid) in guest.known_vcpus() {
            let task = task(&mut tasks, tid);
            (task.group, task.vcpu) = (Some(id), Some(number));
        }
        input.diagnostics().note("guest_ids", || "it names its VMs but not their processes, so each is numbered by its first vCPU's thread".into());
    }
    source.tasks = tasks.into_values().collect();
}
