//! Failures as Python's exceptions.

use std::fmt::Display;
use std::str::FromStr;

use hvtrace_session::{FileError, OpenError, Unplaced};
use pyo3::exceptions::{PyException, PyOSError, PyValueError};
use pyo3::{PyErr, PyResult};
use serde::Serialize;

pyo3::create_exception!(
    hvtrace,
    TraceError,
    PyException,
    "A file holds no trace, or is damaged and was opened with `strict`."
);

pub fn unopened(error: OpenError) -> PyErr {
    let advice = match error {
        OpenError::File(error) => return unreadable(error),
        OpenError::NoFile | OpenError::OffsetCount => {
            return PyValueError::new_err(error.to_string());
        }
        OpenError::Timeline { why: Unplaced::UnrelatedClocks(_), .. } => {
            r#". If both have one clock, pass offset="same"; or else an offset such as "1.5s""#
        }
        OpenError::Timeline { why: Unplaced::UnknownRate, .. } => "; pass it as hz",
        _ => "",
    };
    TraceError::new_err(format!("{error}{advice}"))
}

pub fn unreadable(error: FileError) -> PyErr {
    match error {
        FileError::Io { file, cause } if cause.raw_os_error().is_some() => {
            // From the number, Python picks a subclass such as `FileNotFoundError`.
            let text = cause.to_string();
            let text = text.split(" (os error").next().unwrap_or_default().to_owned();
            PyOSError::new_err((cause.raw_os_error(), text, file))
        }
        FileError::Usage(option) => PyValueError::new_err(option.to_string()),
        error => TraceError::new_err(error.to_string()),
    }
}

/// For `map_err`, on what argument `name` gave.
pub fn bad<E: Display>(name: &str) -> impl Fn(E) -> PyErr {
    move |cause| PyValueError::new_err(format!("{name}: {cause}"))
}

pub fn parse<T: FromStr<Err: Display>>(name: &str, text: Option<&str>) -> PyResult<Option<T>> {
    text.map(str::parse).transpose().map_err(bad(name))
}

/// The items of a list with commas.
pub fn parse_list<T: FromStr<Err: Display>>(name: &str, text: Option<&str>) -> PyResult<Vec<T>> {
    let items = text.into_iter().flat_map(|text| text.split(','));
    items.map(|item| item.trim().parse().map_err(bad(name))).collect()
}

pub fn json(value: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|cause| TraceError::new_err(cause.to_string()))
}
