//! Lists what C programs and guests may depend on, and compares that with the files in `api/`.
//! The step `semver` checks the Rust crates.

mod c;
mod hypercalls;

use std::collections::BTreeSet;
use std::{env, fs};

use anyhow::{Result, ensure};
use xtask::{Kind, Step, debug_builds, root, scratch};

pub const STEP: Step = Step {
    name: "public-api",
    about: "the C libraries and the hypercalls against their listings in api/",
    kind: Kind::Host,
    needs: &["c-api"],
    run,
};

fn run() -> Result<()> {
    debug_builds()?;
    let mut listings = c::listings(&scratch("public-api")?)?;
    listings.extend(hypercalls::listings()?);

    let mut changed = Vec::new();
    for (name, listing) in listings {
        let file = format!("api/{name}.txt");
        if env::var_os("HVTRACE_OVERWRITE").is_some() {
            let text: String = listing.iter().map(|line| format!("{line}\n")).collect();
            fs::write(root().join(&file), text)?;
        }
        let promised = fs::read_to_string(root().join(&file)).unwrap_or_default();
        let promised: BTreeSet<String> = promised.lines().map(String::from).collect();
        for line in promised.difference(&listing) {
            println!("{file}: - {line}");
        }
        for line in listing.difference(&promised) {
            println!("{file}: + {line}");
        }
        if listing != promised {
            changed.push(file);
        }
    }
    ensure!(
        changed.is_empty(),
        "the API differs from {}. A `-` line may break programs: see docs/reference/stability.md. To accept \
         the change, run this step with HVTRACE_OVERWRITE=1",
        changed.join(", ")
    );
    Ok(())
}
