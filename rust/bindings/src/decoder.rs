//! A schema from Python, and batches back to it.

use std::sync::Arc;

use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{IntoPyDict, PyDict, PyString};
use rapidrec_core::column::{Batch, DType, Kind, Values};
use rapidrec_core::example::{self, Absence, Arity, Constant, Field};
use rapidrec_core::media::WithMedia;
use rapidrec_core::read::{Joined, Partition, Payloads};
use rapidrec_core::records::Records;
use rapidrec_core::simd::Simd;

use crate::arrays::ReusableArray;
use crate::converter::ColumnConverter;
use crate::errors::unknown;
use crate::exit::calling_python;
use crate::media::Codec;
use crate::message::MessageArgument;
use crate::strings::Strings;
use crate::wait::run_interruptibly;

/// `rapidrec._schema.fields.Field`, which documents each attribute.
#[derive(FromPyObject)]
struct FieldArgument {
    name: String,
    key: String,
    source: String,
    dtype: String,
    shape: Vec<usize>,
    arity: String,
    fill: Vec<PyBackedBytes>,
    absence: String,
    default: Vec<PyBackedBytes>,
    steps: Option<String>,
    inferred: bool,
    codec: Option<Py<Codec>>,
    assemble: Option<Py<PyAny>>,
}

impl FieldArgument {
    fn to_field(&self) -> PyResult<Field> {
        let name = if self.dtype == "datetime64[us]" { "int64" } else { &self.dtype };
        let dtype = DType::from_name(name).ok_or_else(|| unknown("dtype", name))?;
        let constant = |parts: &[PyBackedBytes]| match dtype.kind() {
            Kind::Bytes => Constant::Strings(parts.iter().map(|part| part.to_vec()).collect()),
            _ => Constant::Numbers(parts.iter().flat_map(|part| part.iter().copied()).collect()),
        };
        let absence = |name: &str| match name {
            "fail" => Ok(Absence::Fail),
            "empty" => Ok(Absence::Empty),
            "null" => Ok(Absence::Null),
            "default" => Ok(Absence::Default(constant(&self.default))),
            _ => Err(unknown("absence", name)),
        };
        let (total, item) = (self.shape.iter().product(), self.shape.iter().skip(1).product());
        let arity = match self.arity.as_str() {
            "exactly" => Arity::Exactly(total),
            "items" if total > 0 => Arity::Items(total),
            "padded" if item > 0 => Arity::Padded { item, total, fill: constant(&self.fill) },
            name => return Err(unknown("arity", name)),
        };
        let steps = self.steps.as_deref().map(absence).transpose()?;
        Ok(Field {
            key: self.key.clone(),
            dtype,
            arity,
            absence: absence(&self.absence)?,
            steps,
            inferred: self.inferred,
        })
    }
}

/// A stage for the features of an Example, for each message, and for each other column.
fn stages_of(fields: &[FieldArgument], messages: &[MessageArgument], closed: bool) -> PyResult<Joined> {
    let (mut stages, mut features, mut feature_places) = (Joined(Vec::new()), Vec::new(), Vec::new());
    for (place, argument) in fields.iter().enumerate() {
        let field = argument.to_field()?;
        match argument.source.as_str() {
            "feature" => {
                features.push(field);
                feature_places.push(place);
            }
            "payload" => stages.0.push((Box::new(Payloads), vec![place])),
            "partition" => {
                let is_nullable = matches!(field.absence, Absence::Null);
                stages.0.push((
                    Box::new(Partition { key: field.key, dtype: field.dtype, is_nullable }),
                    vec![place],
                ));
            }
            "message" => {}
            name => return Err(unknown("source", name)),
        }
    }
    for message in messages {
        stages.0.push((Box::new(message.decoder()?), message.places.clone()));
    }
    if !fields.is_empty() && fields.iter().all(|field| field.source == "partition") {
        // This verifies the records, which a partition does not.
        stages.0.insert(0, (Box::new(Payloads), Vec::new()));
    } else if !features.is_empty() || fields.is_empty() {
        stages.0.insert(0, (Box::new(example::Decoder::new(features, closed, Simd::best())), feature_places));
    }
    Ok(stages)
}

/// Turns records into dicts of columns.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct Decoder {
    pub stage: Arc<WithMedia<Joined>>,
    columns: Vec<(Py<PyString>, ColumnConverter)>,
    /// A dict with every key. A copy of it never has to grow.
    blank: Py<PyDict>,
    /// Called with each dict, to change it in place.
    finish: Option<Py<PyAny>>,
}

impl Decoder {
    pub fn to_dict<'py>(&self, py: Python<'py>, batch: Batch) -> PyResult<Bound<'py, PyDict>> {
        self.to_dict_reusing(py, batch, &mut [])
    }

    /// `earlier` has a slot for each column, or none.
    pub fn to_dict_reusing<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
        earlier: &mut [Option<ReusableArray>],
    ) -> PyResult<Bound<'py, PyDict>> {
        for column in batch.columns.iter().take(earlier.len()) {
            if let Values::Numbers(numbers) = &column.values {
                ReusableArray::prefetch(numbers);
            }
        }
        let mut slots = earlier.iter_mut();
        let columns = self.blank.bind(py).copy()?;
        for ((key, converter), column) in self.columns.iter().zip(batch.columns) {
            columns.set_item(key, converter.convert(py, column, slots.next().unwrap_or(&mut None))?)?;
        }
        if let Some(finish) = &self.finish {
            calling_python(py, || finish.call1(py, (&columns,)))?;
        }
        Ok(columns)
    }
}

#[pymethods]
impl Decoder {
    #[new]
    fn new(
        py: Python<'_>,
        fields: Vec<FieldArgument>,
        messages: Vec<MessageArgument>,
        closed: bool,
        finish: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let codecs = fields.iter().enumerate().filter_map(|(place, field)| {
            Some((place, field.key.clone(), field.codec.as_ref()?.get().codec.clone()))
        });
        let stage = Arc::new(WithMedia::new(stages_of(&fields, &messages, closed)?, codecs));
        let columns =
            fields.into_iter().map(|FieldArgument { name, dtype, shape, codec, assemble, .. }| {
                let converter = match codec {
                    Some(codec) => codec.get().converter(py, assemble),
                    None => {
                        ColumnConverter { dtype: PyArrayDescr::new(py, dtype)?.unbind(), shape, assemble }
                    }
                };
                Ok((PyString::new(py, &name).unbind(), converter))
            });
        let columns: Vec<_> = columns.collect::<PyResult<_>>()?;
        let blank = columns.iter().map(|(key, _)| (key, py.None())).into_py_dict(py)?.unbind();
        Ok(Self { stage, columns, blank, finish })
    }

    /// `seed` decides random crops and flips.
    #[pyo3(signature = (records, seed=0))]
    fn parse<'py>(&self, py: Python<'py>, records: &Strings, seed: u64) -> PyResult<Bound<'py, PyDict>> {
        let batch = run_interruptibly(py, |scheduler| {
            let records = Records { seed, ..Records::from(&records.0) };
            records.process(&*self.stage, scheduler).map_err(|fault| fault.error)
        })?;
        self.to_dict(py, batch)
    }
}
