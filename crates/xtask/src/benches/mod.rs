//! The benchmarks: a file and a line each, in alphabetical order.

register! {
    BENCH: xtask::Bench;
    arm_hypercall,
    hvt,
    xen_read,
}
