//! A row for each interval.

use hvtrace_model::{Selector, Trace};

use super::IntervalKind;
use super::batches::{Batches, Cell, Column, Type};
use super::directory::{Directory, Texts};

pub const COLUMNS: &[Column] = &[
    ("time", Type::Number),
    ("duration", Type::Number),
    ("ticks", Type::Number),
    ("cpu", Type::Number),
    ("kind", Type::Text),
    ("name", Type::Text),
    ("detail", Type::Text),
    ("vm", Type::Number),
    ("vm_name", Type::Text),
    ("vcpu", Type::Number),
    ("tid", Type::Number),
    ("task", Type::Text),
    ("task_kind", Type::Text),
    ("pc", Type::Address),
    ("finished", Type::Flag),
];

pub fn read(trace: &Trace, selector: &Selector, kinds: &[IntervalKind], out: &mut Batches<'_>) {
    let (directory, mut texts) = (Directory::new(trace, selector), Texts::default());
    directory.for_each(kinds, |kind, interval| {
        let who = directory.who(interval.task);
        let [name, detail] = texts.of(&directory, [interval.name, interval.detail]);
        out.push(&[
            interval.time.into(),
            interval.duration.into(),
            interval.ticks.into(),
            interval.lane.map(|lane| directory.lanes[lane].cpu).into(),
            kind.name().into(),
            name.into(),
            detail.into(),
            who.and_then(|it| it.vm).into(),
            who.and_then(|it| it.vm_name.as_deref()).into(),
            who.and_then(|it| it.number).into(),
            who.and_then(|it| it.tid).into(),
            who.map(|it| &*it.label).into(),
            who.map(|it| it.kind.name()).into(),
            interval.pc.map(Cell::Address).into(),
            interval.finished.into(),
        ]);
    });
}
