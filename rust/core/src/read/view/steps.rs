//! One row for each step of each episode, with windows of the steps around it.

use std::ops::Range;
use std::sync::Arc;

use super::episodes::{Episode, Episodes};
use super::{Context, Cost, ListColumn, Locality, RecordView, View, changed};
use crate::Result;
use crate::column::{Batch, Column, Layer, Values};
use crate::media::WithMedia;
use crate::memory::{Buffer, Shared};
use crate::pipeline::Scheduler;
use crate::random::hash;
use crate::records::{Fault, Records, ViewRow};

/// A batch reads about this many bytes of episodes at once, because a file that is not mapped gives whole ones.
const BYTES_AT_ONCE: usize = 32 << 20;

/// One column of a [`StepsView`]. `column` is a place in a batch of episodes.
#[allow(missing_docs)]
pub enum StepOutput {
    /// The episode's own value.
    Repeated { column: usize },
    /// The row's step.
    Step { column: usize },
    /// The steps at `offsets` from the row's. If `is_dense`, they make one entry, and otherwise a list.
    Window { column: usize, offsets: Vec<i64>, is_dense: bool },
    /// Whether each of the steps at `offsets` is in the episode.
    Valid { offsets: Vec<i64> },
}

/// Which step each row is.
pub struct StepRows {
    /// How many steps come before each episode, then the total.
    pub step_starts: Shared<u64>,
    /// The same for rows.
    pub row_starts: Shared<u64>,
    /// The step of each episode's first row.
    pub first_step: usize,
}

impl StepRows {
    fn episode_of(&self, row_id: u64) -> u64 {
        (*self.row_starts).as_ref().partition_point(|start| *start <= row_id) as u64 - 1
    }

    fn step_of(&self, row_id: u64, episode: u64) -> usize {
        self.first_step + (row_id - (*self.row_starts).as_ref()[episode as usize]) as usize
    }

    fn episode(&self, id: u64) -> Episode {
        let starts = &(*self.step_starts).as_ref()[id as usize..];
        Episode { id, first_step: starts[0], steps: (starts[1] - starts[0]) as usize }
    }
}

/// The steps of another view's rows.
pub struct StepsView {
    /// The episodes.
    pub source: Arc<dyn View>,
    /// If `source` is its own [`View::records`], how to read only parts of those.
    pub episodes: Option<Episodes>,
    /// The rows.
    pub rows: StepRows,
    /// The step columns of `source`.
    pub lists: Vec<ListColumn>,
    /// The columns to give.
    pub outputs: Vec<StepOutput>,
    /// Decodes some of those after their steps are picked. It needs `episodes`.
    pub media: WithMedia<()>,
}

/// A row of a batch.
#[derive(Clone, Copy)]
struct Wanted {
    /// Its place in the batch.
    row: usize,
    episode: u64,
    step: usize,
    salt: u64,
}

/// Some episodes and rows of them. A failure names a place in `rows`.
struct Part<'a> {
    episodes: Vec<Episode>,
    /// Each with the place of its episode.
    rows: Vec<(usize, &'a Wanted)>,
}

impl Part<'_> {
    fn first_row_of(&self, episode: usize) -> Option<usize> {
        self.rows.iter().position(|(place, _)| *place == episode)
    }

    /// For each row and each of `offsets`: the row's place, its episode's, and the nearest step of that episode.
    fn steps<'a>(&'a self, offsets: &'a [i64]) -> impl Iterator<Item = (usize, usize, usize)> + 'a {
        self.rows.iter().enumerate().flat_map(move |(row, (place, wanted))| {
            let last = self.episodes[*place].steps as i64 - 1;
            offsets
                .iter()
                .map(move |offset| (row, *place, (wanted.step as i64 + offset).clamp(0, last) as usize))
        })
    }
}

