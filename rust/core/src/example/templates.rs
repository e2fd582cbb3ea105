//! Recognises the map entries of wanted keys, with no branch that depends on which key it is.
//!
//! A key's template is the start of its map entry, without the entry's length. A hash of a few bytes of an
//! entry picks one template, and one vector comparison proves the match. The hash is chosen for the schema, so
//! that wanted keys rarely collide. Templates never change, so no record can affect how another is read.

use bytemuck::{cast, pod_read_unaligned};

use super::wire::{FIELD_1, FIELD_2};
use crate::random::hash;

/// Bytes from the start of an entry: `FIELD_1`, its length, `FIELD_1`, the key's length, the key, `FIELD_2`, and
/// the value's length. No offset of one byte leads past them, so reading them needs no bounds checks.
pub(super) type Window = [u8; 288];

const KEY_AT: usize = 4;
/// The longest keys whose templates have one vector and two.
const MAX_NARROW_KEY: usize = 27;
const MAX_KEY: usize = 59;

/// A bucket that no wanted key hashes to.
const VACANT: u32 = u32::MAX;
/// A bucket that several wanted keys hash to.
pub(super) const SHARED: u32 = u32::MAX - 1;
const BUCKETS_PER_KEY: usize = 16;
const NARROW_BUCKETS: usize = 2048;
const NARROW_SHIFT: u32 = u64::BITS - NARROW_BUCKETS.ilog2();

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Vector {
    bytes: [u64; 4],
    mask: [u64; 4],
}

impl Vector {
    /// The bits in which `bytes` differ from the template.
    #[inline(always)]
    fn differences(&self, bytes: &[u8]) -> [u64; 4] {
        let [a, b, c, d]: [u64; 4] = pod_read_unaligned(bytes);
        let word = |found: u64, at: usize| (found ^ self.bytes[at]) & self.mask[at];
        [word(a, 0), word(b, 1), word(c, 2), word(d, 3)]
    }
}

/// The start of a key's map entry.
#[derive(Clone, Copy)]
pub(super) struct Template([Vector; 2]);

impl Template {
    pub fn of(key: &str) -> Self {
        // A longer key has no bucket, so its template is never used.
        let key = &key.as_bytes()[..key.len().min(MAX_KEY)];
        let (mut bytes, mut mask) = ([0; 64], [0_u8; 64]);
        bytes[..KEY_AT].copy_from_slice(&[FIELD_1, 0, FIELD_1, key.len() as u8]);
        bytes[KEY_AT..][..key.len()].copy_from_slice(key);
        bytes[KEY_AT + key.len()] = FIELD_2;
        mask[..=KEY_AT + key.len()].fill(0xff);
        mask[1] = 0x80;
        let (bytes, mask): ([[u64; 4]; 2], [[u64; 4]; 2]) = (cast(bytes), cast(mask));
        Self([0, 1].map(|half| Vector { bytes: bytes[half], mask: mask[half] }))
    }

    /// Matches an entry whose length has `1 + EXTRA` bytes. Its first byte is checked only if `EXTRA` is 0.
    #[inline(always)]
    pub fn matches<const WIDE: bool, const EXTRA: usize>(&self, entry: &Window) -> bool {
        let mut differences = self.0[0].differences(&entry[EXTRA..][..32]);
        if EXTRA > 0 {
            differences[0] &= !0xff;
        }
        let more = if WIDE { self.0[1].differences(&entry[EXTRA + 32..][..32]) } else { [0; 4] };
        let word = |at: usize| differences[at] | more[at];
        word(0) | word(1) | word(2) | word(3) == 0
    }
}

/// The wanted keys of one map: the features, or the feature lists.
pub(super) struct KeyTable {
    /// For each key length, the offsets of the two words of the key that are hashed, and their multipliers.
    offsets: [[u8; 256]; 2],
    multipliers: [[u64; 256]; 2],
    /// Each is a column, [`VACANT`] or [`SHARED`]. A wide table uses `more_buckets` instead.
    buckets: [u32; NARROW_BUCKETS],
    more_buckets: Vec<u32>,
    shift: u32,
    columns: foldhash::HashMap<Box<[u8]>, usize>,
    /// Whether it needs the second word of the hash, the second vector of a template, or more buckets.
    pub is_wide: bool,
}

impl KeyTable {
    /// `wanted` has each key with its column.
    pub fn new(wanted: &[(usize, &[u8])]) -> Box<Self> {
        let len = (BUCKETS_PER_KEY * wanted.len()).next_power_of_two().max(NARROW_BUCKETS);
        let mut table = Box::new(Self {
            offsets: [[0; _]; _],
            multipliers: [[0; _]; _],
            buckets: [VACANT; _],
            more_buckets: vec![VACANT; len],
            shift: u64::BITS - len.ilog2(),
            columns: wanted.iter().map(|(column, key)| ((*key).into(), *column)).collect(),
            is_wide: len > NARROW_BUCKETS,
        });
        let mut by_length: Vec<_> = wanted.iter().copied().filter(|(_, key)| key.len() <= MAX_KEY).collect();
        by_length.sort_by_key(|(_, key)| key.len());
        for group in by_length.chunk_by(|(_, one), (_, other)| one.len() == other.len()) {
            table.add_keys(group[0].1.len(), group);
        }
        if !table.is_wide {
            table.buckets.copy_from_slice(&std::mem::take(&mut table.more_buckets));
        }
        table
    }

