//! The Parquet tables, as DuckDB reads them.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use super::{OTHERS, ROOT, XEN, number, site};
use crate::live::Site;
use crate::support::Outcome;

const DUCKDB: &str = "
import duckdb, json, sys
database = duckdb.connect(config={'autoinstall_known_extensions': False})
print(json.dumps([database.sql(query).fetchall() for query in sys.argv[1:]], default=str))";

/// The rows of each query.
fn query(site: &Site, queries: &[&str]) -> Value {
    Outcome::of(site.prepare(Command::new("python3")).args(["-c", DUCKDB]).args(queries)).json()
}

type Totals = BTreeMap<String, u64>;

const TOTALS: &str = "
    with events as (from 'out/events.parquet'), intervals as (from 'out/intervals.parquet'),
    named as (select *, case
        when kind = 'cpu' then concat('cpu ', cpu, ' ', name)
        when kind in ('state', 'wake_latency', 'preemption') then concat(task, ' ', ifnull(name, kind))
        else concat(kind, ' ', name) end as key from intervals)
    select 'events', count(seq) from events
    union all select 'lost', ifnull(sum(lost), 0) from events
    union all select key, ifnull(sum(ticks), 0) from named
        where kind != 'state' or name != 'unknown' group by key
    union all select 'count ' || key, count(*) from named
        where kind not in ('cpu', 'state') group by key";

/// The same figures from `summary`.
fn totals(summary: &Value) -> Totals {
    let mut totals = Totals::new();
    let mut add =
        |key: String, value: &Value| *totals.entry(key).or_default() += value.as_u64().unwrap_or(0);
    let rows = |key: &str| summary[key].as_array().unwrap();
    add("events".into(), &summary["events"]);
    add("lost".into(), &summary["lost"]);
    for (cpu, usage) in rows("cpus")
        .iter()
        .flat_map(|cpu| ["guest", "hypervisor", "host", "idle", "unknown"].map(|it| (cpu, it)))
    {
        add(format!("cpu {} {usage}", cpu["cpu"]), &cpu[usage]);
    }
    let mut timed = Vec::new();
    for task in rows("vcpus") {
        let label = task["label"].as_str().unwrap();
        for state in ["running", "runnable", "blocked", "offline"] {
            add(format!("{label} {state}"), &task[state]);
        }
        timed.push((format!("{label} wake_latency"), &task["wake_latency"]));
        timed.push((format!("{label} preemption"), &task["preemptions"]));
    }
    for (list, name) in [
        ("exits", "reason"),
        ("calls", "name"),
        ("interrupts", "name"),
        ("virtual_interrupts", "name"),
    ] {
        for row in rows(list) {
            let key = format!("{} {}", list.trim_end_matches('s'), row[name].as_str().unwrap());
            timed.push((key, row.get("latency").unwrap_or(row)));
        }
    }
    for (key, time) in timed {
        add(format!("count {key}"), &time["count"]);
        add(key, &time["total"]);
    }
    totals
}

fn assert_duckdb_gives_our_totals(site: &Site, filter: &str) {
    site.run(&format!("convert in --to parquet -o out{filter}")).text();
    let mut ours = totals(&site.run(&format!("summary in --json{filter}")).json());
    let rows = query(site, &[TOTALS]);
    let entry = |row: &Value| (row[0].as_str().unwrap().into(), number(&row[1]));
    let mut theirs: Totals = rows[0].as_array().unwrap().iter().map(entry).collect();
    for totals in [&mut ours, &mut theirs] {
        // `summary --vm` still shows whole CPUs.
        let is_of_cpus = |key: &str| {
            key.starts_with("cpu ") || key.trim_start_matches("count ").starts_with("interrupt ")
        };
        totals.retain(|key, n| *n > 0 && !(filter.contains("--vm") && is_of_cpus(key)));
    }
    assert!(ours["events"] > 0);
    let differing: Vec<_> = (ours.keys().chain(theirs.keys()))
        .map(|key| (key, ours.get(key), theirs.get(key)))
        .filter(|(_, ours, theirs)| ours != theirs)
        .collect();
    assert!(differing.is_empty(), "{filter}: {differing:?}");
}

#[test]
#[ignore = "needs DuckDB; the step `exports` runs it"]
fn duckdb_gives_the_totals_of_summary() {
    let more =
        [XEN, "arm/interrupt-storm.hvt", "virtualbox/vmm.tracelog.zst", "qemu/seabios.log.zst"];
    for sample in OTHERS.into_iter().chain(more) {
        assert_duckdb_gives_our_totals(&site(sample), "");
    }
    for filter in [" --from 100ms --until -100ms", " --vm 1"] {
        assert_duckdb_gives_our_totals(&site("faults/xen-noisy.hvt"), filter);
    }
    assert_duckdb_gives_our_totals(&site("faults/kvm-noisy.hvt"), " --event kvm_*,!kvm_inj*");
}

fn sampled() -> Site {
    let site = Site::new();
    std::fs::write(site.path("in"), crate::profile::mixed()).unwrap();
    site
}

#[test]
#[ignore = "needs DuckDB; the step `exports` runs it"]
fn duckdb_gives_the_totals_of_profile() {
    let counts = "select [ifnull(sum(count) filter (kind = 'sample'), 0),
        ifnull(sum(count) filter (kind = 'idle'), 0), ifnull(sum(count) filter (kind = 'unknown'), 0)]
        from 'out/samples.parquet'";
    let stacks = "select concat('VM ', vm, ';', array_to_string(
            [format('0x{:x}', it) for it in list_reverse([pc] || callers)], ';'), ' ', count(*))
        from 'out/samples.parquet' where kind = 'sample' group by vm, pc, callers order by 1";
    for filter in ["", " --vm 1", " --from +400"] {
        let site = sampled();
        site.run(&format!("convert in --to parquet -o out{filter}")).text();
        let ours = site.run(&format!("profile in --json{filter}")).json();
        let folded = site.run(&format!("profile in -f folded{filter}")).text();
        let mut folded: Vec<_> =
            folded.lines().filter(|it| it.starts_with("VM")).map(|it| [it]).collect();
        folded.sort_unstable();
        let totals = [&ours["samples"], &ours["idle"], &ours["unknown"]];
        assert_eq!(query(&site, &[counts, stacks]), json!([[[totals]], folded]), "{filter}");
    }
}

#[test]
#[ignore = "needs DuckDB; the step `exports` runs it"]
fn the_manuals_queries_find_something() {
    let manual = std::fs::read_to_string(format!("{ROOT}/docs/reference/exports.md")).unwrap();
    let blocks = manual.split("```sql\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let queries: Vec<_> = blocks
        .filter(|it| it.contains(".parquet"))
        .flat_map(|it| it.split(";\n"))
        .filter(|it| !it.is_empty())
        .collect();
    let results =
        [site("faults/kvm-noisy.hvt"), site("hvt/version-1.hvt"), sampled()].map(|site| {
            site.run("convert in --to parquet -o host").text();
            query(&site, &queries)
        });
    assert!(queries.len() >= 5);
    for (index, text) in queries.iter().enumerate() {
        assert!(results.iter().any(|rows| rows[index] != json!([])), "{text}");
    }
}