impl StepsView {
    /// The rows of `part`, from a batch of its episodes. A window is a list, and no media is decoded.
    fn pick(&self, part: &Part, mut episodes: Batch) -> Result<Batch, Fault> {
        let mut lists: Vec<Vec<Range<usize>>> = vec![Vec::new(); episodes.columns.len()];
        for list in &self.lists {
            let steps = episodes.columns[list.column].unnest(list.fixed_len);
            if let Some(place) =
                steps.iter().zip(&part.episodes).position(|(found, each)| found.len() != each.steps)
            {
                return Err(Fault { row: place, error: changed() }.among(|place| part.first_row_of(place)));
            }
            lists[list.column] = steps;
        }
        let take = |column: usize, offsets: &[i64]| {
            episodes.columns[column]
                .take(part.steps(offsets).map(|(_, place, step)| lists[column][place].start + step))
        };
        let output = |output: &StepOutput| match output {
            StepOutput::Repeated { column } => {
                episodes.columns[*column].take(part.rows.iter().map(|(place, _)| *place))
            }
            StepOutput::Step { column } => take(*column, &[0]),
            StepOutput::Window { column, offsets, .. } => {
                let mut window = take(*column, offsets)?;
                window.layers.push(Layer::of_lengths(part.rows.iter().map(|_| offsets.len()))?);
                Ok(window)
            }
            StepOutput::Valid { offsets } => {
                let mut flags = Buffer::with_capacity(part.rows.len() * offsets.len())?;
                for ((row, _, step), offset) in part.steps(offsets).zip(offsets.iter().cycle()) {
                    flags.push(u8::from(step as i64 == part.rows[row].1.step as i64 + offset))?;
                }
                Ok(Column::of_numbers(flags, part.rows.len()))
            }
        };
        Ok(Batch { rows: part.rows.len(), columns: self.outputs.iter().map(output).collect::<Result<_>>()? })
    }

    /// As [`Self::pick`], from the episodes' records. `records` has one for each row.
    fn pick_from_records(
        &self,
        part: &Part,
        of_episodes: &Records,
        records: &Records,
        scheduler: &Scheduler,
    ) -> Result<Batch, Fault> {
        let (known, to_row) =
            (self.episodes.as_ref().expect("the source is records"), |place| part.first_row_of(place));
        let excerpts = of_episodes.guarded(|| known.read(&part.episodes, of_episodes, scheduler));
        let Some(episodes) = excerpts.map_err(|fault| fault.among(to_row))? else {
            let whole = of_episodes.process(&*self.source.records().stage, scheduler);
            return self.pick(part, whole.map_err(|fault| fault.among(to_row))?);
        };
        for output in &self.outputs {
            let (column, offsets) = match output {
                StepOutput::Step { column } => (*column, &[0][..]),
                StepOutput::Window { column, offsets, .. } => (*column, &offsets[..]),
                _ => continue,
            };
            for (row, place, step) in part.steps(offsets) {
                known.verify(&part.episodes[place], step, column, records, row)?;
            }
        }
        self.pick(part, episodes)
    }

    /// The undecoded rows of `part`. It appends their records to `located`, without the bytes.
    fn read(&self, part: &Part, located: &mut Records, context: Context) -> Result<Batch, Fault> {
        let rows: Vec<ViewRow> =
            part.episodes.iter().map(|each| ViewRow { id: each.id, ..ViewRow::default() }).collect();
        if self.episodes.is_none() {
            let episodes = self
                .source
                .make(&rows, context)
                .map_err(|fault| fault.among(|place| part.first_row_of(place)));
            return self.pick(part, episodes?);
        }
        let leaf = self.source.records();
        let of_episodes = leaf.gather(&rows, context)?;
        let records = of_episodes.picked(part.rows.iter().map(|(place, _)| *place));
        let batch = self.pick_from_records(part, &of_episodes, &records, context.scheduler);
        let batch = batch.map_err(|fault| leaf.settle(&records, fault, context))?;
        // The images of a row share a crop, and each row has its own.
        let salts = part.rows.iter().enumerate().map(|(row, (_, wanted))| {
            hash(hash(records.salts.get(row).copied().unwrap_or(0), wanted.step as u64), wanted.salt)
        });
        located.salts.extend(salts);
        located.append_locations(&records);
        Ok(batch)
    }

