//! Views: datasets whose rows are not whole records.
//!
//! A view makes any of its rows on demand, from rows of the view beneath it. At the bottom is a [`RecordView`]. So
//! no state sits between an order and a batch: an order names rows as [`ViewRow`]s, and the stage, a [`Tree`],
//! reads and assembles them on a worker thread.

mod episodes;
mod lengths;
mod pack;
mod packing;
mod records;
mod select;
mod steps;
mod tree;

use std::sync::Mutex;

pub use episodes::{EpisodeKeys, Episodes};
pub use lengths::{Lengths, ListColumn};
pub use pack::{PackView, PackedColumn};
pub use packing::Packing;
pub use records::RecordView;
pub use select::SelectView;
pub use steps::{StepOutput, StepRows, StepsView};
pub use tree::{Mix, Tree};

use crate::Error;
use crate::column::{Batch, Column};
use crate::memory::Buffer;
use crate::pipeline::Scheduler;
use crate::records::{Fault, Report, ViewRow};

/// What all the views of one batch share.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    seed: u64,
    work_item: Option<usize>,
    report: &'a Mutex<Report>,
    scheduler: &'a Scheduler,
}

/// About how much memory one row takes. [`crate::records::Stage`] documents the last two.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    stored: usize,
    decoded: usize,
    reserved: Option<usize>,
}

/// How a view's rows lie in its records.
#[derive(Clone, Copy)]
pub struct Locality {
    /// Whether [`View::first_record`] never falls.
    pub(super) is_in_order: bool,
    /// Whether a row may need the records after its first.
    pub(super) spans_records: bool,
    /// The share of the records' content that the rows use.
    pub(super) share: f64,
}

/// Rows that are numbered from 0.
pub trait View: Send + Sync {
    /// The number of rows.
    fn rows(&self) -> u64;

    /// A batch of `rows`. A failure names its place among them, and is skippable if the row should be left out.
    fn make(&self, rows: &[ViewRow], context: Context) -> Result<Batch, Fault>;

    /// This view, if it can write its rows into columns that others share.
    fn as_dense(&self) -> Option<&dyn DenseView> {
        None
    }

    /// The view at the bottom.
    fn records(&self) -> &RecordView;

    /// The ids of the records that `row_ids` are made from.
    fn record_ids(&self, row_ids: Vec<u64>) -> Vec<u64>;

    /// The id of the record whose block the row belongs to.
    fn first_record(&self, row_id: u64) -> u64;

    /// How the rows lie in the records.
    fn locality(&self) -> Locality;

    /// What a row costs.
    fn cost(&self) -> Cost;
}

/// A view whose columns are all numbers of fixed shapes. A mix of these copies no row.
pub trait DenseView {
    /// The bytes of a row in each column.
    fn widths(&self) -> Vec<usize>;

    /// Writes each of `rows` at its entry of `places` in all the `columns`. It fails as [`View::make`] does.
    fn write(
        &self,
        rows: &[ViewRow],
        places: &[usize],
        columns: &mut [Buffer],
        context: Context,
    ) -> Result<(), Fault>;
}

/// A batch of `rows` rows of `view`'s columns. `write` must fill in all of them.
fn dense_batch(
    view: &dyn DenseView,
    rows: usize,
    write: impl FnOnce(&mut [Buffer]) -> Result<(), Fault>,
) -> Result<Batch, Fault> {
    let mut columns = Vec::new();
    for len in view.widths().into_iter().map(|width| width.saturating_mul(rows)) {
        let mut column = Buffer::with_capacity(len)?;
        column.append_spare(len)?;
        columns.push(column);
    }
    write(&mut columns)?;
    Ok(Batch { rows, columns: columns.into_iter().map(|values| Column::of_numbers(values, rows)).collect() })
}

/// A batch of those of `rows` that need not be skipped, and their places in `rows`.
fn make_valid(view: &dyn View, rows: &[ViewRow], context: Context) -> Result<(Batch, Vec<usize>), Fault> {
    let mut kept: Vec<usize> = (0..rows.len()).collect();
    match view.make(rows, context) {
        Err(fault) if fault.error.skippable => {}
        outcome => return outcome.map(|batch| (batch, kept)),
    }
    kept.retain(|row| !view.make(&rows[*row..=*row], context).is_err_and(|fault| fault.error.skippable));
    let valid: Vec<ViewRow> = kept.iter().map(|row| rows[*row]).collect();
    match view.make(&valid, context) {
        Ok(batch) => Ok((batch, kept)),
        Err(fault) => Err(fault.among(|row| kept.get(row).copied())),
    }
}

/// The error for a source row that is not as the view's first pass found it.
fn changed() -> Error {
    Error::other(
        "the data is not what this view was made from. Make the view again, and save its index again if it has one.",
    )
}
