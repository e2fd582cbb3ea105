//! The one place where the core's errors become Python's.

use std::ffi::OsString;

use pyo3::exceptions::{PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;
use rapidrec_core::{Error, ErrorKind, Loss};

/// Lets `?` raise a core error.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T, Error> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| exception(&error))
    }
}

/// The attributes of `rapidrec._skipped.Skipped`.
pub type Lost = (Option<OsString>, Option<u64>, Option<u64>, Option<u64>, Option<String>, String, bool);

pub fn lost(Loss { error, end, searched, .. }: Loss) -> Lost {
    let path = error.path.as_ref().map(|path| path.as_os_str().to_owned());
    (path, error.record, error.offset, end, error.feature.clone(), error.message.clone(), searched)
}

pub fn exception(error: &Error) -> PyErr {
    let path = error.path.as_ref().map(|path| path.as_os_str().to_owned());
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
        let built = py.import("rapidrec._errors").and_then(|module| module.getattr(class)?.call1(arguments));
        built.map_or_else(|failure| failure, PyErr::from_value)
    })
}
