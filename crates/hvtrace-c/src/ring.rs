//! The slow path of the header's inline code.

use hvtrace::{Switches, Writer};

/// [`Writer::make_room`], for a writer that may still be all zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hvtrace_make_room_1_(
    writer: *const Writer<'static>,
    gate: usize,
    time: u64,
    words: usize,
) -> bool {
    // SAFETY: a writer's second word is its commit, which is zero only if it was never set up.
    // The inline code has just taken `gate` from it.
    unsafe { writer.cast::<usize>().add(1).read() != 0 && (*writer).make_room(gate, time, words) }
}

/// [`Switches::selects`].
#[unsafe(no_mangle)]
pub extern "C" fn hvtrace_selects_(switches: &Switches, pid: u32, tid: u32) -> bool {
    switches.selects((pid, tid))
}

const _: () = assert!(align_of::<Writer>() <= 8, "struct hvtrace_writer is aligned to eight");
const _: () =
    assert!(size_of::<Switches>() == 4 * (128 + 2 + 1152 + 20), "struct hvtrace_switches");
const _: () = assert!(size_of::<Writer>() <= 256, "struct hvtrace_writer");
