//! Reads the TOML files that users write, as editors on any system save them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use hvtrace_formats::{Input, Lines};
use serde::de::DeserializeOwned;

/// Far above any file written by hand; a trace given in its place is refused at once.
const LARGEST: u64 = 1 << 20;

/// The file at `path`, which may have CRLF line ends or a byte-order mark, or be UTF-16.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let input = Input::open(path)?;
    ensure!(
        input.len() <= LARGEST,
        "{}: it is over 1 MiB, so it is not the TOML file expected",
        path.display()
    );
    let (mut lines, mut text, mut last) = (Lines::new(&input), String::new(), 1);
    while let Some((number, line)) = lines.next() {
        // Errors name lines, so any that the reader skips are kept as empty ones.
        text.extend(std::iter::repeat_n('\n', number.saturating_sub(last) as usize));
        text += std::str::from_utf8(line)
            .with_context(|| format!("{}: line {number} is not UTF-8", path.display()))?;
        last = number;
    }
    toml::from_str(&text).with_context(|| path.display().to_string())
}
