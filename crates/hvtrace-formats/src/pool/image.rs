//! The schemas in a built program, so that they can be checked before it runs.

use hvtrace::schema::{Line, lines, template};
use memchr::memmem;

/// The text of each block of events in `image`: an ELF file or a raw one, from C or from Rust.
pub fn schemas_in_image(image: &[u8]) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut end = 0;
    for at in memmem::find_iter(image, template::START) {
        if at >= end {
            let (block, length) = from_template(&image[at + template::START.len()..]);
            blocks.extend(block);
            end = at + length;
        }
    }
    end = 0;
    for at in memmem::find_iter(image, "group ") {
        if at >= end {
            let text = plain_text(&image[at..]);
            let has_event = lines(text).any(|line| matches!(line, Ok(Line::Event { .. })));
            blocks.extend(has_event.then(|| text.to_owned()));
            end = at + text.len();
        }
    }
    // A block in a header is compiled into each file that uses it.
    let mut seen = foldhash::HashSet::default();
    blocks.retain(|block| seen.insert(block.clone()));
    blocks
}

/// The block that C's macros left at the start of `bytes`, and the length of its text.
fn from_template(bytes: &[u8]) -> (Option<String>, usize) {
    let length = memchr::memchr(0, bytes).unwrap_or(bytes.len());
    let filled = || {
        let text = str::from_utf8(&bytes[..length]).ok().filter(|text| !text.is_empty())?;
        let mut block = String::new();
        template::fill(text, bytes.get(length + 1..)?, &mut block).ok()?;
        // A program that is linked with the library also has the mark by itself, before other data.
        let has_schema = lines(&block).any(|line| line.is_ok());
        has_schema.then_some(block)
    };
    (filled(), length)
}

/// The lines of a schema at the start of `bytes`. Rust's macro leaves plain text, with no end mark.
fn plain_text(bytes: &[u8]) -> &str {
    const LONGEST_LINE: usize = 2048;
    let is_schema = |line: &str| matches!(lines(line).next(), Some(Ok(_)));
    let mut length = 0;
    loop {
        let rest = &bytes[length..bytes.len().min(length + LONGEST_LINE)];
        match memchr::memchr(b'\n', rest) {
            Some(end) if str::from_utf8(&rest[..end]).is_ok_and(is_schema) => length += end + 1,
            _ => return str::from_utf8(&bytes[..length]).unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_librarys_own_copy_of_the_mark_is_no_schema() {
        let schema = "group 0 sched\nevent 1 tick sched\n";
        let image = format!("{}\x01\x01 other data\0\0{schema}\0", template::START);
        assert_eq!(schemas_in_image(image.as_bytes()), [schema]);
    }
}
