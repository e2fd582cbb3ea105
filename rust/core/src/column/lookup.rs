//! Turns strings into ids.

use std::hash::{BuildHasher, Hasher};
use std::num::NonZeroU64;

use super::Strings;
use super::fingerprint::fingerprint64;
use crate::Result;
use crate::memory::Buffer;
use crate::simd::prefetch;

/// A vocabulary rarely fits the cache, so this many strings wait for memory together.
const AT_ONCE: usize = 32;
/// A slot has the start of its entry in these low bits, and bits of the hash in the others. An empty one is 0.
const START_MASK: u64 = (1 << 44) - 1;

impl Strings {
    /// An `i64` for each string, which `fill` gives.
    fn ids(&self, fill: impl FnOnce(&mut [i64])) -> Result<Buffer> {
        let bytes = self.spans().len() * size_of::<i64>();
        let mut ids = Buffer::with_capacity(bytes)?;
        fill(bytemuck::cast_slice_mut(ids.append_spare(bytes)?));
        self.check_intact().map(|()| ids)
    }

    /// The bucket of each string as an `i64`, as TensorFlow's `to_hash_bucket_fast` gives it.
    pub fn hash(&self, buckets: NonZeroU64) -> Result<Buffer> {
        // Multiplying by the reciprocal is faster than dividing. It gives the quotient, or one less.
        let (reciprocal, buckets) = (u128::from(u64::MAX / buckets), buckets.get());
        self.ids(|ids| {
            for (id, string) in ids.iter_mut().zip(self.iter()) {
                let hash = fingerprint64(string);
                let rest = hash - ((u128::from(hash) * reciprocal) >> 64) as u64 * buckets;
                *id = rest.min(rest.wrapping_sub(buckets)) as i64;
            }
        })
    }

    /// The place of each string in `vocabulary` as an `i64`, or `default`.
    pub fn lookup(&self, vocabulary: &Vocabulary, default: i64) -> Result<Buffer> {
        let (mut strings, mut hashed) = (self.iter(), Vec::with_capacity(AT_ONCE));
        self.ids(|ids| {
            for ids in ids.chunks_mut(AT_ONCE) {
                hashed.extend(strings.by_ref().take(AT_ONCE).map(|string| (string, vocabulary.hash(string))));
                hashed.iter().for_each(|(_, hash)| vocabulary.prefetch_slot(*hash));
                hashed.iter().for_each(|(_, hash)| vocabulary.prefetch_entry(*hash));
                for (id, (string, hash)) in ids.iter_mut().zip(hashed.drain(..)) {
                    *id = vocabulary.find(string, hash).map_or(default, i64::from);
                }
            }
        })
    }
}

/// A list of strings in which each is found quickly. Of equal strings, the first is found.
///
/// It is a hash table with linear probing, because the usual tables cannot prefetch.
pub struct Vocabulary {
    /// For each string: its place and its length as `u32`, then its bytes. The first byte is unused.
    entries: Buffer,
    /// A power of two of them, of which at most half are used.
    slots: Vec<u64>,
    hasher: foldhash::fast::RandomState,
}

impl Vocabulary {
    /// `strings` must be fewer than 2^32.
    pub fn new(strings: &Strings) -> Result<Self> {
        let (entries, slots) =
            (Buffer::with_capacity(0)?, vec![0; (2 * strings.spans().len()).next_power_of_two()]);
        let mut table = Self { entries, slots, hasher: Default::default() };
        table.entries.push(0_u8)?;
        for (place, string) in (0_u32..).zip(strings.iter()) {
            let hash = table.hash(string);
            if let Err(empty) = table.find(string, hash) {
                table.slots[empty] = hash & !START_MASK | table.entries.len() as u64;
                table.entries.push([place, string.len() as u32])?;
                table.entries.extend(string)?;
            }
        }
        strings.check_intact().map(|()| table)
    }

    #[inline]
    fn hash(&self, string: &[u8]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(string);
        hasher.finish()
    }

    fn wrapped(&self, slot: usize) -> usize {
        slot & (self.slots.len() - 1)
    }

    fn prefetch_slot(&self, hash: u64) {
        prefetch(bytemuck::bytes_of(&self.slots[self.wrapped(hash as usize)]));
    }

    fn prefetch_entry(&self, hash: u64) {
        prefetch(&self.entries[(self.slots[self.wrapped(hash as usize)] & START_MASK) as usize..][..1]);
    }

    /// The string's place, or else the empty slot where it belongs.
    #[inline]
    fn find(&self, string: &[u8], hash: u64) -> std::result::Result<u32, usize> {
        let mut number = self.wrapped(hash as usize);
        while let slot @ 1.. = self.slots[number] {
            if (slot ^ hash) & !START_MASK == 0 {
                let (header, rest) = self.entries[(slot & START_MASK) as usize..].split_at(8);
                let [place, len]: [u32; 2] = bytemuck::pod_read_unaligned(header);
                if rest[..len as usize] == *string {
                    return Ok(place);
                }
            }
            number = self.wrapped(number + 1);
        }
        Err(number)
    }
}
