//! The blocks of a list of files, in order, with the work of finding them spread over the crew.
//!
//! An uncompressed file is cut into windows that are scanned at once. A compressed one inflates
//! serially, so the next few files inflate beside it, as far as the memory limit lets them.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::order::Cursor;
use crate::framing::HEADER_LEN;
use crate::pipeline::{Crew, Task};
use crate::source::{Block, Download, Inflater, Opened, Piece, PlainFile, ReadOptions, SourceFile};
use crate::{Error, ErrorKind, Loss, Result};

const SMALLEST_WINDOW: u64 = 2 << 20;
const LARGEST_WINDOW: u64 = 32 << 20;
/// Keeps well under the usual limit on descriptors.
const MOST_OPEN_FILES: usize = 64;
/// What is downloaded ahead at first. It grows with what is read, so that a glance costs little.
const FIRST_DOWNLOAD: u64 = 16 << 20;

/// The records of a file that start from one offset up to another.
pub(super) struct Stretch {
    pub source: SourceFile,
    pub start: Cursor,
    pub end: u64,
}

impl Stretch {
    pub fn of(file: usize, source: SourceFile) -> Self {
        Self { source, start: Cursor { file, ..Cursor::default() }, end: u64::MAX }
    }

    pub fn whole(files: Vec<SourceFile>) -> impl Iterator<Item = Self> {
        files.into_iter().enumerate().map(|(file, source)| Self::of(file, source))
    }
}

/// An uncompressed file that is being scanned.
struct Windows {
    file: Arc<PlainFile>,
    /// Where the frames found so far end: the only offset known to be a boundary.
    reached: u64,
    /// Where the last posted window ends.
    posted: u64,
    window_len: u64,
    pending: VecDeque<(Range<u64>, Task<Piece>)>,
}

impl Windows {
    fn post(&mut self, end: u64, crew: &Crew) -> bool {
        let start = self.posted.max(self.reached);
        if start >= end {
            return false;
        }
        self.posted = end.min(start + self.window_len);
        let (file, window, guess) = (Arc::clone(&self.file), start..self.posted, start != self.reached);
        self.pending
            .push_back((window.clone(), Task::post(crew, move |crew| file.scan(window, guess, crew))));
        true
    }

    /// The next window's frames, or `None` if an earlier frame covered all of it.
    fn collect(&mut self, crew: &Crew) -> Result<Option<Piece>> {
        let Some((window, task)) = self.pending.pop_front().filter(|(window, _)| window.end > self.reached)
        else {
            return Ok(None);
        };
        let piece = match task.wait(crew) {
            Ok(piece) if piece.offsets.start == self.reached => piece,
            // The guess fell inside a payload, or passed over a damaged header.
            _ => self.file.scan(self.reached..window.end, false, crew)?,
        };
        self.passed(&piece);
        Ok(Some(piece))
    }

    fn passed(&mut self, piece: &Piece) {
        self.reached = piece.offsets.end;
        self.file.download().inspect(|download| download.passed(self.reached));
        // A guess reads half a record in vain, so long records get long windows.
        let frames = piece.blocks.iter().map(Block::len).sum::<usize>().max(1) as u64;
        self.window_len = (32 * ((piece.offsets.end - piece.offsets.start) / frames))
            .clamp(SMALLEST_WINDOW, LARGEST_WINDOW);
    }
}

/// Where a file's next piece comes from.
enum Feed {
    /// A task that opens the file or inflates a block, and hands back the feed to go on with.
    Busy(Task<(Piece, Feed)>),
    Windows(Windows),
    Stream(Box<Inflater>),
    Ended,
}

impl Feed {
    fn open(
        Stretch { source, start, end }: &Stretch,
        options: ReadOptions,
        crew: &Crew,
    ) -> Result<(Piece, Self)> {
        match Opened::new(source, options)? {
            Opened::Compressed(mut inflater) => {
                inflater.skip_to(start.offset, crew)?;
                Self::inflate(inflater, crew)
            }
            Opened::Plain(file) => {
                let from = start.offset.min(file.len);
                let piece = file.scan(from..(from + SMALLEST_WINDOW).min(file.len).min(*end), false, crew)?;
                let mut windows = Windows {
                    file: Arc::new(file),
                    reached: 0,
                    posted: 0,
                    window_len: 0,
                    pending: VecDeque::new(),
                };
                windows.passed(&piece);
                Ok((piece, Self::Windows(windows)))
            }
        }
    }

