//! The one place where the core's errors become Python's.

use std::ffi::OsString;

use pyo3::exceptions::{PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;
use rapidrec_core::{Error, ErrorKind, Skipped};

use crate::exit::calling_python;

/// Lets `?` raise a core error.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T, Error> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(&error))
    }
}

/// The attributes of `rapidrec._read.skipped.Skipped`, and what its log needs besides, as a dict.
#[derive(IntoPyObject)]
pub struct SkippedRange {
    path: Option<OsString>,
    record: Option<u64>,
    offset: u64,
    end: Option<u64>,
    feature: Option<String>,
    reason: String,
    searched: bool,
    is_foreign: bool,
    lost: u64,
}

impl From<Skipped> for SkippedRange {
    fn from(Skipped { error, end, searched, lost, .. }: Skipped) -> Self {
        Self {
            path: path_of(&error),
            record: error.record,
            offset: error.offset.unwrap_or(0),
            end,
            feature: error.feature.clone(),
            reason: error.message.clone(),
            searched,
            is_foreign: error.is_foreign,
            lost,
        }
    }
}

/// The error for a name that Python should never have passed.
pub fn unknown(what: &str, name: &str) -> PyErr {
    PyValueError::new_err(format!("unknown {what} {name:?}"))
}

fn path_of(error: &Error) -> Option<OsString> {
    error.path.as_ref().map(|path| path.as_os_str().to_owned())
}

pub fn exception(error: &Error) -> PyErr {
    let path = path_of(error);
    let class = match &error.kind {
        ErrorKind::Usage => return PyValueError::new_err(error.to_string()),
        ErrorKind::Memory => return PyMemoryError::new_err(error.to_string()),
        ErrorKind::Io(cause) => {
            // Given a number, OSError picks the subclass, such as FileNotFoundError.
            return match cause.raw_os_error().filter(|_| cfg!(unix)) {
                Some(code) => PyOSError::new_err((
                    code,
                    error.message.replace(&format!(" (os error {code})"), ""),
                    path,
                )),
                None => std::io::Error::new(cause.kind(), error.to_string()).into(),
            };
        }
        ErrorKind::Corrupt => "CorruptRecordError",
        ErrorKind::Schema => "SchemaError",
        ErrorKind::Other => "Error",
    };
    Python::attach(|py| {
        let arguments = (error.to_string(), path, error.record, error.offset, error.feature.as_deref());
        let built =
            calling_python(py, || py.import("rapidrec._util.errors")?.getattr(class)?.call1(arguments));
        built.map_or_else(|failure| failure, PyErr::from_value)
    })
}
