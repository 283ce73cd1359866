//! Compiles the C tracer into the library for Linux, which then has both kinds of pool.

fn main() {
    println!("cargo::rerun-if-changed=freestanding");
    println!("cargo::rerun-if-changed=include");
    cc::Build::new()
        .file("freestanding/hvtrace.c")
        .include("include")
        .define("HVTRACE_HOSTED_", None)
        .compile("hvtrace_pools");
}