    fn inflate(mut inflater: Box<Inflater>, crew: &Crew) -> Result<(Piece, Self)> {
        let piece = inflater.next_piece(crew)?;
        Ok((piece, if inflater.ended { Self::Ended } else { Self::Stream(inflater) }))
    }
}

/// One file's progress.
struct FileScan {
    path: Arc<Path>,
    number: usize,
    download: Option<Arc<Download>>,
    /// Records that start at or after this offset are not wanted.
    end: u64,
    feed: Feed,
    ready: VecDeque<Block>,
    ready_bytes: usize,
    records: u64,
    skip: bool,
    /// The damage that was passed over after the ready blocks.
    lost: Option<Loss>,
    /// To be raised after the ready blocks.
    failure: Option<Error>,
}

impl FileScan {
    fn open(stretch: Stretch, options: ReadOptions, crew: &Crew) -> Self {
        let (path, start, end) = (Arc::clone(&stretch.source.path), stretch.start, stretch.end);
        let download = stretch.source.download.clone();
        let feed = Feed::Busy(Task::post(crew, move |crew| Feed::open(&stretch, options, crew)));
        Self {
            path,
            download,
            number: start.file,
            end,
            feed,
            ready: VecDeque::new(),
            ready_bytes: 0,
            records: start.record,
            skip: options.skip,
            lost: None,
            failure: None,
        }
    }

    /// Posts one more task, if there is one to post.
    fn post(&mut self, crew: &Crew) -> bool {
        match std::mem::replace(&mut self.feed, Feed::Ended) {
            Feed::Stream(inflater) => {
                self.feed = Feed::Busy(Task::post(crew, |crew| Feed::inflate(inflater, crew)));
                true
            }
            feed => {
                self.feed = feed;
                let Feed::Windows(windows) = &mut self.feed else { return false };
                windows.post(self.end.min(windows.file.len), crew)
            }
        }
    }

    /// Waits for the oldest task and takes in what it found.
    fn collect(&mut self, crew: &Crew) {
        let found = match std::mem::replace(&mut self.feed, Feed::Ended) {
            Feed::Busy(task) => task.wait(crew).map(|(piece, feed)| (Some(piece), feed)),
            Feed::Windows(windows) if windows.pending.is_empty() => Ok((None, Feed::Ended)),
            Feed::Windows(mut windows) => windows.collect(crew).map(|piece| (piece, Feed::Windows(windows))),
            feed => Ok((None, feed)),
        };
        match found {
            Ok((piece, feed)) => {
                self.feed = feed;
                piece.into_iter().for_each(|piece| self.accept(piece));
            }
            Err(error) => self.failure = Some(error.in_file(&self.path)),
        }
    }

    fn accept(&mut self, piece: Piece) {
        for mut block in piece.blocks {
            let wanted = block.bounds.partition_point(|bound| block.chunk.offset(*bound) < self.end);
            block.bounds.truncate(wanted + 1);
            self.lose(block.lost_before.take());
            (block.file, block.first_record, block.lost_before) =
                (self.number, self.records, self.lost.take());
            self.records += block.len() as u64;
            self.ready_bytes += block.bytes(0..block.len());
            self.ready.push_back(block);
        }
        self.lose(piece.lost);
        match piece.damage {
            _ if piece.offsets.end >= self.end => {}
            None => return,
            Some(error) if self.skip && matches!(error.kind, ErrorKind::Corrupt) => {
                self.lose(Some(Loss { error, end: None, records: 1, searched: false }));
            }
            Some(damage) => {
                let damage = damage.in_file(&self.path).at_record(self.records);
                self.failure = Some(match self.records {
                    0 => damage,
                    1 => damage.adding("1 record comes before this point."),
                    count => damage.adding(&format!("{count} records come before this point.")),
                });
            }
        }
        self.feed = Feed::Ended;
    }

    fn lose(&mut self, loss: Option<Loss>) {
        if let Some(loss) = loss {
            let error = loss.error.in_file(&self.path).at_record(self.records);
            self.records += loss.records;
            self.lost = Loss::join(self.lost.take(), Some(Loss { error, ..loss }));
        }
    }

