//! Finding where every record of some files starts, from their headers alone.

use super::scan::Scanner;
use crate::memory::Buffer;
use crate::pipeline::{Crew, Job, Limits, Pipeline, Plan};
use crate::source::{Block, ReadOptions, SourceFile};
use crate::{Loss, Result};

/// Consecutive frames of one file.
struct Frames {
    file: usize,
    first_record: u64,
    /// Where each starts, then where the last one ends.
    offsets: Vec<u64>,
}

/// What the pipeline of an [`Indexer`] gives: the damage that was passed over, and what follows it.
pub struct Found(Vec<Loss>, Result<Option<Frames>>);

struct IndexPlan(Option<Scanner>);

impl Plan<Found> for IndexPlan {
    fn next_job(&mut self, crew: &Crew) -> Option<Job<Found>> {
        let scanner = self.0.as_mut()?;
        let (block, losses) = (scanner.next_block(crew), std::mem::take(&mut scanner.losses));
        let bytes = match &block {
            Ok(Some(block)) => block.bytes(0..block.len()),
            _ => {
                self.0 = None;
                0
            }
        };
        let frames = |block: Block| Frames {
            file: block.file,
            first_record: block.first_record,
            offsets: (0..=block.len()).map(|frame| block.offset(frame)).collect(),
        };
        Some(Job { bytes, work: Box::new(move |_| Found(losses, block.map(|block| block.map(frames)))) })
    }
}

/// Indexes being built. A file's index is a `u64` for where each frame starts, and one for the end.
pub struct Indexer {
    /// Gives what [`Self::add`] takes.
    pub pipeline: Pipeline<Found>,
    /// The index of each file, so far.
    pub indexes: Vec<Buffer>,
    /// The file and number of each entry that stands for damage instead of a record.
    pub lost: Vec<(usize, u64)>,
    /// The damage that was passed over.
    pub losses: Vec<Loss>,
}

impl Indexer {
    /// Starts the workers.
    pub fn start(files: Vec<SourceFile>, options: ReadOptions, limits: Limits) -> Result<Self> {
        let empty = |_| Buffer::with_capacity(8).and_then(|mut index| index.push(0_u64).map(|()| index));
        let indexes = files.iter().map(empty).collect::<Result<_>>()?;
        let scanner = Scanner::whole(files, ReadOptions { payloads_later: true, ..options });
        let pipeline = Pipeline::start(IndexPlan(Some(scanner)), limits)?;
        Ok(Self { pipeline, indexes, lost: Vec::new(), losses: Vec::new() })
    }

    /// Takes in the pipeline's next result.
    pub fn add(&mut self, Found(losses, frames): Found) -> Result<()> {
        self.losses.extend(losses);
        let Some(Frames { file, first_record, offsets }) = frames? else { return Ok(()) };
        let index = &mut self.indexes[file];
        for number in index.values::<u64>().len() as u64 - 1..first_record {
            self.lost.push((file, number));
            index.push(offsets[0])?;
        }
        index.extend(bytemuck::cast_slice(&offsets[1..]))
    }
}
