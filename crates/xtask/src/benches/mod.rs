//! The benchmarks: a file and a line each, in alphabetical order.

register! {
    BENCH: xtask::Bench;
    arm_hypercall,
    arm_profiling,
    big_host,
    device,
    flame_graph,
    hvt,
    kev,
    kvm_exit,
    kvm_read,
    kvm_record,
    limits,
    monitor,
    parquet,
    perf_read,
    producers,
    record,
    scaling,
    tracing,
    viewer,
    viewer_perfetto,
    xen_read,
    xen_recorder,
}
