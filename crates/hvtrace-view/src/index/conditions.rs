//! The rows of what holds tasks back besides their run state: quotas, pauses, memory and disks.

use std::collections::{BTreeMap, BTreeSet};

use hvtrace_engine::{ConditionSpan, Evidence, Grounds, Machine, TaskId};
use hvtrace_model::ConditionKind;
use serde::{Deserialize, Serialize};

use super::names::Names;
use super::row::RowWriter;
use super::store::Store;
use super::summary::{Kind, Span};

/// Set in the key of a condition that no event showed.
const INFERRED: u64 = 4;

/// The low two bits of a key in a layer of [`Kind::Conditions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Throttled,
    Paused,
    WaitingForPage,
    Reclaiming,
}

#[derive(Default)]
pub struct ConditionRows {
    pub conditions: BTreeMap<TaskId, RowWriter>,
    /// Each request to a disk is in its task's row, and in that of the disk's name.
    pub requests: BTreeMap<TaskId, RowWriter>,
    pub disks: BTreeMap<u64, RowWriter>,
    /// Those that have been drawn.
    pub seen: BTreeSet<Condition>,
    /// Only the whole trace shows whether a quota was behind these waits.
    suspected: Vec<(TaskId, Grounds, Span)>,
}

impl ConditionRows {
    /// `times` is the fact's period, as the index counts it.
    pub fn add(&mut self, fact: &ConditionSpan, times: Span, names: &mut Names, store: &mut Store) {
        let name = names.code(fact.grounds.detail);
        let condition = match fact.kind {
            ConditionKind::Throttled => Condition::Throttled,
            ConditionKind::Paused => Condition::Paused,
            ConditionKind::WaitingForPage => Condition::WaitingForPage,
            ConditionKind::Reclaiming => Condition::Reclaiming,
            ConditionKind::WaitingForDisk => {
                return self.add_request(fact.task, Span { key: name, ..times }, store);
            }
            // That is a CPU's condition, and has a fact of its own.
            ConditionKind::DeepIdle => return,
        };
        let key = name << 3 | condition as u64;
        let inferred = Span { key: key | INFERRED, ..times };
        match fact.grounds.evidence {
            Evidence::Measured => self.push(fact.task, condition, Span { key, ..times }, store),
            Evidence::Suspected(_) => self.suspected.push((fact.task, fact.grounds, inferred)),
            _ => self.push(fact.task, condition, inferred, store),
        }
    }

    /// Draws the suspicions that the finished machine confirms.
    pub fn close(&mut self, machine: &Machine, store: &mut Store) {
        for (task, grounds, span) in std::mem::take(&mut self.suspected) {
            if machine.confirm(task, grounds).is_some() {
                self.push(task, Condition::Throttled, span, store);
            }
        }
    }

    fn push(&mut self, task: TaskId, condition: Condition, span: Span, store: &mut Store) {
        self.seen.insert(condition);
        let row = self.conditions.entry(task).or_insert_with(|| RowWriter::new(Kind::Conditions));
        row.extend(span, store);
    }

    fn add_request(&mut self, task: TaskId, span: Span, store: &mut Store) {
        let new_row = || RowWriter::new(Kind::Requests);
        self.requests.entry(task).or_insert_with(new_row).push(span, store);
        self.disks.entry(span.key).or_insert_with(new_row).push(span, store);
    }
}
