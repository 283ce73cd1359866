//! Reads the TOML files that users write, as editors on any system save them.

use std::path::Path;

use anyhow::{Context, Result};
use hvtrace_formats::Input;
use serde::de::DeserializeOwned;

/// Far above any file written by hand; a trace given in its place is refused at once.
const MOST_MIB: u64 = 1;

/// The file at `path`, which may have CRLF line ends or a byte-order mark, or be UTF-16.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = String::from_utf8(Input::open(path)?.text(MOST_MIB)?).map_err(|cause| {
        let before = &cause.as_bytes()[..cause.utf8_error().valid_up_to()];
        let line = before.split(|&byte| byte == b'\n').count();
        anyhow::anyhow!("{}: line {line} is not UTF-8", path.display())
    })?;
    toml::from_str(&text).with_context(|| path.display().to_string())
}
