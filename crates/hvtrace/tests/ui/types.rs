hvtrace::events! { mod a { groups { g = 0 } events { g: e(n: usize); } } } //~ `usize` cannot be the type

// A writer is not for sharing between threads.
pub static SHARED: Option<hvtrace::Writer<'static>> = None; //~ cannot be shared between threads
