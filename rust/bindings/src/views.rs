//! Builds the core's views. `rapidrec._read.views` decides what goes into them, and has checked it.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use rapidrec_core::column::Batch;
use rapidrec_core::example::FeatureName;
use rapidrec_core::media::WithMedia;
use rapidrec_core::read::Payloads;
use rapidrec_core::read::view::{
    self, EpisodeKeys, Episodes, Lengths, Mix, PackView, PackedColumn, RecordView, SelectView, StepOutput,
    StepRows, StepsView, Tree,
};
use rapidrec_core::records;

use crate::arrays::borrow_array;
use crate::decoder::Decoder;
use crate::errors::{OrRaise, unknown};
use crate::index::RecordIndex;
use crate::media::Codec;
use crate::selection::{Selection, rows_of};

type BatchStage = Arc<dyn records::Stage<Output = Batch>>;

/// `rapidrec._read.views.lists.ListColumn`.
#[derive(FromPyObject)]
struct ListColumn {
    column: usize,
    key: String,
    fixed_len: Option<usize>,
}

fn lists_of(lists: Vec<ListColumn>) -> Vec<view::ListColumn> {
    lists
        .into_iter()
        .map(|ListColumn { column, key, fixed_len }| view::ListColumn { column, key, fixed_len })
        .collect()
}

/// The keys of the whole features and of the located ones, each with whether it is a feature list.
type Names = [Vec<(String, bool)>; 2];

fn episode_keys(names: Names) -> EpisodeKeys {
    let [whole, located] =
        names.map(|names| names.into_iter().map(|(key, is_list)| FeatureName { key, is_list }).collect());
    EpisodeKeys { whole, located }
}

/// What a reader does with each batch, if that is not only to decode it.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct Stage(pub BatchStage);

#[pymethods]
impl Stage {
    #[staticmethod]
    fn of_decoder(decoder: &Decoder) -> Self {
        Self(decoder.stage.clone())
    }

    #[staticmethod]
    fn of_view(view: &View) -> Self {
        Self(Arc::new(view.0.clone()))
    }

    /// This stage, followed by `rapidrec_core::read::view::Lengths`.
    fn lengths(&self, lists: Vec<ListColumn>, advice: String, episodes: Option<Names>) -> Self {
        let (inner, episodes) = (Arc::clone(&self.0), episodes.map(episode_keys));
        Self(Arc::new(Lengths { inner, lists: lists_of(lists), advice, episodes }))
    }
}

/// The layout of a packed view.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct Packing(Arc<view::Packing>);

#[pymethods]
impl Packing {
    #[new]
    fn new(
        py: Python<'_>,
        lengths: &Bound<'_, PyAny>,
        row_len: u32,
        has_eos: bool,
        split: bool,
    ) -> PyResult<Self> {
        let lengths = borrow_array(lengths)?;
        py.detach(|| view::Packing::new(lengths, row_len, has_eos, split))
            .map(|packing| Self(packing.into()))
            .or_raise()
    }

    #[getter]
    fn rows(&self) -> u64 {
        self.0.rows()
    }
}

/// `rapidrec._read.views.steps.Output`.
#[derive(FromPyObject)]
struct Output {
    kind: String,
    column: usize,
    offsets: Vec<i64>,
    key: String,
    codec: Option<Py<Codec>>,
}

/// `rapidrec._read.views.steps.Excerpts`.
#[derive(FromPyObject)]
struct Excerpts<'py> {
    names: Names,
    decoder: PyRef<'py, Decoder>,
    digests: Bound<'py, PyAny>,
    strings: Bound<'py, PyAny>,
}

/// A view or a mix, as one pass reads it.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct View(pub Tree);

impl View {
    fn of(view: impl view::View + 'static) -> Self {
        Self(Tree::View(Arc::new(view)))
    }

    fn source(&self) -> PyResult<Arc<dyn view::View>> {
        let Tree::View(view) = &self.0 else { return Err(PyValueError::new_err("only a mix takes a mix")) };
        Ok(Arc::clone(view))
    }
}

#[pymethods]
impl View {
    /// Without a `decoder`, it gives payloads.
    #[staticmethod]
    fn records(
        index: &RecordIndex,
        rows: Option<Selection<'_>>,
        decoder: Option<&Decoder>,
        skip: bool,
    ) -> PyResult<Self> {
        let stage: BatchStage = decoder.map_or(Arc::new(Payloads), |decoder| decoder.stage.clone());
        Ok(Self::of(RecordView { index: index.open(), rows: rows_of(rows)?, stage, skip }))
    }

    fn select(&self, rows: Selection<'_>) -> PyResult<Self> {
        Ok(Self::of(SelectView { source: self.source()?, rows: rows_of(Some(rows))? }))
    }

    /// Each of `columns` has its fixed length, its fill and its eos.
    fn pack(
        &self,
        packing: &Packing,
        columns: Vec<(Option<usize>, PyBackedBytes, PyBackedBytes)>,
        outputs: Vec<usize>,
    ) -> PyResult<Self> {
        let column = |(fixed_len, fill, eos): (_, PyBackedBytes, PyBackedBytes)| PackedColumn {
            fixed_len,
            fill: fill.to_vec(),
            eos: eos.to_vec(),
        };
        let columns = columns.into_iter().map(column).collect();
        Ok(Self::of(PackView { source: self.source()?, packing: Arc::clone(&packing.0), columns, outputs }))
    }

    /// `rows` has the fields of `StepRows`.
    fn steps(
        &self,
        rows: (Bound<'_, PyAny>, Bound<'_, PyAny>, usize),
        lists: Vec<ListColumn>,
        outputs: Vec<Output>,
        excerpts: Option<Excerpts<'_>>,
    ) -> PyResult<Self> {
        let rows = StepRows {
            step_starts: borrow_array(&rows.0)?,
            row_starts: borrow_array(&rows.1)?,
            first_step: rows.2,
        };
        let codecs = outputs.iter().enumerate();
        let media = WithMedia::new(
            (),
            codecs.filter_map(|(place, each)| {
                Some((place, each.key.clone(), each.codec.as_ref()?.get().codec.clone()))
            }),
        );
        let output = |Output { kind, column, offsets, .. }| match kind.as_str() {
            "repeated" => Ok(StepOutput::Repeated { column }),
            "step" => Ok(StepOutput::Step { column }),
            "dense window" | "window" => {
                Ok(StepOutput::Window { column, offsets, is_dense: kind != "window" })
            }
            "valid" => Ok(StepOutput::Valid { offsets }),
            name => Err(unknown("output", name)),
        };
        let episodes = |Excerpts { names, decoder, digests, strings }| {
            let (keys, whole) = (episode_keys(names), decoder.stage.clone());
            PyResult::Ok(Episodes {
                keys,
                whole,
                digests: borrow_array(&digests)?,
                strings: borrow_array(&strings)?,
            })
        };
        Ok(Self::of(StepsView {
            source: self.source()?,
            episodes: excerpts.map(episodes).transpose()?,
            rows,
            lists: lists_of(lists),
            outputs: outputs.into_iter().map(output).collect::<PyResult<_>>()?,
            media,
        }))
    }

    #[staticmethod]
    fn mix(
        sources: Vec<PyRef<'_, Self>>,
        weights: Vec<u64>,
        length: u64,
        source_column: Option<usize>,
    ) -> Self {
        let sources = sources.iter().map(|source| source.0.clone()).collect();
        Self(Tree::Mix(Arc::new(Mix { sources, weights, length, source_column })))
    }
}
