use anyhow::Result;
use xtask::{Kind, Run, Step, python_with_package, root};

pub const STEP: Step = Step {
    name: "python",
    about: "the Python package with pandas, Polars and DuckDB, against the command line",
    kind: Kind::Host,
    needs: &["lint", "python"],
    run,
};

fn run() -> Result<()> {
    let (python, tests) = (python_with_package("python")?, root().join("python/tests"));
    let stubs = python().args(["-m", "mypy.stubtest", "hvtrace._native"]).run();
    let mut pytest = python();
    pytest.args(["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "--ignore"]);
    pytest.arg(tests.join("test_spark.py")).arg(tests).run().and(stubs)
}
