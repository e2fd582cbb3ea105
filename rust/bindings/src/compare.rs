//! Compares records, and numbers with what they would be stored as.

use numpy::PyArray1;
use pyo3::prelude::*;
use rapidrec_core::column::survives_narrowing;
use rapidrec_core::example::{self, Differences, FeatureName};

use crate::arrays::borrow_array;
use crate::errors::OrRaise;
use crate::strings::Strings;

/// A key and whether it names a feature list, or `None` for whole payloads; and how often it differs.
type FeatureCount = (Option<(String, bool)>, u64);

/// The places at which two lists of records differ, and the features that do.
#[pyfunction]
pub fn differences<'py>(
    py: Python<'py>,
    left: &Strings,
    right: &Strings,
    keys: Option<Vec<String>>,
) -> PyResult<(Bound<'py, PyArray1<usize>>, Vec<FeatureCount>)> {
    let found = py.detach(|| Differences::between(&left.0, &right.0, keys.as_deref())).or_raise()?;
    let features =
        found.features.into_iter().map(|(name, count)| (name.map(|name| (name.key, name.is_list)), count));
    Ok((PyArray1::from_vec(py, found.places), features.collect()))
}

/// `rapidrec_core::example::kinds_of`.
#[pyfunction]
pub fn kinds_of<'py>(
    py: Python<'py>,
    payloads: &Strings,
    key: String,
    is_list: bool,
) -> PyResult<Bound<'py, PyArray1<u8>>> {
    let kinds = py.detach(|| example::kinds_of(&payloads.0, &FeatureName { key, is_list })).or_raise()?;
    Ok(PyArray1::from_vec(py, kinds))
}

/// The place of the first of `doubles` that storing it as a float32 would change.
#[pyfunction]
pub fn first_changed_by_narrowing(doubles: &Bound<'_, PyAny>) -> PyResult<Option<usize>> {
    let values = borrow_array::<f64>(doubles)?;
    Ok(doubles.py().detach(|| (*values).as_ref().iter().position(|value| !survives_narrowing(*value))))
}
