//! Converts a decoded column to a Python object.

use numpy::PyArrayDescr;
use pyo3::prelude::*;
use rapidrec_core::column::{Column, Layer, Values};

use crate::arrays::{ReusableArray, into_vector};
use crate::exit::calling_python;
use crate::strings::Strings;

/// What is needed to turn one decoded column into an array, or into a column class.
pub struct ColumnConverter {
    pub dtype: Py<PyArrayDescr>,
    /// The shape of one entry.
    pub shape: Vec<usize>,
    /// Builds a column class from the values and their layers. A plain array needs none.
    pub assemble: Option<Py<PyAny>>,
}

impl ColumnConverter {
    /// `slot` holds this column's array of an earlier batch, or nothing.
    #[inline(always)]
    pub fn convert<'py>(
        &self,
        py: Python<'py>,
        column: Column,
        slot: &mut Option<ReusableArray>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let values = match column.values {
            Values::Numbers(numbers) => {
                ReusableArray::fill(slot, numbers, self.dtype.bind(py), column.entries, &self.shape)?
            }
            Values::Strings(strings) => Bound::new(py, Strings(strings))?.into_any(),
        };
        let Some(assemble) = &self.assemble else { return Ok(values) };
        let layers = column.layers.into_iter().map(|layer| match layer {
            Layer::Splits(splits) => into_vector::<i64>(py, splits),
            Layer::Presence(present) => into_vector::<bool>(py, present),
            Layer::Shapes(shapes) => into_vector::<u64>(py, shapes),
        });
        let arguments = (values, column.entries, column.kindless, layers.collect::<PyResult<Vec<_>>>()?);
        calling_python(py, || assemble.bind(py).call1(arguments))
    }
}
