//! The order of any view or mix: in sequence, permuted or by blocks, and perhaps bucketed by length.
//!
//! A position belongs to a lane, of which there is one unless blocks are shuffled. The lane's rows are numbered
//! draws: `sampler` turns a draw into a row, through `schedule` for a mix and `by_blocks` for blocks. `buckets` may
//! reorder a lane's draws. All of it follows from the position, so resuming reads nothing.
//!
//! Saved loader state depends on these orders, so they must never change.

mod buckets;
mod by_blocks;
mod sampler;
mod schedule;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use buckets::Buckets;
pub use sampler::MixOrigin;
use sampler::{Drawn, Sampler};

use super::lanes::Layout;
use super::{Order, Position, RecordSource, Run, Shuffle};
use crate::column::Batch;
use crate::memory::Shared;
use crate::pipeline::{Scheduler, lock};
use crate::read::view::Tree;
use crate::read::{Fetched, Sharding};
use crate::records::Records;
use crate::source::SourceFile;
use crate::{Result, Skipped};

/// How a [`Tree`] is read.
#[derive(Default)]
pub struct ViewOptions {
    /// A mix continues its sources from epoch to epoch.
    pub epoch: u64,
    /// Without it, each view gives its rows in sequence.
    pub shuffle: Option<Shuffle>,
    /// With a shuffle, this many lanes shuffle by blocks.
    pub lanes: Option<u64>,
    /// This rank's batch size.
    pub batch_size: Option<u64>,
    /// The ranks.
    pub sharding: Sharding,
    /// For each view, the length of each row, by which rows are bucketed.
    pub bucket_lengths: Option<Vec<Shared<u32>>>,
    /// Where a mix's weights last changed.
    pub origin: Option<MixOrigin>,
    /// The positions to read, instead of all.
    pub positions: Option<Shared<u64>>,
}

impl ViewOptions {
    fn layout(&self, rows: u64) -> Layout {
        let global_batch_size =
            self.batch_size.map_or(rows, |size| self.sharding.global_batch_size(size)).max(1);
        Layout { rows, global_batch_size, lanes: self.lanes.unwrap_or(1).clamp(1, global_batch_size) }
    }
}

/// For each lane, how many rows each source of `weights` has given before `position` of `options.epoch`.
pub fn mix_draws(weights: &[u64], length: u64, options: &ViewOptions, position: u64) -> Vec<Vec<u64>> {
    sampler::draws_before(weights, options.layout(length), options.origin.as_ref(), options.epoch, position)
}

/// Finds the rows at positions. It keeps what the latest positions needed, so it is fastest going forwards.
struct Resolver {
    layout: Layout,
    sampler: Sampler,
    buckets: Option<Buckets>,
    positions: Option<Shared<u64>>,
}

impl Resolver {
    fn resolve(&mut self, positions: Range<u64>) -> Vec<Drawn> {
        let mut drawn = Vec::with_capacity((positions.end - positions.start) as usize);
        let mut next = positions.start;
        while next < positions.end {
            let position = self.positions.as_ref().map_or(next, |list| (**list).as_ref()[next as usize]);
            let (lane, rows) = self.layout.locate(position);
            let len =
                if self.positions.is_some() { 1 } else { (rows.end - rows.start).min(positions.end - next) };
            let (lane, rows) = (lane as u64, rows.start..rows.start + len);
            match &mut self.buckets {
                Some(buckets) => {
                    let batch = position / self.layout.global_batch_size;
                    drawn.extend_from_slice(buckets.rows(lane, batch, rows, &mut self.sampler));
                }
                None => drawn.extend(rows.map(|row| self.sampler.draw(lane, row))),
            }
            next += len;
        }
        drawn
    }
}

/// The rows of a [`Tree`]. They are gathered as [`crate::records::ViewRow`]s, which that tree's stage reads.
pub struct ViewOrder {
    source: Arc<Unresolved>,
    /// `None` once the only run has been yielded.
    start: Option<u64>,
}

struct Unresolved {
    tree: Tree,
    len: u64,
    resolver: Mutex<Resolver>,
}

