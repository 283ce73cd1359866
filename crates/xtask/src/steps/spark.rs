use anyhow::Result;
use xtask::{Kind, Run, Step, python_with_package, root};

pub const STEP: Step = Step {
    name: "spark",
    about: "the Spark data source on two executor processes, against the command line",
    kind: Kind::Full,
    needs: &["spark"],
    run,
};

fn run() -> Result<()> {
    let mut pytest = python_with_package("spark")?();
    pytest.args(["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]);
    pytest.arg(root().join("python/tests/test_spark.py")).run()
}
