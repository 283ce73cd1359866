//! NVIDIA's eventlib: the text that `eventlib_format` prints, and the public library's buffers and
//! records.

mod binary;
mod meaning;
mod schema_file;
mod text;
mod write;

pub use schema_file::{apply_schema, export_schema};
pub use write::write_text;

use crate::{Confidence, Dialect, Format};

/// Lines of `[ticks] Event name: key=value ...`.
pub const TEXT: Format = Format {
    name: "eventlib-text",
    description: "the text of NVIDIA's eventlib_format",
    probe: text::probe,
    open: text::open,
};

/// The shared memory of the public eventlib.
pub const BUFFER: Format = Format {
    name: "eventlib-buffer",
    description: "the shared memory of NVIDIA's public eventlib",
    probe: |input| match input.head().starts_with(&binary::MAGIC) {
        true => Confidence::Certain,
        false => Confidence::No,
    },
    open: binary::open_buffer,
};

/// What that library's read call returns. Nothing in it identifies it.
pub const RECORDS: Format = Format {
    name: "eventlib-records",
    description: "the packed records that NVIDIA's public eventlib returns",
    probe: |_| Confidence::No,
    open: binary::open_records,
};

/// Declared meanings, with the hypervisor's own tasks told apart by their CPU.
pub const DIALECT: Dialect = Dialect { name: "eventlib", interpreters: meaning::interpreters };

/// Whether a key's value is hexadecimal with no `0x`: `pc`, `bt1`, `bt2` and so on.
fn is_code_address(key: &[u8]) -> bool {
    let is_number = |digits: &[u8]| !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
    key == b"pc" || key.strip_prefix(b"bt").is_some_and(is_number)
}
