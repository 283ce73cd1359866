//! Failures as Python's exceptions.

use std::fmt::Display;
use std::str::FromStr;

use hvtrace_formats::Error;
use pyo3::exceptions::{PyException, PyOSError, PyValueError};
use pyo3::{PyErr, PyResult};

pyo3::create_exception!(
    hvtrace,
    TraceError,
    PyException,
    "A file holds no trace, or is damaged and was opened with `strict`."
);

pub fn unopened(error: Error) -> PyErr {
    match error {
        Error::Io { file, cause } if cause.raw_os_error().is_some() => {
            // From the number, Python picks a subclass such as `FileNotFoundError`.
            let text = cause.to_string();
            let text = text.split(" (os error").next().unwrap_or_default().to_owned();
            PyOSError::new_err((cause.raw_os_error(), text, file))
        }
        Error::Usage(message) => PyValueError::new_err(message),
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
