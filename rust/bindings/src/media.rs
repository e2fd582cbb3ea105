//! How arrays are stored in byte strings, as `rapidrec._schema.media` describes it.

use numpy::{PyArrayDescr, PyReadonlyArray1};
use pyo3::prelude::*;
use rapidrec_core::media::{
    self, Arrays, Element, Fit, Image, ImageFormat, Pattern, Raw, Sample, Tensor, WithMedia,
};
use rapidrec_core::read::Payloads;
use rapidrec_core::records::Records;

use crate::arrays::borrow_array;
use crate::converter::ColumnConverter;
use crate::errors::{OrRaise, unknown};
use crate::strings::Strings;
use crate::wait::run_interruptibly;

/// A codec, with the dtype of its decoded column and the shape of one entry in that column.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct Codec {
    pub codec: media::Codec,
    dtype: Py<PyArrayDescr>,
    entry_shape: Vec<usize>,
}

impl Codec {
    pub fn converter(&self, py: Python<'_>, assemble: Option<Py<PyAny>>) -> ColumnConverter {
        ColumnConverter { dtype: self.dtype.clone_ref(py), shape: self.entry_shape.clone(), assemble }
    }
}

fn element(name: &str) -> PyResult<Element> {
    Element::from_name(name).ok_or_else(|| unknown("dtype", name))
}

/// `rapidrec.Image`, which documents each attribute.
#[derive(FromPyObject)]
struct ImageSpec {
    size: Option<(usize, usize)>,
    channels: Option<usize>,
    resize: Option<String>,
    random_flip: bool,
    fast: bool,
    format: String,
    dtype: String,
}

#[pymethods]
impl Codec {
    #[staticmethod]
    fn raw(
        name: &str,
        dtype: Py<PyArrayDescr>,
        shape: Vec<Option<usize>>,
        big_endian: bool,
        zlib: bool,
    ) -> PyResult<Self> {
        let entry_shape = shape.iter().flatten().copied().collect();
        let raw = Raw { element: element(name)?, shape: Pattern(shape), big_endian, zlib };
        Ok(Self { codec: media::Codec::Raw(raw), dtype, entry_shape })
    }

    #[staticmethod]
    fn tensor(name: &str, dtype: Py<PyArrayDescr>, shape: Option<Vec<Option<usize>>>) -> PyResult<Self> {
        let entry_shape = shape.iter().flatten().copied().collect::<Option<_>>().unwrap_or_default();
        let tensor = Tensor { element: element(name)?, shape: shape.map(Pattern) };
        Ok(Self { codec: media::Codec::Tensor(tensor), dtype, entry_shape })
    }

    #[staticmethod]
    fn image(py: Python<'_>, spec: ImageSpec) -> PyResult<Self> {
        let ImageSpec { size, channels, random_flip, fast, .. } = spec;
        let fit = spec.resize.as_deref().map(|name| match name {
            "stretch" => Ok(Fit::Stretch),
            "center_crop" => Ok(Fit::CenterCrop),
            "random_crop" => Ok(Fit::RandomCrop),
            _ => Err(unknown("resize", name)),
        });
        let sample = match spec.dtype.as_str() {
            "uint8" => Sample::Byte,
            "uint16" => Sample::Word,
            _ => Sample::Float,
        };
        let format = if spec.format == "jpeg" { ImageFormat::Jpeg } else { ImageFormat::Png };
        let image = Image { size, channels, sample, fit: fit.transpose()?, random_flip, fast, format };
        Ok(Self {
            dtype: PyArrayDescr::new(py, spec.dtype)?.unbind(),
            entry_shape: image.shape().map(Vec::from).unwrap_or_default(),
            codec: media::Codec::Image(image),
        })
    }

    /// Decodes `stored` on the calling thread, and calls `assemble` as a decoder does.
    fn decode<'py>(
        &self,
        py: Python<'py>,
        stored: &Strings,
        assemble: Py<PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let stage = WithMedia::new(Payloads, [(0, String::new(), self.codec.clone())]);
        let mut batch = run_interruptibly(py, |scheduler| {
            Records::from(&stored.0).process(&stage, scheduler).map_err(|fault| fault.error)
        })?;
        let column = batch.columns.remove(0);
        self.converter(py, Some(assemble)).convert(py, column, &mut None)
    }

    /// The index of the first value in `stored` that fails this codec's check, and the reason.
    fn first_mismatch(&self, py: Python<'_>, stored: &Strings) -> Option<(usize, String)> {
        let failure =
            |(index, string)| self.codec.check(string).err().map(|error| (index, error.message.clone()));
        py.detach(|| stored.0.iter().enumerate().find_map(failure))
    }

    /// Encodes arrays. `elements` is a `Strings`, or the arrays' memory as uint8. For each array, `shapes`
    /// holds the number of dimensions and then their sizes. An error's `record` is the array's index.
    fn encode(
        &self,
        py: Python<'_>,
        elements: &Bound<'_, PyAny>,
        shapes: PyReadonlyArray1<'_, usize>,
        threads: usize,
    ) -> PyResult<Strings> {
        let (memory, shapes) = (borrow_array::<u8>(elements), shapes.as_array().to_vec());
        let arrays = match &memory {
            Ok(memory) => Arrays::Numbers((**memory).as_ref()),
            Err(_) => Arrays::Strings(&elements.cast::<Strings>()?.get().0),
        };
        let stored = py.detach(|| self.codec.encode(arrays, &shapes, threads));
        stored.map(Strings).map_err(|fault| fault.error.at_record(fault.row as u64)).or_raise()
    }
}
