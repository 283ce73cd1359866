//! Compares a summary with xenalyze's. Where they differ, a plain walk of the records must explain
//! the difference.

use std::collections::BTreeMap;
use std::path::Path;

use hvtrace_engine::InTimeOrder;
use hvtrace_model::Entry;
use serde_json::Value;

use super::{number, rows, vcpus};

const STATES: [&str; 4] = ["running", "runnable", "blocked", "offline"];

type Counts<K> = BTreeMap<K, u64>;

/// What xenalyze says of a vCPU.
#[derive(Default)]
pub struct Theirs {
    pub states: Counts<String>,
    pub exits: Counts<String>,
    /// With the parts of multicalls.
    pub hypercalls: Counts<u64>,
}

/// Reads the output of `xenalyze --summary`.
pub fn parse(text: &str) -> BTreeMap<String, Theirs> {
    let (mut all, mut domain, mut vcpu) = (BTreeMap::<_, Theirs>::new(), "", None);
    for line in text.lines() {
        let words: Vec<_> =
            line.split([' ', '[', ']', ':']).filter(|word| !word.is_empty()).collect();
        let at = |index: usize| words.get(index).and_then(|word| word.parse::<u64>().ok());
        match (&words[..], &mut vcpu) {
            (["|--", "Domain", id, _], _) => (domain, vcpu) = (id, None),
            (["--", id, "--"], _) => vcpu = Some(all.entry(format!("d{domain}{id}")).or_default()),
            // It prints the number of stretches and their mean.
            ([state, ..], Some(vcpu)) if STATES.contains(state) => {
                vcpu.states.insert(state.to_string(), at(1).unwrap() * at(3).unwrap());
            }
            ([name, ..], Some(vcpu))
                if line.contains(" cyc")
                    && *name == name.to_uppercase()
                    && !line.starts_with("  ") =>
            {
                let name = name
                    .trim_start_matches("VMEXIT_")
                    .replace("PENDING_INTERRUPT", "INTERRUPT_WINDOW");
                vcpu.exits.insert(name, at(1).unwrap());
            }
            ([_, _, _], Some(vcpu)) if line.contains("]:") => {
                vcpu.hypercalls.extend(at(1).zip(at(2)))
            }
            _ => {}
        }
    }
    all
}

/// What the records say of a vCPU, with none of the analysis's machinery.
#[derive(Default)]
struct Walked {
    exits: Counts<u64>,
    hypercalls: Counts<u64>,
    /// Exits and hypercalls from before its CPU's first word on who runs, which xenalyze leaves out.
    early: u64,
    /// The state and the time of its last change, after which xenalyze counts only running.
    last: Option<(usize, u64)>,
}

fn walk(path: &Path) -> BTreeMap<String, Walked> {
    let trace = hvtrace_formats::open(path, &Default::default()).unwrap();
    let (mut entries, mut vcpus) = (trace.entries(), BTreeMap::<u32, Walked>::new());
    let (mut running, mut early) = (BTreeMap::new(), BTreeMap::<u32, Walked>::new());
    while let Some((origin, entry)) = entries.next() {
        let Entry::Event(event) = entry else { continue };
        let word = |index: usize| u32::from_le_bytes(event.payload.as_chunks().0[index]);
        let mut holds = |vcpu: u32, has_held: bool| {
            running.insert(origin.cpu, vcpu);
            let Some(before) = early.remove(&origin.cpu).filter(|_| has_held) else { return };
            let own = vcpus.entry(vcpu).or_default();
            own.early += before.exits.values().chain(before.hypercalls.values()).sum::<u64>();
            before.exits.into_iter().for_each(|(code, n)| *own.exits.entry(code).or_default() += n);
            before
                .hypercalls
                .into_iter()
                .for_each(|(op, n)| *own.hypercalls.entry(op).or_default() += n);
        };
        match event.id {
            0x1f001 => holds(word(1).rotate_left(16), false),
            0x21002 => holds(word(0), true),
            id if id & !0x330 == 0x21001 => {
                let (from, to) = (id >> 8 & 3, id >> 4 & 3);
                if from == 0 || to == 0 {
                    holds(word(0), from == 0);
                }
                vcpus.entry(word(0)).or_default().last = Some((to as usize, event.time));
            }
            id @ (0x81002 | 0x81102 | 0x81003 | 0x81103 | 0x20100d | 0x20200e | 0x82012) => {
                let own = match running.get(&origin.cpu) {
                    Some(&vcpu) => vcpus.entry(vcpu).or_default(),
                    None => early.entry(origin.cpu).or_default(),
                };
                let counts = if id >> 12 == 0x81 { &mut own.exits } else { &mut own.hypercalls };
                *counts.entry((word(0) & 0xf_ffff).into()).or_default() += 1;
            }
            _ => {}
        }
    }
    let named = |(vcpu, walked): (u32, _)| (format!("d{}v{}", vcpu >> 16, vcpu & 0xffff), walked);
    vcpus.into_iter().map(named).collect()
}

