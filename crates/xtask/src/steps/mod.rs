//! The test steps: a file and a line each, in alphabetical order.

register! {
    STEP: xtask::Step;
    agent_lab,
    arm,
    arm_clippy,
    arm_long,
    c_api,
    clippy,
    dist,
    exchange,
    fmt,
    fuzz,
    integrating,
    kvm,
    kvm_6_12,
    loom,
    profile,
    python_lint,
    shellcheck,
    tracer,
    tracer_aarch64,
    trigger_minute,
    workspace,
    xen_formats,
    xen_recorder,
    xen_recorder_4_20,
}
