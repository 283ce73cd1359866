//! The form in which C's macros leave a schema in a program.
//!
//! The preprocessor cannot write a constant as text. So a template is [`START`], text in which some
//! control characters stand for numbers, a NUL, and those numbers in eight bytes each.

use core::fmt::{self, Write};

/// The first line of every template.
pub const START: &str = "\u{2}hvtrace schema\n";

/// Stands for the next number.
const NUMBER: char = '\u{1}';
/// Each of these takes the next number. The last two carry facts that only the C tracer needs.
const TAKES_NUMBER: [char; 3] = [NUMBER, '\u{3}', '\u{4}'];

/// How many bytes of numbers follow the NUL after `text`.
pub fn number_bytes(text: &str) -> usize {
    text.matches(TAKES_NUMBER).count() * size_of::<u64>()
}

/// Writes the schema that `text`, without [`START`], stands for. Fails if `numbers` is too short.
pub fn fill(text: &str, numbers: &[u8], out: &mut impl Write) -> fmt::Result {
    let mut numbers = numbers.as_chunks().0.iter();
    for character in text.chars() {
        if !TAKES_NUMBER.contains(&character) {
            out.write_char(character)?;
            continue;
        }
        let number = numbers.next().ok_or(fmt::Error)?;
        if character == NUMBER {
            write!(out, "{}", u64::from_le_bytes(*number))?;
        }
    }
    Ok(())
}