fn counts<'a>(rows: impl IntoIterator<Item = &'a Value>) -> Counts<u64> {
    let mut counts = Counts::new();
    for row in rows {
        *counts.entry(number(&row["code"])).or_default() += number(&row["count"]);
    }
    counts
}

/// How many of `ours` xenalyze lacks. It may have none that we lack.
fn surplus<K: Ord + std::fmt::Debug>(who: &str, ours: &Counts<K>, theirs: &Counts<K>) -> u64 {
    for (key, count) in theirs {
        assert!(
            ours.get(key) >= Some(count),
            "{who}: xenalyze has {count} of {key:?}; we have {ours:?}"
        );
    }
    ours.values().sum::<u64>() - theirs.values().sum::<u64>()
}

/// Checks `summary` of the trace at `path` against xenalyze's `text`. The run states of the vCPU
/// `misjudged` are left to the caller.
pub fn assert_agrees(path: &Path, summary: &Value, text: &str, misjudged: Option<&str>) {
    let (walked, theirs) = (walk(path), parse(text));
    let (duration, gaps) = (number(&summary["duration"]), number(&summary["gaps"]));
    let end = number(&summary["start"]) + duration;
    let listed: Vec<_> = vcpus(summary).map(|(name, _)| name).collect();
    for name in theirs.keys().filter(|name| !name.starts_with("d32767")) {
        assert!(listed.contains(name), "{name} is missing");
    }
    for (name, ours) in vcpus(summary) {
        let (walked, theirs) = (&walked[&name], &theirs[&name]);
        let hypercalls =
            counts(rows(&ours["calls"]).iter().filter(|row| row["kind"] != "pv event"));
        assert_eq!(counts(rows(&ours["exits"])), walked.exits, "{name}");
        assert_eq!(hypercalls, walked.hypercalls, "{name}");

        // xenalyze counts an exit only when an entry closes it: not at the end, nor before a gap.
        let by_name =
            |row: &Value| (row["reason"].as_str().unwrap().to_owned(), number(&row["count"]));
        let exits = rows(&ours["exits"]).iter().map(by_name).collect();
        assert!(surplus(&name, &exits, &theirs.exits) <= walked.early + 2 + gaps, "{name}");
        if !theirs.hypercalls.is_empty() {
            assert!(surplus(&name, &hypercalls, &theirs.hypercalls) <= walked.early, "{name}");
        }

        for (index, state) in STATES.into_iter().enumerate().filter(|_| misjudged != Some(&name)) {
            let (ours, theirs) =
                (number(&ours[state]), theirs.states.get(state).copied().unwrap_or(0));
            let open = walked.last.filter(|last| last.0 == index).map_or(0, |last| end - last.1);
            // xenalyze also drops each vCPU's first stretch, and rounds its means.
            let allowed = theirs.saturating_sub(duration / 10_000)..=theirs + open + duration / 300;
            assert!(allowed.contains(&ours), "{name} {state}: {ours} is not in {allowed:?}");
        }
    }
}