    fn part<'a>(&self, episodes: &[&'a [Wanted]]) -> Part<'a> {
        let rows = episodes
            .iter()
            .enumerate()
            .flat_map(|(place, rows)| rows.iter().map(move |wanted| (place, wanted)));
        Part {
            episodes: episodes.iter().map(|rows| self.rows.episode(rows[0].episode)).collect(),
            rows: rows.collect(),
        }
    }
}

impl View for StepsView {
    fn rows(&self) -> u64 {
        (*self.rows.row_starts).as_ref().last().copied().unwrap_or(0)
    }

    fn make(&self, rows: &[ViewRow], context: Context) -> Result<Batch, Fault> {
        let wanted = |(row, ViewRow { id, salt, .. }): (usize, &ViewRow)| {
            let episode = self.rows.episode_of(*id);
            Wanted { row, episode, step: self.rows.step_of(*id, episode), salt: *salt }
        };
        let mut sorted: Vec<Wanted> = rows.iter().enumerate().map(wanted).collect();
        sorted.sort_by_key(|wanted| wanted.episode);
        let by_episode: Vec<&[Wanted]> = sorted.chunk_by(|a, b| a.episode == b.episode).collect();
        let Cost { stored, decoded, reserved } = self.source.cost();
        let episode_bytes = stored.saturating_add(decoded).saturating_add(reserved.unwrap_or(0));
        let mut parts =
            by_episode.chunks((BYTES_AT_ONCE / episode_bytes.max(1)).max(1)).map(|each| self.part(each));

        let mut located = Records { seed: context.seed, work_item: context.work_item, ..Records::default() };
        let mut read = |part: Part| {
            let to_row = |row: usize| part.rows.get(row).map(|(_, wanted)| wanted.row);
            self.read(&part, &mut located, context).map_err(|fault| fault.among(to_row))
        };
        let mut batch = read(parts.next().unwrap_or_else(|| self.part(&[])))?;
        for column in &mut batch.columns {
            if let Values::Strings(strings) = &mut column.values {
                strings.compact()?;
            }
        }
        parts.try_for_each(|part| Ok::<_, Fault>(batch.append(read(part)?)?))?;

        let mut places = vec![0; rows.len()];
        sorted.iter().enumerate().for_each(|(place, wanted)| places[wanted.row] = place);
        let mut batch = batch.take(&places)?;
        if self.episodes.is_some() {
            let located = located.picked(places.iter().copied());
            let decoded = self.media.decode(&mut batch, &located, context.scheduler);
            decoded.map_err(|fault| self.source.records().settle(&located, fault, context))?;
        }
        for (column, output) in batch.columns.iter_mut().zip(&self.outputs) {
            if let StepOutput::Window { is_dense: true, .. } = output {
                column.layers.pop();
                column.entries = rows.len();
            }
        }
        Ok(batch)
    }

    fn records(&self) -> &RecordView {
        self.source.records()
    }

    fn record_ids(&self, row_ids: Vec<u64>) -> Vec<u64> {
        self.source.record_ids(row_ids.into_iter().map(|row| self.rows.episode_of(row)).collect())
    }

    fn first_record(&self, row_id: u64) -> u64 {
        self.source.first_record(self.rows.episode_of(row_id))
    }

    fn locality(&self) -> Locality {
        self.source.locality()
    }

    fn cost(&self) -> Cost {
        let (source, steps) = (self.source.cost(), (self.rows() / self.source.rows().max(1)).max(1) as usize);
        let widths = self.outputs.iter().map(|output| match output {
            StepOutput::Window { offsets, .. } => offsets.len(),
            _ => 1,
        });
        let per_row = |bytes: usize| (bytes / steps).saturating_mul(widths.clone().max().unwrap_or(1));
        let decoded = per_row(source.decoded).saturating_add(self.media.media_bytes_per_row());
        Cost {
            stored: source.stored / steps,
            decoded,
            reserved: self.media.reserved_media_per_row().or(source.reserved.map(per_row)),
        }
    }
}
