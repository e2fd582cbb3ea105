//! Finding where every record of some files starts, from their headers alone.

use super::scan::Scanner;
use crate::Result;
use crate::memory::Buffer;
use crate::pipeline::{Crew, Job, Limits, Pipeline, Plan};
use crate::source::{ReadOptions, SourceFile};

/// The number of a file, and where some consecutive frames of it end.
pub type Offsets = Result<(usize, Vec<u64>)>;

struct IndexPlan(Option<Scanner>);

impl Plan<Offsets> for IndexPlan {
    fn next_job(&mut self, crew: &Crew) -> Option<Job<Offsets>> {
        let block = self.0.as_mut()?.next_block(crew).transpose()?.inspect_err(|_| self.0 = None);
        let bytes = block.as_ref().map_or(0, |block| block.bytes(0..block.len()));
        let work = |_: &Crew| {
            block.map(|block| (block.file, (1..=block.len()).map(|frame| block.offset(frame)).collect()))
        };
        Some(Job { bytes, work: Box::new(work) })
    }
}

/// Indexes being built. A file's index is a `u64` for where each frame starts, and one for the end.
pub struct Indexer {
    /// Gives what [`Self::add`] takes.
    pub pipeline: Pipeline<Offsets>,
    /// The index of each file, so far.
    pub indexes: Vec<Buffer>,
}

impl Indexer {
    /// Starts the workers.
    pub fn start(files: Vec<SourceFile>, options: ReadOptions, limits: Limits) -> Result<Self> {
        let empty = |_| Buffer::with_capacity(8).and_then(|mut index| index.push(0_u64).map(|()| index));
        let indexes = files.iter().map(empty).collect::<Result<_>>()?;
        let scanner = Scanner::whole(files, ReadOptions { payloads_later: true, ..options });
        Ok(Self { pipeline: Pipeline::start(IndexPlan(Some(scanner)), limits)?, indexes })
    }

    /// Takes in the pipeline's next result.
    pub fn add(&mut self, offsets: Offsets) -> Result<()> {
        let (file, ends) = offsets?;
        self.indexes[file].extend(bytemuck::cast_slice(&ends))
    }
}
