//! The Debian package: the static binary with its manual, completions, unit and alerts.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{Arch, Run, command, root, scratch, target_dir};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Files of the checkout, and where they are installed.
const FILES: [(&str, &str); 7] = [
    ("packaging/hvtrace-monitor.service", "usr/lib/systemd/system/hvtrace-monitor.service"),
    ("packaging/rules.toml", "etc/hvtrace/rules.toml"),
    ("packaging/prometheus/alerts.yml", "usr/share/hvtrace/alerts.yml"),
    ("packaging/grafana-dashboard.json", "usr/share/hvtrace/grafana-dashboard.json"),
    ("docs/reference/monitor.md", "usr/share/doc/hvtrace/monitor.md"),
    ("LICENSE-MIT", "usr/share/doc/hvtrace/copyright"),
    ("LICENSE-APACHE", "usr/share/doc/hvtrace/LICENSE-APACHE"),
];

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "usr/share/bash-completion/completions/hvtrace"),
    ("zsh", "usr/share/zsh/vendor-completions/_hvtrace"),
    ("fish", "usr/share/fish/vendor_completions.d/hvtrace.fish"),
];

/// Packs `binary` into `target/dist`. `native` is the same build for this machine, which writes
/// the man pages and completions.
pub fn debian_package(arch: Arch, binary: &Path, native: &Path) -> Result<PathBuf> {
    let architecture = match arch {
        Arch::X86_64 => "amd64",
        Arch::Aarch64 => "arm64",
    };
    let tree = scratch(&format!("deb-{architecture}"))?;
    copy(binary, &tree.join("usr/bin/hvtrace"))?;
    for (source, place) in FILES {
        copy(&root().join(source), &tree.join(place))?;
    }
    add_manual(&tree, native)?;
    add_control(&tree, architecture)?;
    // Whatever this user's umask is.
    command("chmod").args(["-R", "u=rwX,go=rX,ug-s"]).arg(&tree).run()?;

    let dist = target_dir().join("dist");
    fs::create_dir_all(&dist)?;
    let package = dist.join(format!("hvtrace_{VERSION}_{architecture}.deb"));
    // Every release of dpkg reads gzip.
    let mut build = command("dpkg-deb");
    build.args(["--root-owner-group", "-Zgzip", "--build"]).arg(&tree).arg(&package).text()?;
    Ok(package)
}

fn add_manual(tree: &Path, hvtrace: &Path) -> Result<()> {
    let pages = tree.join("usr/share/man/man1");
    command(hvtrace).arg("man").arg(&pages).text()?;
    command("gzip").args(["--best", "--no-name", "--recursive"]).arg(&pages).run()?;
    for (shell, place) in COMPLETIONS {
        let script = command(hvtrace).args(["completions", shell]).text()?;
        fs::write(with_folder(&tree.join(place))?, script)?;
    }
    Ok(())
}

fn add_control(tree: &Path, architecture: &str) -> Result<()> {
    let usage = command("du").args(["--summarize", "-k", "--apparent-size"]).arg(tree).text()?;
    let kilobytes = usage.split_whitespace().next().context("du gave no size")?;
    let mut checksums = command("find");
    checksums.current_dir(tree).args(["usr", "-type", "f", "-exec", "md5sum", "{}", "+"]);

    let folder = tree.join("DEBIAN");
    command("cp").args(["-R", "packaging/debian"]).arg(&folder).run()?;
    fs::write(folder.join("md5sums"), checksums.text()?)?;
    let control = fs::read_to_string(folder.join("control"))?
        .replace("@VERSION@", VERSION)
        .replace("@ARCHITECTURE@", architecture)
        .replace("@KILOBYTES@", kilobytes);
    Ok(fs::write(folder.join("control"), control)?)
}

fn copy(source: &Path, place: &Path) -> Result<()> {
    fs::copy(source, with_folder(place)?).with_context(|| source.display().to_string())?;
    Ok(())
}

/// Makes the folder that `file` will be in.
fn with_folder(file: &Path) -> Result<&Path> {
    fs::create_dir_all(file.parent().context("no folder")?)?;
    Ok(file)
}
