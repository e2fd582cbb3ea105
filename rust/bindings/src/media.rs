//! How arrays are stored in byte strings, as `rapidrec._schema.media` describes it.

use std::collections::HashSet;

use numpy::{PyArrayDescr, PyReadonlyArray1};
use pyo3::prelude::*;
use rapidrec_core::media::{
    self, Arrays, Audio, Element, Fit, Header, Image, ImageFormat, Interpolation, Normalization, Output,
    Pattern, Raw, Sample, Tensor, Wav, WithMedia,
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
    area: (f64, f64),
    aspect: (f64, f64),
    crop_fraction: f64,
    interpolation: String,
    palette: String,
    layout: String,
    #[pyo3(attribute("_mean_and_std"))]
    mean_and_std: Option<([f64; 4], [f64; 4])>,
    #[pyo3(attribute("_element"))]
    element: String,
}

impl ImageSpec {
    fn to_image(&self) -> PyResult<Image> {
        let Self { size, channels, random_flip, fast, area, aspect, .. } = *self;
        let fit = self.resize.as_deref().map(|name| match name {
            "stretch" => Ok(Fit::Stretch),
            "center_crop" => Ok(Fit::CenterCrop { fraction: self.crop_fraction }),
            "random_crop" => Ok(Fit::RandomCrop { area, aspect }),
            "pad" => Ok(Fit::Pad),
            _ => Err(unknown("resize", name)),
        });
        let sample = match self.dtype.as_str() {
            "uint8" => Sample::Byte,
            "uint16" => Sample::Word,
            _ => Sample::Float,
        };
        let interpolation = match self.interpolation.as_str() {
            "nearest" => Interpolation::Nearest,
            "bicubic" => Interpolation::Bicubic,
            _ => Interpolation::Bilinear,
        };
        let normalization = self.mean_and_std.map(|(mean, std)| Normalization { mean, std });
        Ok(Image {
            size,
            channels,
            sample,
            as_indices: self.palette == "indices",
            fit: fit.transpose()?,
            interpolation,
            random_flip,
            fast,
            output: Output { channels_first: self.layout == "CHW", normalization },
            format: if self.format == "jpeg" { ImageFormat::Jpeg } else { ImageFormat::Png },
        })
    }
}

/// The name of the file format that `value` begins like.
#[pyfunction]
pub fn format_of(value: &[u8]) -> Option<&'static str> {
    media::format_of(value)
}

/// The distinct headers of the images in `stored`: their channels, whether those have 16 bits, and their palette.
#[pyfunction]
pub fn image_headers(py: Python<'_>, stored: &Strings) -> HashSet<(usize, bool, Option<Vec<u8>>)> {
    let fields = |Header { channels, is_wide, palette }| (channels, is_wide, palette);
    py.detach(|| stored.0.iter().filter_map(Header::of).map(fields).collect())
}

/// The distinct headers of the WAV files in `stored`: their channels, rate, bits, and whether they hold floats.
/// `None` stands for the values that cannot be decoded.
#[pyfunction]
pub fn wav_headers(py: Python<'_>, stored: &Strings) -> HashSet<Option<(usize, u32, usize, bool)>> {
    let fields = |wav: Wav| (wav.channels, wav.rate, 8 * wav.sample_len, wav.is_float);
    py.detach(|| stored.0.iter().map(|value| Wav::open(value).ok().map(fields)).collect())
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
        // Arrays with an unknown size after the first are cut from flat elements.
        let entry_shape = match shape.iter().skip(1).all(Option::is_some) {
            true => shape.iter().flatten().copied().collect(),
            false => Vec::new(),
        };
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
        let image = spec.to_image()?;
        Ok(Self {
            dtype: PyArrayDescr::new(py, spec.element)?.unbind(),
            entry_shape: image.shape().map(Vec::from).unwrap_or_default(),
            codec: media::Codec::Image(image),
        })
    }

    #[staticmethod]
    fn region(py: Python<'_>, spec: ImageSpec) -> PyResult<Self> {
        let (codec, dtype) = (media::Codec::Region(spec.to_image()?), numpy::dtype::<f32>(py).unbind());
        Ok(Self { codec, dtype, entry_shape: vec![5] })
    }

    #[staticmethod]
    fn audio(py: Python<'_>, dtype: &str) -> PyResult<Self> {
        let audio = match dtype {
            "int16" => Audio::Int16,
            "int32" => Audio::Int32,
            "float32" => Audio::Float32,
            "float64" => Audio::Float64,
            _ => return Err(unknown("dtype", dtype)),
        };
        let dtype = PyArrayDescr::new(py, dtype)?.unbind();
        Ok(Self { codec: media::Codec::Audio(audio), dtype, entry_shape: Vec::new() })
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