    /// The tasks' worth of look-ahead that this file accounts for, and the bytes that holds.
    fn load(&self) -> (usize, usize) {
        match &self.feed {
            Feed::Windows(windows) => {
                let posted: u64 = windows.pending.iter().map(|(window, _)| window.end - window.start).sum();
                (windows.pending.len() + self.ready.len().min(1), self.ready_bytes + posted as usize)
            }
            // An inflating file counts double, so that there is one for each thread.
            Feed::Busy(_) | Feed::Stream(_) if self.records > 0 => (2, self.ready_bytes),
            _ => (1, self.ready_bytes),
        }
    }
}

pub(super) struct Scanner {
    unopened: std::vec::IntoIter<Stretch>,
    open: VecDeque<FileScan>,
    options: ReadOptions,
    bytes_read: u64,
    /// How many scanners share the memory for downloads.
    pub sharers: u64,
    /// The damage that was passed over so far, for the caller to take.
    pub losses: Vec<Loss>,
}

impl Scanner {
    pub fn new(mut stretches: Vec<Stretch>, options: ReadOptions) -> Self {
        for Stretch { source, start, end } in &mut stretches {
            source.expect(start.offset..end.saturating_add(HEADER_LEN as u64));
        }
        let (unopened, open) = (stretches.into_iter(), VecDeque::new());
        Self { unopened, open, options, bytes_read: 0, sharers: 1, losses: Vec::new() }
    }

    pub fn whole(files: Vec<SourceFile>, options: ReadOptions) -> Self {
        Self::new(Stretch::whole(files).collect(), options)
    }

    pub fn next_block(&mut self, crew: &Crew) -> Result<Option<Block>> {
        loop {
            crew.check_wanted()?;
            self.download_ahead(crew);
            self.look_ahead(crew);
            let Some(file) = self.open.front_mut() else { return Ok(None) };
            if let Some(mut block) = file.ready.pop_front() {
                self.losses.extend(block.lost_before.take());
                file.ready_bytes -= block.bytes(0..block.len());
                self.bytes_read += block.bytes(0..block.len()) as u64;
                return Ok(Some(block));
            }
            if let Feed::Ended = file.feed {
                self.losses.extend(file.lost.take());
                self.open.pop_front().and_then(|file| file.failure).map_or(Ok(()), Err)?;
                continue;
            }
            // The file that is due goes on even when those after it have used up the look-ahead.
            if !matches!(&file.feed, Feed::Windows(windows) if !windows.pending.is_empty()) {
                file.post(crew);
            }
            file.collect(crew);
        }
    }

    /// Keeps the network busy with what will be read next, across files.
    pub fn download_ahead(&self, crew: &Crew) {
        let mut room = (FIRST_DOWNLOAD + self.bytes_read).min(crew.limits.bytes as u64) / self.sharers;
        let unopened = self.unopened.as_slice().iter().map(|stretch| &stretch.source.download);
        for download in
            self.open.iter().map(|file| &file.download).chain(unopened).take(MOST_OPEN_FILES).flatten()
        {
            room = room.saturating_sub(download.fetch_ahead(room));
        }
    }

    /// Posts tasks, the earliest first, until the crew has enough in hand or memory is used up.
    fn look_ahead(&mut self, crew: &Crew) {
        let most_tasks = 2 * crew.limits.threads;
        for file in
            self.open.iter_mut().filter(|file| matches!(&file.feed, Feed::Busy(task) if task.is_done()))
        {
            file.collect(crew);
        }
        let mut bytes: usize = self.open.iter().map(|file| file.load().1).sum();
        let mut tasks = 0;
        for (place, file) in self.open.iter_mut().enumerate() {
            let may_post = |file: &FileScan, bytes| match file.feed {
                Feed::Stream(_) if place == 0 => file.ready.len() < 2,
                Feed::Stream(_) => tasks < most_tasks && bytes < crew.limits.bytes,
                _ => tasks + file.load().0 < most_tasks && bytes < crew.limits.bytes,
            };
            let others = bytes - file.load().1;
            while may_post(file, bytes) && file.post(crew) {
                bytes = others + file.load().1;
            }
            tasks += file.load().0;
        }
        while self.open.is_empty()
            || (tasks < most_tasks && bytes < crew.limits.bytes && self.open.len() < MOST_OPEN_FILES)
        {
            let Some(stretch) = self.unopened.next() else { break };
            self.open.push_back(FileScan::open(stretch, self.options, crew));
            tasks += 1;
        }
    }
}
