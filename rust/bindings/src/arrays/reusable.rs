//! Reuses the arrays of small batches.

use std::ffi::c_int;
use std::ptr;

use numpy::npyffi::{self, npy_intp};
use numpy::{PyArrayDescr, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::ffi;
use pyo3::prelude::*;
use rapidrec_core::memory::Buffer;

use super::into_array;

/// Copying more bytes than this takes longer than making an array.
const MAX_REUSED_LEN: usize = 1024;

/// A small array that is handed out again, with other values, once nothing else refers to it. Copying a few
/// values takes far less time than making an array and freeing it.
pub struct ReusableArray {
    array: Py<PyAny>,
    /// Python code can change an array's memory, shape, dtype and flags in place. These are ours.
    header: Header,
    len: usize,
}

#[derive(PartialEq)]
struct Header {
    /// The addresses of the data, the base and the dtype.
    addresses: [usize; 3],
    flags: c_int,
    /// The size and the stride of each dimension, then zeros.
    dimensions: [[npy_intp; 2]; 3],
    has_weak_references: bool,
    base_references: isize,
}

impl Header {
    /// `None` if `array` is not an array, or has more than three dimensions.
    #[inline]
    fn of(array: &Bound<'_, PyAny>) -> Option<Self> {
        let array = array.cast_exact::<PyUntypedArray>().ok().filter(|array| array.ndim() <= 3)?;
        // SAFETY: `array` is a live array, and the GIL is held while its fields are read.
        let fields = unsafe { &(*array.as_array_ptr()).fields };
        let dimension = |axis| Some([*array.shape().get(axis)? as npy_intp, *array.strides().get(axis)?]);
        Some(Self {
            addresses: [fields.data.addr(), fields.base.addr(), fields.descr.addr()],
            flags: fields.flags,
            dimensions: std::array::from_fn(|axis| dimension(axis).unwrap_or_default()),
            has_weak_references: !fields.weakreflist.is_null(),
            // SAFETY: an array keeps its base alive.
            base_references: if fields.base.is_null() { 0 } else { unsafe { ffi::Py_REFCNT(fields.base) } },
        })
    }
}

impl ReusableArray {
    /// Like [`into_array`]. It reuses the array in `slot` if it can, and otherwise leaves a new one there.
    /// All calls with one slot must have the same `dtype` and `shape`.
    #[inline]
    pub fn fill<'py>(
        slot: &mut Option<Self>,
        buffer: Buffer,
        dtype: &Bound<'py, PyArrayDescr>,
        entries: usize,
        shape: &[usize],
    ) -> PyResult<Bound<'py, PyAny>> {
        let len = buffer.len();
        if let Some(array) = slot.as_ref().and_then(|kept| kept.refilled(dtype.py(), &buffer)) {
            return Ok(array);
        }
        let array = into_array(buffer, dtype, entries, shape)?;
        let header = Header::of(&array).filter(|_| (1..=MAX_REUSED_LEN).contains(&len));
        *slot = header.map(|header| Self { array: array.clone().unbind(), header, len });
        Ok(array)
    }

    #[inline]
    fn refilled<'py>(&self, py: Python<'py>, values: &[u8]) -> Option<Bound<'py, PyAny>> {
        let array = self.array.bind(py);
        // SAFETY: `array` is a live object. Whatever can see an array's memory holds a reference to the array or
        // its base, so here only we can. The array still has the `len` bytes that `into_array` gave it.
        unsafe {
            let is_ours = ffi::Py_REFCNT(array.as_ptr()) == 1 && Header::of(array)? == self.header;
            (is_ours && values.len() == self.len).then(|| {
                let data = (*array.as_ptr().cast::<npyffi::PyArrayObject>()).fields.data;
                ptr::copy_nonoverlapping(values.as_ptr(), data.cast(), self.len);
                array.clone()
            })
        }
    }
}
