//! The numbers that guests have compiled in: calls, statuses, registers and reserved ids.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};
use xtask::root;

/// Each listing, the folder of its sources, and the modules that define its numbers.
const INTERFACES: [(&str, &str, &[&str]); 2] = [
    ("hypervisor-calls", "hypervisor/abi/src", &["call"]),
    ("trace-calls", "crates/hvtrace-arm/src", &["control", "directory", "id", "smccc"]),
];

pub fn listings() -> Result<Vec<(String, BTreeSet<String>)>> {
    let mut listings = Vec::new();
    for (name, folder, modules) in INTERFACES {
        let mut listing = BTreeSet::new();
        for module in modules {
            let file = format!("{folder}/{module}.rs");
            let source = fs::read_to_string(root().join(&file)).context(file)?;
            for definition in source.lines().filter_map(definition) {
                listing.insert(format!("{module}: {definition}"));
            }
        }
        listings.push((name.to_owned(), listing));
    }
    Ok(listings)
}

/// The public constant or the numbered variant on this line, if it has one.
fn definition(line: &str) -> Option<&str> {
    let line = line.trim();
    if let Some(constant) = line.strip_prefix("pub const ") {
        return constant.strip_suffix(';');
    }
    let variant = line.strip_suffix(',')?;
    let (name, _value) = variant.split_once(" = ")?;
    name.starts_with(char::is_uppercase).then_some(variant)
}
