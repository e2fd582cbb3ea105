//! A view, or a mix of views: the stage that turns [`ViewRow`]s into a batch.

use std::sync::{Arc, Mutex};

use super::{Context, Cost, View};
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
    fn make(&self, rows: &[ViewRow], mut first_view: u32, context: Context) -> Result<Batch, Fault> {
        let mix = match self {
            Self::View(view) => return view.make(rows, context),
            Self::Mix(mix) => mix,
        };
        let (mut joined, mut places, mut numbers) =
            (None::<Batch>, vec![0; rows.len()], vec![0_i64; rows.len()]);
        for (number, source) in (0..).zip(&mix.sources) {
            let views = first_view..first_view + source.view_count();
            first_view = views.end;
            let own: Vec<usize> = (0..rows.len()).filter(|row| views.contains(&rows[*row].view)).collect();
            // A batch of no rows still needs its columns.
            if own.is_empty() && (joined.is_some() || !rows.is_empty()) {
                continue;
            }
            let batch =
                source.make(&own.iter().map(|row| rows[*row]).collect::<Vec<_>>(), views.start, context);
            let batch = batch.map_err(|fault| fault.among(|row| own.get(row).copied()))?;
            for (place, row) in (joined.as_ref().map_or(0, |joined| joined.rows)..).zip(own) {
                (places[row], numbers[row]) = (place, number);
            }
            match &mut joined {
                Some(joined) => joined.append(batch)?,
                None => joined = Some(batch),
            }
        }
        let mut batch = joined.expect("a mix has a source").take(&places)?;
        if let Some(column) = mix.source_column {
            let mut values = Buffer::with_capacity(size_of_val(&numbers[..]))?;
            values.extend(bytemuck::cast_slice(&numbers))?;
            batch.columns.insert(column, Column::of_numbers(values, rows.len()));
        }
        Ok(batch)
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
