//! What `docs/reference/stability.md` promises: flags, JSON keys, exported events, and files that an earlier
//! release wrote.

mod agent;
mod events;
mod files;
mod flags;
mod json;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../samples").join(name)
}

/// Lines of `SUBJECT: FACT...`. Each fact is a promise: it may join the list, and never leave it.
#[derive(Default)]
struct Listing(BTreeMap<String, BTreeSet<String>>);

impl Listing {
    fn add(&mut self, subject: &str, fact: impl Into<String>) {
        self.0.entry(subject.into()).or_default().insert(fact.into());
    }

    fn parse(text: &str) -> Self {
        let mut listing = Self::default();
        for line in text.lines() {
            let (subject, facts) = line.split_once(": ").expect(line);
            facts.split(' ').for_each(|fact| listing.add(subject, fact));
        }
        listing
    }

    fn text(&self) -> String {
        let line = |(subject, facts): (_, &BTreeSet<String>)| {
            format!("{subject}: {}\n", Vec::from_iter(facts.clone()).join(" "))
        };
        self.0.iter().map(line).collect()
    }

    /// The lines of what `other` lacks.
    fn without(&self, other: &Self) -> String {
        let mut rest = Self::default();
        for (subject, facts) in &self.0 {
            let is_lacking =
                |fact: &&String| other.0.get(subject).is_none_or(|it| !it.contains(*fact));
            facts.iter().filter(is_lacking).for_each(|fact| rest.add(subject, fact));
        }
        rest.text()
    }

    /// Compares this with the file in `tests/promised`. `HVTRACE_OVERWRITE` only ever adds to that.
    fn assert_is_promised(&self, name: &str) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/promised").join(name);
        let promised = Self::parse(&std::fs::read_to_string(&path).unwrap());
        let (broken, new) = (promised.without(self), self.without(&promised));
        assert!(broken.is_empty(), "{name} promises these, which are gone or changed:\n{broken}");
        if std::env::var_os("HVTRACE_OVERWRITE").is_some() {
            return std::fs::write(path, self.text()).unwrap();
        }
        let remedy = "HVTRACE_OVERWRITE=1 cargo test -p hvtrace-cli stable";
        assert!(new.is_empty(), "{name} lacks these. To promise them, run `{remedy}`:\n{new}");
    }
}

#[test]
fn a_removed_or_changed_fact_is_noticed() {
    let before = Listing::parse("a --x: optional value\na --y: switch\nb .n: integer\n");
    let after = Listing::parse("a --x: value\na --z: switch\nb .n: string\n");
    assert_eq!(before.without(&after), "a --x: optional\na --y: switch\nb .n: integer\n");
    assert_eq!(after.without(&before), "a --z: switch\nb .n: string\n");
}
