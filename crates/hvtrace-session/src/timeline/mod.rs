//! Files that were recorded apart, as one trace on the clock of the first.

mod clocks;
mod coverage;
mod file;
mod repeats;

use hvtrace_model::{ClockMap, Diagnostics, Source, SystemId, Trace, first_systems};

use crate::error::OpenError;
use crate::files::Offset;
pub(crate) use coverage::Coverage;
pub use file::OpenedFile;
pub(crate) use file::Span;
use file::SurveyedFile;
pub(crate) use repeats::{each_event_once, may_repeat};

/// The rate that is assumed of a counter whose own is not known.
pub(crate) const USUAL_HZ: u64 = 2_000_000_000;

/// Joins two or more files.
///
/// Files of one boot, or with [`Offset::Same`], are of one system: they share CPUs and tasks. Any
/// other is a system of its own. Once a file has ended, its CPUs' time is unknown.
pub(crate) fn combine(files: Vec<OpenedFile>) -> Result<Trace, OpenError> {
    let files: Vec<_> = files.into_iter().map(SurveyedFile::new).collect();
    let first = &files[0];

    let mut maps = vec![ClockMap::default()];
    for file in &files[1..] {
        let map = clocks::relate(file, first).map_err(|why| OpenError::Timeline {
            file: file.name.clone(),
            first: first.name.clone(),
            why,
        })?;
        maps.push(map);
    }
    let starts: Vec<_> = files.iter().map(SurveyedFile::start).collect();
    let clock = ClockMap::keep_after_zero(&first.trace.clock, &mut maps, &starts);

    let system_counts: Vec<_> = files.iter().map(|file| file.trace.system_count()).collect();
    let systems =
        first_systems(&system_counts, |earlier, later| is_one_machine(&files, earlier, later));
    let starts: Vec<_> =
        files.iter().zip(&maps).map(|(file, map)| Some(map.apply(file.start()?))).collect();

    let mut whole = first.trace.without_sources(clock);
    whole.format = joined_formats(&files);
    whole.diagnostics = Diagnostics::join(files.iter().map(|file| file.trace.diagnostics.clone()));
    let mut coverage = Coverage::default();
    for (index, file) in files.iter().enumerate() {
        let map = &maps[index];
        let first_source = whole.sources().len();
        whole.add_file(&file.trace, |_| map);
        let same_machine = || (0..files.len()).filter(|&other| systems[other] == systems[index]);
        let leader = same_machine().next().unwrap_or(index);
        let starts_late = same_machine().filter_map(|other| starts[other]).min() < starts[index];
        for source in &mut whole.sources_mut()[first_source..] {
            move_to_system(source, systems[index], &files[leader].name);
            if starts_late {
                forget_initial_states(source);
            }
        }
        coverage.add_file(file.trace.tracks().len(), file.span_through(map));

        let log = whole.diagnostics.for_file(&file.name);
        if map.is_by_wall_clock() {
            log.note("wall_clock", || {
                "it is placed by the wall clock, so only as well as the hosts' agree".into()
            });
        }
        if systems[index] != systems[0] {
            log.note("renumbered", || {
                "it counts as another machine, with VMs and threads of its own; its CPUs are \
                 numbered after those of the files before it"
                    .into()
            });
        }
    }
    let whole = repeats::across_files(whole, &coverage);
    Ok(coverage.mark_ends(&whole))
}

/// Renumbers a source's systems to start from `first`. Any but the trace's first is named after
/// `file`, unless it has a name.
pub(crate) fn move_to_system(source: &mut Source, first: SystemId, file: &str) {
    if first == SystemId::default() {
        return;
    }
    let system = &mut source.system;
    system.id.0 = system.id.0.saturating_add(first.0);
    system.name.get_or_insert_with(|| file.rsplit('/').next().unwrap_or_default().into());
    if let Some(host) = &mut system.host {
        host.system.0 = host.system.0.saturating_add(first.0);
    }
}

/// They would be taken for the states at the start of the whole trace.
fn forget_initial_states(source: &mut Source) {
    for task in &mut source.tasks {
        task.initial_state = None;
        task.initial_cpu = None;
    }
}

fn is_one_machine(files: &[SurveyedFile], earlier: usize, later: usize) -> bool {
    let is_declared = earlier == 0 && files[later].offset == Offset::Same;
    let boot = &files[earlier].trace.clock.boot_id;
    is_declared || (boot.is_some() && *boot == files[later].trace.clock.boot_id)
}

fn joined_formats(files: &[SurveyedFile]) -> String {
    let mut names: Vec<_> = files.iter().map(|file| file.trace.format.as_str()).collect();
    names.dedup();
    names.join("+")
}