impl ViewOrder {
    /// Each of `options.positions` must be below the tree's number of rows.
    pub fn new(tree: Tree, mut options: ViewOptions) -> Result<Self> {
        let layout = options.layout(tree.rows());
        let buckets =
            options.bucket_lengths.take().map(|lengths| Buckets::new(lengths, layout, options.shuffle));
        let (sampler, positions) = (Sampler::new(&tree, layout, &mut options)?, options.positions);
        let len = positions.as_ref().map_or(layout.rows, |list| (**list).as_ref().len() as u64);
        let resolver = Mutex::new(Resolver { layout, sampler, buckets, positions });
        Ok(Self { source: Arc::new(Unresolved { tree, len, resolver }), start: Some(0) })
    }

    /// All the rows as one batch, and the corrupt records that became padding in them.
    pub fn make_all(&self, seed: u64, scheduler: &Scheduler) -> Result<(Batch, Vec<Skipped>)> {
        let mut records = Records { seed, ..Records::default() };
        self.source.gather(0..self.source.len, &mut records, scheduler)?;
        let batch = records.process(&self.source.tree, scheduler).map_err(|fault| fault.error)?;
        Ok((
            batch,
            records.report.map(|report| std::mem::take(&mut lock(&report).skipped)).unwrap_or_default(),
        ))
    }
}

impl Order for ViewOrder {
    fn restore(&mut self, position: Position) {
        self.start = Some(position.rows);
    }

    fn next_run(&mut self, _: &Scheduler) -> Result<Option<Run>> {
        let (source, len) = (self.source.clone(), self.source.len);
        Ok(self.start.take().map(|start| Run { source, rows: start.min(len)..len }))
    }

    fn reopened(&self) -> Box<dyn Order> {
        Box::new(Self { source: Arc::clone(&self.source), start: Some(0) })
    }

    fn files(&self) -> Vec<SourceFile> {
        self.source.tree.views().iter().flat_map(|view| view.records().index.files()).collect()
    }

    fn downloads_blocks(&self) -> bool {
        self.source.tree.views().iter().any(|view| view.records().index.downloads_blocks())
    }
}

impl RecordSource for Unresolved {
    fn resolved(&self, rows: Range<u64>) -> Option<Run> {
        let (first, len) = (rows.start, rows.end - rows.start);
        let drawn = lock(&self.resolver).resolve(rows);
        Some(Run { source: Arc::new(Resolved { tree: self.tree.clone(), first, drawn }), rows: 0..len })
    }

    fn gather(&self, rows: Range<u64>, records: &mut Records, scheduler: &Scheduler) -> Result<()> {
        self.resolved(rows).map_or(Ok(()), |run| run.gather(records, scheduler))
    }

    fn bytes(&self, rows: Range<u64>) -> usize {
        self.tree.stored_per_row().saturating_mul((rows.end - rows.start) as usize)
    }

    fn position(&self, row: u64) -> Position {
        Position::after(row)
    }

    fn shares_buffers(&self) -> bool {
        false
    }
}

struct Resolved {
    tree: Tree,
    first: u64,
    drawn: Vec<Drawn>,
}

impl Resolved {
    fn at(&self, rows: Range<u64>) -> &[Drawn] {
        &self.drawn[rows.start as usize..rows.end as usize]
    }
}

impl RecordSource for Resolved {
    fn gather(&self, rows: Range<u64>, records: &mut Records, _: &Scheduler) -> Result<()> {
        let drawn = self.at(rows);
        records.report.get_or_insert_default();
        records.view_rows.extend(drawn.iter().map(|each| each.row));
        records.add_row_ids(drawn.iter().map(|each| each.id));
        records.held.extend(drawn.iter().filter_map(|each| Some(each.group.clone()? as _)));
        Ok(())
    }

    fn fetch_ahead(&self, rows: Range<u64>, fetched: &mut Fetched) {
        self.tree.fetch_ahead(&self.at(rows).iter().map(|each| each.row).collect::<Vec<_>>(), fetched);
    }

    fn bytes(&self, rows: Range<u64>) -> usize {
        self.tree.stored_per_row().saturating_mul((rows.end - rows.start) as usize)
    }

    fn position(&self, row: u64) -> Position {
        Position::after(self.first + row)
    }

    fn shares_buffers(&self) -> bool {
        false
    }
}
