//! Sets `cfg(corpus)` if `HVTRACE_CORPUS` is set, so that tests which need the corpus show as
//! ignored where there is none.

fn main() {
    println!("cargo::rerun-if-env-changed=HVTRACE_CORPUS");
    println!("cargo::rustc-check-cfg=cfg(corpus)");
    if std::env::var_os("HVTRACE_CORPUS").is_some() {
        println!("cargo::rustc-cfg=corpus");
    }
}
