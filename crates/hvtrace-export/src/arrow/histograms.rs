//! Intervals counted by length. Buckets are in nanoseconds, so those of any two hosts add up.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_analysis::LogScale;
use hvtrace_model::{Selector, Ticks, Trace};

use super::IntervalKind;
use super::batches::{Batches, Column, Type};
use super::directory::{Directory, Texts};

/// Users add up tables that different releases made, so it never changes.
const SCALE: LogScale = LogScale { bits: 5 };

pub const COLUMNS: &[Column] = &[
    ("kind", Type::Text),
    ("name", Type::Text),
    ("vm", Type::Number),
    ("vm_name", Type::Text),
    ("task_kind", Type::Text),
    ("low_ns", Type::Number),
    ("high_ns", Type::Number),
    ("count", Type::Number),
    ("ticks", Type::Number),
];

#[derive(Clone, Copy, Default)]
struct Sum {
    count: u64,
    ticks: Option<Ticks>,
}

impl Sum {
    fn add(&mut self, other: Self) {
        self.count += other.count;
        if let Some(ticks) = other.ticks {
            self.ticks = Some(self.ticks.unwrap_or(0).saturating_add(ticks));
        }
    }
}

pub fn read(trace: &Trace, selector: &Selector, kinds: &[IntervalKind], out: &mut Batches<'_>) {
    let directory = Directory::new(trace, selector);
    // The tasks of one kind in one VM are counted under the first of them.
    let mut firsts = HashMap::default();
    let mut first_like = Vec::new();
    for (index, who) in directory.tasks.iter().enumerate() {
        first_like.push(*firsts.entry((who.vm, &who.vm_name, who.kind.name())).or_insert(index));
    }

    let (hz, mut sums) = (trace.clock.hz.filter(|&hz| hz > 0), HashMap::<_, Sum>::default());
    directory.for_each(kinds, |kind, interval| {
        let owner = interval.task.and_then(|task| first_like.get(task.index()).copied());
        let ns = interval.ticks.zip(hz).map(|(ticks, hz)| crate::nanoseconds(ticks, hz));
        let key = (kind, interval.name, owner, ns.map(|ns| SCALE.bounds(SCALE.bucket_of(ns))));
        sums.entry(key).or_default().add(Sum { count: 1, ticks: interval.ticks });
    });

    let (mut texts, mut rows) = (Texts::default(), BTreeMap::<_, Sum>::new());
    for ((kind, name, owner, bucket), sum) in sums {
        let [name] = texts.of(&directory, [name]);
        rows.entry((kind, name.map(String::from), owner, bucket)).or_default().add(sum);
    }
    for ((kind, name, owner, bucket), sum) in rows {
        let who = owner.map(|index| &directory.tasks[index]);
        out.push(&[
            kind.name().into(),
            name.as_deref().into(),
            who.and_then(|it| it.vm).into(),
            who.and_then(|it| it.vm_name.as_deref()).into(),
            who.map(|it| it.kind.name()).into(),
            bucket.map(|(low, _)| low).into(),
            bucket.map(|(_, high)| high).into(),
            sum.count.into(),
            sum.ticks.into(),
        ]);
    }
}
