use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::{
    Kind, Run, Step, cache_dir, cargo, command, debug_builds, root, source_files, target_dir,
};

pub const STEP: Step = Step {
    name: "python-package",
    about: "the Python package installs and runs outside the checkout: from its sdist, from git, and on 3.9",
    kind: Kind::Full,
    needs: &["python", "python-3.9"],
    run,
};

const SAMPLE: &str = "samples/faults/kvm-noisy.hvt";

const MAIN_JOB: &str = "
import hvtrace, json, pathlib, sys
assert pathlib.Path(hvtrace.__file__).is_relative_to(sys.argv[2])
for name in 'py.typed', '_native.pyi', '_native.abi3.so', 'spark/_source.py':
    assert (pathlib.Path(hvtrace.__file__).parent / name).exists(), name
trace = hvtrace.open(sys.argv[1])
assert 'arrow_array_stream' in repr(trace.events().__arrow_c_stream__())
print(json.dumps(trace.why()))";

fn run() -> Result<()> {
    let outside = tempfile::tempdir()?;
    let (outside, sample) = (outside.path(), root().join(SAMPLE));
    let expected =
        command(debug_builds()?.join("hvtrace")).args(["why", "--json"]).arg(&sample).json()?;
    let place = Place { folder: outside, sample: &sample, expected };

    let (sdists, wheels) = (outside.join("sdists"), outside.join("wheels"));
    command("maturin").args(["sdist", "-m", "python/Cargo.toml", "-o"]).arg(&sdists).run()?;
    // An sdist's files all have one old date, so Cargo would use what an earlier one left.
    cargo("clean --quiet --workspace --target-dir").arg(target_dir().join("wheel")).run()?;
    pip(outside).args(["wheel", "--no-deps", "-w"]).arg(&wheels).arg(only_file(&sdists)?).run()?;
    let wheel = only_file(&wheels)?;
    place.install_and_run("wheel", &wheel)?;
    place.run_on_oldest_python(&wheel)?;

    let repository = outside.join("repository");
    commit_sources(&repository)?;
    let url = format!("git+file://{}#subdirectory=python", repository.display());
    place.install_and_run("git", url.as_ref())
}

/// A folder outside the checkout, and what the package has to answer there.
struct Place<'a> {
    folder: &'a Path,
    sample: &'a Path,
    expected: Value,
}

impl Place<'_> {
    fn install_and_run(&self, name: &str, package: &Path) -> Result<()> {
        let venv = self.folder.join(name);
        command("python3").args(["-m", "venv", "--without-pip"]).arg(&venv).run()?;
        let python = venv.join("bin/python");
        pip(self.folder).arg("--python").arg(&python).arg("install").arg(package).run()?;
        self.run_main_job(&mut command(&python), &venv)
    }

    /// That Python has no pip, so this one's installs for it.
    fn run_on_oldest_python(&self, wheel: &Path) -> Result<()> {
        let site = self.folder.join("site-3.9");
        let mut install = pip(self.folder);
        install.args(["install", "--no-deps", "--python-version", "3.9", "--target"]);
        install.arg(&site).arg(wheel).run()?;
        let mut python = command(cache_dir().join("python-3.9/root/usr/bin/python3.9"));
        self.run_main_job(python.env("PYTHONPATH", &site), &site)
    }

    fn run_main_job(&self, python: &mut Command, installed_in: &Path) -> Result<()> {
        python.current_dir(self.folder).args(["-c", MAIN_JOB]).arg(self.sample).arg(installed_in);
        let is_same = python.json()? == self.expected;
        ensure!(is_same, "installed in {}, `why` gives another answer", installed_in.display());
        Ok(())
    }
}

/// Its builds are not optimised, and share their dependencies.
fn pip(folder: &Path) -> Command {
    let mut pip = command("python3");
    pip.current_dir(folder).args(["-m", "pip", "-q", "--disable-pip-version-check"]);
    pip.env("CARGO_TARGET_DIR", target_dir().join("wheel"))
        .env("MATURIN_PEP517_ARGS", "--profile dev");
    pip
}

fn only_file(folder: &Path) -> Result<PathBuf> {
    Ok(fs::read_dir(folder)?.next().context("nothing was built")??.path())
}

/// The checkout as it is now, committed or not.
fn commit_sources(repository: &Path) -> Result<()> {
    fs::create_dir(repository)?;
    command("cp").args(["-P", "--parents", "-t"]).arg(repository).args(source_files()?).run()?;
    for words in ["init -q", "add .", "-c user.name=test -c user.email= commit -qm Sources"] {
        command("git").current_dir(repository).args(words.split(' ')).run()?;
    }
    Ok(())
}
