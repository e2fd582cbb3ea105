//! A view, or a mix of views: the stage that turns [`ViewRow`]s into a batch.

use std::sync::{Arc, Mutex};

use super::{Context, Cost, DenseView, View, dense_batch};
use crate::Error;
use crate::column::{Batch, Column, Values};
use crate::memory::Buffer;
use crate::pipeline::Scheduler;
use crate::read::Fetched;
use crate::records::{Fault, Records, Stage, ViewRow};

/// What a plan reads. Its views are numbered from left to right, which is a row's [`ViewRow::view`].
#[derive(Clone)]
pub enum Tree {
    /// One view.
    View(Arc<dyn View>),
    /// Several, taken in turn.
    Mix(Arc<Mix>),
}

/// Sources whose batches have the same columns.
pub struct Mix {
    /// The sources.
    pub sources: Vec<Tree>,
    /// Their shares of the rows. Not all are 0, and the sum is below 2^56.
    pub weights: Vec<u64>,
    /// The rows of an epoch.
    pub length: u64,
    /// Where to insert a column of each row's source.
    pub source_column: Option<usize>,
}

/// The rows of a batch that one source gives.
struct Share {
    source: usize,
    first_view: u32,
    rows: Vec<ViewRow>,
    /// Their places in the batch.
    places: Vec<usize>,
}

impl Share {
    fn in_batch(&self, fault: Fault) -> Fault {
        fault.among(|row| self.places.get(row).copied())
    }
}

impl Mix {
    /// There is at least one, because a batch of no rows still needs its columns.
    fn shares(&self, rows: &[ViewRow], mut first_view: u32) -> Vec<Share> {
        let mut shares = Vec::new();
        for (source, tree) in self.sources.iter().enumerate() {
            let views = first_view..first_view + tree.view_count();
            let own = rows.iter().copied().enumerate().filter(|(_, row)| views.contains(&row.view));
            let (places, own): (Vec<_>, _) = own.unzip();
            if !places.is_empty() || (rows.is_empty() && source == 0) {
                shares.push(Share { source, first_view, rows: own, places });
            }
            first_view = views.end;
        }
        shares
    }

    fn make(&self, rows: &[ViewRow], first_view: u32, context: Context) -> Result<Batch, Fault> {
        let shares = self.shares(rows, first_view);
        let dense: Option<Vec<_>> =
            shares.iter().map(|share| self.sources[share.source].as_dense()).collect();
        let mut batch = match dense {
            Some(views) => dense_batch(views[0], rows.len(), |columns| {
                views.iter().zip(&shares).try_for_each(|(view, share)| {
                    view.write(&share.rows, &share.places, columns, context)
                        .map_err(|fault| share.in_batch(fault))
                })
            })?,
            None => self.join(&shares, rows.len(), context)?,
        };
        if let Some(column) = self.source_column {
            let mut values = Buffer::with_capacity(rows.len() * size_of::<i64>())?;
            let numbers: &mut [i64] =
                bytemuck::cast_slice_mut(values.append_spare(rows.len() * size_of::<i64>())?);
            for share in &shares {
                share.places.iter().for_each(|place| numbers[*place] = share.source as i64);
            }
            batch.columns.insert(column, Column::of_numbers(values, rows.len()));
        }
        Ok(batch)
    }

    /// Makes a batch of each share, and copies their rows into place.
    fn join(&self, shares: &[Share], rows: usize, context: Context) -> Result<Batch, Fault> {
        let make = |share: &Share| {
            let batch = self.sources[share.source].make(&share.rows, share.first_view, context);
            batch.map_err(|fault| share.in_batch(fault))
        };
        let (mut joined, mut order) = (make(&shares[0])?, vec![0; rows]);
        for share in &shares[1..] {
            joined.append(make(share)?)?;
        }
        for (row, place) in shares.iter().flat_map(|share| &share.places).enumerate() {
            order[*place] = row;
        }
        Ok(joined.take(&order)?)
    }
}

impl Tree {
    /// The rows of an epoch.
    pub fn rows(&self) -> u64 {
        match self {
            Self::View(view) => view.rows(),
            Self::Mix(mix) => mix.length,
        }
    }

    pub(in crate::read) fn views(&self) -> Vec<&Arc<dyn View>> {
        match self {
            Self::View(view) => vec![view],
            Self::Mix(mix) => mix.sources.iter().flat_map(Self::views).collect(),
        }
    }

    fn view_count(&self) -> u32 {
        if let Self::Mix(mix) = self { mix.sources.iter().map(Self::view_count).sum() } else { 1 }
    }

    /// `first_view` is the number of this tree's first view.
    fn make(&self, rows: &[ViewRow], first_view: u32, context: Context) -> Result<Batch, Fault> {
        match self {
            Self::View(view) => view.make(rows, context),
            Self::Mix(mix) => mix.make(rows, first_view, context),
        }
    }

    fn as_dense(&self) -> Option<&dyn DenseView> {
        if let Self::View(view) = self { view.as_dense() } else { None }
    }

    /// Starts the downloads that `rows` need.
    pub(in crate::read) fn fetch_ahead(&self, rows: &[ViewRow], fetched: &mut Fetched) {
        for (number, view) in (0..).zip(self.views()) {
            let ids = rows.iter().filter(|row| row.view == number).map(|row| row.id).collect();
            view.records().index.fetch_ahead(&view.record_ids(ids), fetched);
        }
    }

    /// About how many stored bytes a row takes.
    pub(in crate::read) fn stored_per_row(&self) -> usize {
        self.cost().stored
    }

    fn cost(&self) -> Cost {
        let mix = match self {
            Self::View(view) => return view.cost(),
            Self::Mix(mix) => mix,
        };
        let total = mix.weights.iter().sum::<u64>() as f64;
        mix.sources.iter().zip(&mix.weights).fold(Cost::default(), |sum, (source, weight)| {
            let (cost, share) =
                (source.cost(), |bytes: usize| (bytes as f64 * *weight as f64 / total) as usize);
            Cost {
                stored: sum.stored.saturating_add(share(cost.stored)),
                decoded: sum.decoded.saturating_add(share(cost.decoded)),
                reserved: sum.reserved.max(cost.reserved),
            }
        })
    }
}

impl Stage for Tree {
    type Output = Batch;

    fn process(&self, records: &Records, scheduler: &Scheduler) -> Result<Batch, Fault> {
        let unread = Mutex::default();
        let report = records.report.as_deref().unwrap_or(&unread);
        let context = Context { seed: records.seed, work_item: records.work_item, report, scheduler };
        let batch = self.make(&records.view_rows, 0, context)?;
        // Strings of a mapped file may have been read after their record was checked.
        let check = |column: &Column| {
            if let Values::Strings(strings) = &column.values { strings.check_intact() } else { Ok(()) }
        };
        batch.columns.iter().try_for_each(check).map_err(|error: Error| error.into()).map(|()| batch)
    }

    fn bytes_per_row(&self) -> usize {
        self.cost().decoded
    }

    fn reserved_per_row(&self) -> Option<usize> {
        self.cost().reserved
    }

    fn output_bytes(&self, batch: &Batch) -> usize {
        batch.bytes()
    }
}
