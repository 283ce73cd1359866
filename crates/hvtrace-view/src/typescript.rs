//! Generates the page's types from those that the server sends.

use std::any::TypeId;
use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::{env, fs};

use hvtrace_analysis::DelayKind;
use hvtrace_analysis::why::{CauseKind, Verdict};
use hvtrace_model::TaskKind;
use serde::Serialize;
use ts_rs::{Config, TS, TypeVisitor};

use crate::events::EventPage;
use crate::export::Export;
use crate::moments::Bar;
use crate::viewer::Progress;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../web/src/generated.ts");
const HEADER: &str = "\
// What the server sends. Times are ticks, and moments count from the trace's first event.
// Generated from the Rust types by `HVTRACE_OVERWRITE=1 cargo test -p hvtrace-view typescript`.
";

/// Collects the declarations of some types, and of all that they use.
struct Declarations {
    config: Config,
    seen: HashSet<TypeId>,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        if !self.seen.insert(TypeId::of::<T>()) {
            return;
        }
        // Only types with a derive have a path. Numbers and lists are written in place.
        if T::output_path().is_some() {
            let text = format!("{}export {}", T::docs().unwrap_or_default(), T::decl(&self.config));
            self.by_name.insert(T::ident(&self.config), text);
        }
        T::visit_dependencies(self);
    }
}

impl Declarations {
    /// Declares an enum of another crate by the names that its values have in JSON.
    fn add_union(&mut self, name: &str, values: &[impl Serialize]) {
        let values: Vec<_> = values.iter().map(|it| serde_json::to_string(it).unwrap()).collect();
        self.by_name.insert(name.into(), format!("export type {name} = {};", values.join(" | ")));
    }
}

#[test]
fn the_pages_types_are_current() {
    let mut declarations = Declarations {
        config: Config::new().with_large_int("number"),
        seen: HashSet::new(),
        by_name: BTreeMap::new(),
    };
    declarations.visit::<Export<'_>>();
    declarations.visit::<EventPage>();
    declarations.visit::<Progress>();
    declarations.visit::<Bar>();
    declarations.add_union("DelayKind", &DelayKind::ALL);
    declarations.add_union("CauseKind", &CauseKind::ALL);
    declarations.add_union("Verdict", &[Verdict::Alarm, Verdict::NoAlarm, Verdict::CannotTell]);
    declarations.add_union(
        "TaskKind",
        &[TaskKind::Vcpu, TaskKind::Thread, TaskKind::Hypervisor, TaskKind::Idle],
    );

    let mut text = HEADER.to_owned();
    for declaration in declarations.by_name.values() {
        writeln!(text).unwrap();
        declaration.lines().for_each(|line| writeln!(text, "{}", line.trim_end()).unwrap());
    }
    if env::var_os("HVTRACE_OVERWRITE").is_some() {
        fs::write(FILE, &text).unwrap();
    }
    assert!(fs::read_to_string(FILE).unwrap() == text, "HVTRACE_OVERWRITE=1 renews {FILE}");
}
