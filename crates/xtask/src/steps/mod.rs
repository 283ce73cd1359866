//! The test steps: a file and a line each, in alphabetical order.

register! {
    STEP: xtask::Step;
    clippy,
    dist,
    fmt,
    python_lint,
    shellcheck,
    workspace,
}