    /// Chooses the hash for the keys of one length, and gives them their buckets.
    fn add_keys(&mut self, key_len: usize, group: &[(usize, &[u8])]) {
        let (first, second) = distinguishing_offsets(key_len, group);
        self.is_wide |= second.is_some() || key_len > MAX_NARROW_KEY;
        let offsets = [first, second.unwrap_or(0)];
        let multipliers = |attempt: u64| {
            let odd = |word: u64| hash(hash(key_len as u64, attempt), word) | 1;
            // The shift removes the bytes after a short key from the product.
            [odd(0).unbounded_shl(8 * 8_u32.saturating_sub(key_len as u32)), second.map_or(0, |_| odd(1))]
        };
        let words: Vec<[u64; 2]> = group.iter().map(|(_, key)| offsets.map(|at| word_at(key, at))).collect();
        let bucket_of = |[first, second]: &[u64; 2], multipliers: [u64; 2]| {
            (first.wrapping_mul(multipliers[0]).wrapping_add(second.wrapping_mul(multipliers[1]))
                >> self.shift) as usize
        };
        let chosen = multipliers(first_minimum(0..(4096 / group.len() as u64).clamp(2, 64), |attempt| {
            let multipliers = multipliers(attempt);
            let buckets = words.iter().map(|words| bucket_of(words, multipliers));
            group.len() - count_distinct(buckets.filter(|bucket| self.more_buckets[*bucket] == VACANT))
        }));
        for at in 0..2 {
            self.offsets[at][key_len] = offsets[at] as u8;
            self.multipliers[at][key_len] = chosen[at];
        }
        for ((column, _), words) in group.iter().zip(&words) {
            let bucket = &mut self.more_buckets[bucket_of(words, chosen)];
            *bucket = if *bucket == VACANT { *column as u32 } else { SHARED };
        }
    }

    /// The column of `key`, for an entry that no template recognises.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        self.columns.get(key).copied()
    }

    /// The only wanted column that an entry can belong to, or [`SHARED`], or a number above that if there is
    /// none. The entry's length has `1 + EXTRA` bytes. `WIDE` must be true if [`Self::is_wide`] is.
    #[inline(always)]
    pub fn candidate<const WIDE: bool, const EXTRA: usize>(&self, entry: &Window) -> usize {
        let key_len = usize::from(entry[EXTRA + KEY_AT - 1]);
        let product = |at: usize| {
            let word = &entry[EXTRA + KEY_AT + usize::from(self.offsets[at][key_len])..][..8];
            pod_read_unaligned::<u64>(word).wrapping_mul(self.multipliers[at][key_len])
        };
        let hash = if WIDE { product(0).wrapping_add(product(1)) } else { product(0) };
        let bucket = match WIDE {
            true => self.more_buckets.get((hash >> (self.shift & 63)) as usize).unwrap_or(&SHARED),
            false => &self.buckets[(hash >> NARROW_SHIFT) as usize],
        };
        *bucket as usize
    }
}

/// Eight bytes of `key`, with zeros after its end.
fn word_at(key: &[u8], offset: usize) -> u64 {
    key[offset..].iter().take(8).rev().fold(0, |word, byte| word << 8 | u64::from(*byte))
}

/// The offset of the word that best tells `keys` apart, and of a second word if that one is not enough.
fn distinguishing_offsets(key_len: usize, keys: &[(usize, &[u8])]) -> (usize, Option<usize>) {
    let repeats = |first: usize, second: usize| {
        keys.len() - count_distinct(keys.iter().map(|(_, key)| (word_at(key, first), word_at(key, second))))
    };
    // Keys differ most often at their end.
    let offsets = || (0..=key_len.saturating_sub(8)).rev();
    let first = first_minimum(offsets(), |offset| repeats(offset, offset));
    (first, (repeats(first, first) > 0).then(|| first_minimum(offsets(), |offset| repeats(first, offset))))
}

/// The first of `choices` with the lowest cost. A cost of 0 ends the search.
fn first_minimum<T: Copy + Default>(choices: impl Iterator<Item = T>, cost: impl Fn(T) -> usize) -> T {
    let mut best = (usize::MAX, T::default());
    for choice in choices {
        match cost(choice) {
            0 => return choice,
            cost if cost < best.0 => best = (cost, choice),
            _ => {}
        }
    }
    best.1
}

fn count_distinct<T: Ord>(values: impl Iterator<Item = T>) -> usize {
    let mut values: Vec<T> = values.collect();
    values.sort_unstable();
    values.dedup();
    values.len()
}
