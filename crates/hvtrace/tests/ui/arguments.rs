hvtrace::events! { mod ev { groups { g = 0 } events { g: e(n: u16); } } }

pub fn log(sink: &impl hvtrace::Sink) {
    hvtrace::trace!(sink, ev::e(1u32)); //~ expected `u16`, found `u32`
    hvtrace::trace!(sink, ev::e(1, 2)); //~ arguments were supplied
    hvtrace::trace!(sink, ev::missing(1)); //~ could not find `missing` in `ev`
    hvtrace::trace!("text", ev::e(1)); //~ Sink` is not satisfied
}
