//! Lists all that programs may depend on, and compares that with the files in `api/`.

mod c;
mod rust;
mod syntax;

use std::collections::BTreeSet;
use std::{env, fs};

use anyhow::{Result, ensure};
use xtask::{Kind, Step, root, scratch};

pub const STEP: Step = Step {
    name: "public-api",
    about: "the promised Rust crates, C libraries and hypercalls against their listings in api/",
    kind: Kind::Host,
    needs: &["bare-metal", "c-api"],
    run,
};

/// A line for each item.
type Listing = BTreeSet<String>;

fn run() -> Result<()> {
    let work = scratch("public-api")?;
    let (mut listings, doubt) = rust::listings(&work)?;
    listings.extend(c::listings(&work)?);

    let mut changed = Vec::new();
    for (name, listing) in listings {
        let file = format!("api/{name}.txt");
        if env::var_os("HVTRACE_OVERWRITE").is_some() {
            let text: String = listing.iter().flat_map(|line| [line, "\n"]).collect();
            fs::write(root().join(&file), text)?;
        }
        let promised = fs::read_to_string(root().join(&file)).unwrap_or_default();
        let promised: Listing = promised.lines().map(String::from).collect();
        promised.difference(&listing).for_each(|line| println!("{file}: - {line}"));
        listing.difference(&promised).for_each(|line| println!("{file}: + {line}"));
        changed.extend((listing != promised).then_some(file));
    }
    ensure!(
        changed.is_empty(),
        "the API differs from {}. {}",
        changed.join(", "),
        doubt.as_deref().unwrap_or(
            "A `-` line may break programs: see docs/stability.md. To accept the change, run this \
             step with HVTRACE_OVERWRITE=1"
        )
    );
    Ok(())
}
