use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::{Kind, Run, Step, command, debug_builds, root, source_files, target_dir};

pub const STEP: Step = Step {
    name: "python-package",
    about: "the Python package installs and runs outside the checkout: from its sdist, and from git",
    kind: Kind::Full,
    needs: &["python"],
    run,
};

const SAMPLE: &str = "samples/faults/kvm-noisy.hvt";

const MAIN_JOB: &str = "
import hvtrace, json, pathlib, sys
assert pathlib.Path(hvtrace.__file__).is_relative_to(sys.prefix)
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
    let runs = |name: &str, package: &Path| -> Result<()> {
        let venv = outside.join(name);
        command("python3").args(["-m", "venv", "--without-pip"]).arg(&venv).run()?;
        let python = venv.join("bin/python");
        pip(outside).arg("--python").arg(&python).arg("install").arg(package).run()?;
        let mut job = command(&python);
        let answer: Value = job.current_dir(outside).args(["-c", MAIN_JOB]).arg(&sample).json()?;
        ensure!(answer == expected, "installed from {name}, `why` gives another answer");
        Ok(())
    };

    let (sdists, wheels) = (outside.join("sdists"), outside.join("wheels"));
    command("maturin").args(["sdist", "-m", "python/Cargo.toml", "-o"]).arg(&sdists).run()?;
    pip(outside).args(["wheel", "--no-deps", "-w"]).arg(&wheels).arg(only_file(&sdists)?).run()?;
    runs("wheel", &only_file(&wheels)?)?;

    let repository = outside.join("repository");
    commit_sources(&repository)?;
    runs("git", format!("git+file://{}#subdirectory=python", repository.display()).as_ref())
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
