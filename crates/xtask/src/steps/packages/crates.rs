//! The `.crate` files. A patch stands in for the registry that they will be published to.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::{Run, cargo, root, target_dir};

use super::{cargo_in, run_in};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CLI: &str = "hvtrace-cli";

/// Installs the command from the packages alone, tries the libraries, and returns the command.
pub fn install(work: &Path) -> Result<PathBuf> {
    fs::create_dir_all(work.join(".cargo"))?;
    let packages = package()?;
    let mut patches = String::from("[patch.crates-io]\n");
    for package in &packages {
        let name = name(package);
        let archive = target_dir().join(format!("package/{name}-{VERSION}.crate"));
        // With their stored dates, the files would seem older than the last run's build.
        run_in(work, "tar", "-xmf").arg(archive).run()?;
        check_contents(package, &unpacked(work, name)).context(name.to_owned())?;
        patches += &format!("{name}.path = '{name}-{VERSION}'\n");
    }
    fs::write(work.join(".cargo/config.toml"), patches)?;

    // This puts the patches into the package's lock file, and leaves all else in it.
    let cli = unpacked(work, CLI);
    cargo_in(&cli, "metadata --quiet --format-version 1").text()?;
    cargo_in(&cli, "install --quiet --locked --debug --path . --root ..").run()?;
    let hvtrace = work.join("bin/hvtrace");
    use_libraries(work, &packages, &hvtrace)?;
    Ok(hvtrace)
}

fn name(package: &Value) -> &str {
    package["name"].as_str().unwrap_or_default()
}

fn dependencies(package: &Value) -> impl Iterator<Item = &Value> {
    let all = package["dependencies"].as_array().into_iter().flatten();
    all.filter(|it| it["path"].is_string() && it["kind"] != "dev")
}

fn unpacked(work: &Path, name: &str) -> PathBuf {
    work.join(format!("{name}-{VERSION}"))
}

/// Packages the crates that are to be published, and returns cargo's description of each.
fn package() -> Result<Vec<Value>> {
    let metadata = cargo("metadata --no-deps --format-version 1").json()?;
    let all = metadata["packages"].as_array().context("no packages")?.iter().cloned();
    let (published, private): (Vec<_>, Vec<_>) = all.partition(|it| it["publish"].is_null());
    let mut package = cargo("package --workspace --no-verify --allow-dirty");
    package.args(private.iter().flat_map(|it| ["--exclude", name(it)])).text()?;
    Ok(published)
}

fn check_contents(package: &Value, folder: &Path) -> Result<()> {
    for key in ["description", "license", "rust_version", "keywords", "categories"] {
        let is_given = package[key].is_string() || package[key][0].is_string();
        ensure!(is_given, "its manifest has no {key}");
    }
    for licence in ["LICENSE-MIT", "LICENSE-APACHE"] {
        let text = fs::read(folder.join(licence)).context(licence)?;
        ensure!(text == fs::read(root().join(licence))?, "its {licence} is not the project's");
    }
    ensure!(folder.join("README.md").is_file(), "it has no README.md");
    for ours in dependencies(package) {
        ensure!(ours["req"] == format!("={VERSION}"), "{} has no exact version", name(ours));
    }
    Ok(())
}

/// A user's crate, with the packages' own examples: one logs, and the other reads what it logged.
/// It also depends on every library that the command has not compiled already.
fn use_libraries(work: &Path, packages: &[Value], hvtrace: &Path) -> Result<()> {
    let user = work.join("user");
    fs::create_dir_all(user.join("src/bin"))?;
    for (package, example) in [("hvtrace", "producer.rs"), ("hvtrace-parser", "who_logs.rs")] {
        let source = unpacked(work, package).join("examples").join(example);
        fs::copy(source, user.join("src/bin").join(example))?;
    }
    let mut manifest = format!(
        "[workspace]\n[package]\nname = 'user'\nedition = '2024'\n[profile.dev]\ndebug = false\n\
         [dependencies]\nhvtrace = {{ version = '{VERSION}', features = ['process'] }}\n"
    );
    let cli = packages.iter().find(|it| name(it) == CLI).context("no command")?;
    for library in packages.iter().map(name).filter(|&it| it != CLI) {
        if dependencies(cli).all(|it| name(it) != library) {
            manifest += &format!("{library} = '{VERSION}'\n");
        }
    }
    fs::write(user.join("Cargo.toml"), manifest)?;
    // The versions that are compiled already.
    fs::copy(root().join("Cargo.lock"), user.join("Cargo.lock"))?;
    cargo_in(&user, "build --quiet").run()?;

    let built = |name| target_dir().join("debug").join(name);
    run_in(&user, hvtrace, "record -o toy.hvt --").arg(built("producer")).arg("100").text()?;
    let counts = run_in(&user, built("who_logs"), "toy.hvt exit").text()?;
    let is_whole = counts.lines().filter(|line| line.trim().starts_with("100 exit by toy")).count();
    ensure!(is_whole == 2, "each of two vCPUs made 100 exits, but the parser finds:\n{counts}");
    Ok(())
}
