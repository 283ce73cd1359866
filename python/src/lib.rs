//! `hvtrace._native`: what the Python package calls. Arguments arrive as the command line's text,
//! and reports leave as its JSON. `hvtrace/_native.pyi` has the signatures.

#![forbid(unsafe_code)]

mod errors;
mod filters;
mod table;
mod trace;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::errors::TraceError;
    #[pymodule_export]
    use crate::table::Table;
    #[pymodule_export]
    use crate::trace::Trace;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
