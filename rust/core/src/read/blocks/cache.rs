//! Shares loaded blocks between threads, so that a block which is in use is loaded only once.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, TryLockError, Weak};

use super::file::{BlockFile, Fetch};
use crate::Result;
use crate::pipeline::{Scheduler, TaskHandle, lock};
use crate::source::Block;

/// A file's place in its index, and a block's number in the file.
pub(in crate::read) type BlockId = (usize, usize);

/// A block that is loaded by the first thread which needs it, and freed with the slot.
pub(in crate::read) struct Slot {
    file: Arc<BlockFile>,
    block: usize,
    /// A thread holds this lock while it loads.
    fetch: Mutex<Option<Fetch>>,
    loaded: OnceLock<Arc<Block>>,
}

impl Slot {
    /// Starts the downloads if nobody has. Returns how many bytes the block will then take, and else 0.
    pub fn fetch_ahead(&self) -> usize {
        match self.try_lock() {
            Some(mut fetch) if fetch.is_none() && !self.is_loaded() => {
                *fetch = Some(self.file.fetch(self.block));
                self.file.entry(self.block).len() as usize
            }
            _ => 0,
        }
    }

    pub fn is_loaded(&self) -> bool {
        self.loaded.get().is_some()
    }

    /// The block. If another thread is loading it, this waits.
    pub fn get(&self, scheduler: &Scheduler) -> Result<&Arc<Block>> {
        self.loaded.get().map_or_else(|| self.load(lock(&self.fetch), scheduler), Ok)
    }

    /// Loads the block, unless another thread is doing that.
    fn help(&self, scheduler: &Scheduler) -> Result<()> {
        self.try_lock().map_or(Ok(()), |fetch| self.load(fetch, scheduler).map(drop))
    }

    fn try_lock(&self) -> Option<MutexGuard<'_, Option<Fetch>>> {
        match self.fetch.try_lock() {
            Ok(fetch) => Some(fetch),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// A failure is not kept, because it may be the cancellation of another reader.
    fn load(&self, mut fetch: MutexGuard<Option<Fetch>>, scheduler: &Scheduler) -> Result<&Arc<Block>> {
        if let Some(block) = self.loaded.get() {
            return Ok(block);
        }
        scheduler.check_cancelled()?;
        let fetch = fetch.take().unwrap_or_else(|| self.file.fetch(self.block));
        let block = Arc::new(self.file.load(self.block, fetch, scheduler)?);
        Ok(self.loaded.get_or_init(|| block))
    }

    /// Lets an idle thread load the block.
    pub(super) fn post(self: &Arc<Self>, scheduler: &Scheduler) -> Option<TaskHandle<()>> {
        if self.is_loaded() {
            return None;
        }
        self.fetch_ahead();
        let slot = Arc::clone(self);
        Some(TaskHandle::post(scheduler, move |scheduler| slot.help(scheduler)))
    }

    /// The memory that the loaded block takes.
    fn bytes(&self) -> usize {
        self.loaded.get().map_or(0, |block| {
            let frames = if block.is_buffered() { block.chunk.storage.len() } else { 0 };
            size_of::<Self>() + size_of::<Block>() + size_of::<usize>() * block.bounds.capacity() + frames
        })
    }
}

/// Loads `slots`, together with any other threads that need them or are idle.
pub(in crate::read) fn load_all(slots: &[&Arc<Slot>], scheduler: &Scheduler) -> Result<()> {
    let _tasks: Vec<_> = slots.iter().rev().map(|slot| slot.post(scheduler)).collect();
    slots.iter().try_for_each(|slot| slot.help(scheduler))
}

/// The slots that are in use, and the latest that were.
#[derive(Default)]
pub(super) struct Cache {
    slots: foldhash::HashMap<BlockId, Weak<Slot>>,
    /// How many entries `slots` had after the dead ones were last removed.
    live_slots: usize,
    kept: VecDeque<(BlockId, Arc<Slot>)>,
    kept_ids: foldhash::HashSet<BlockId>,
    kept_bytes: usize,
}

impl Cache {
    pub fn slot(&mut self, id: BlockId, file: &Arc<BlockFile>) -> Arc<Slot> {
        if let Some(slot) = self.slots.get(&id).and_then(Weak::upgrade) {
            return slot;
        }
        if self.slots.len() > 2 * self.live_slots + 64 {
            self.slots.retain(|_, slot| slot.strong_count() > 0);
            self.live_slots = self.slots.len();
        }
        let slot =
            Slot { file: Arc::clone(file), block: id.1, fetch: Mutex::default(), loaded: OnceLock::new() };
        let slot = Arc::new(slot);
        self.slots.insert(id, Arc::downgrade(&slot));
        slot
    }

    /// Keeps a loaded block until `max_bytes` of later ones have come.
    pub fn keep(&mut self, id: BlockId, slot: Arc<Slot>, max_bytes: usize) {
        if !self.kept_ids.insert(id) {
            return;
        }
        while self.kept_bytes + slot.bytes() > max_bytes
            && let Some((oldest_id, oldest)) = self.kept.pop_front()
        {
            self.kept_ids.remove(&oldest_id);
            self.kept_bytes -= oldest.bytes();
        }
        self.kept_bytes += slot.bytes();
        self.kept.push_back((id, slot));
    }
}
