//! Turns strings into ids.

use std::hash::BuildHasher;

use super::Strings;
use super::fingerprint::fingerprint64;
use crate::Result;
use crate::memory::Buffer;

impl Strings {
    /// An `i64` for each string.
    fn map_to_ids(&self, id_of: impl Fn(&[u8]) -> i64) -> Result<Buffer> {
        let count = self.spans().len();
        let mut ids = Buffer::with_capacity(count * size_of::<i64>())?;
        ids.spare(count)?.iter_mut().zip(self.iter()).for_each(|(id, string)| *id = id_of(string));
        ids.advance::<i64>(count);
        self.check_intact().map(|()| ids)
    }

    /// The bucket of each string as an `i64`, as TensorFlow's `to_hash_bucket_fast` gives it.
    pub fn hash(&self, buckets: std::num::NonZeroU64) -> Result<Buffer> {
        self.map_to_ids(|string| (fingerprint64(string) % buckets) as i64)
    }

    /// The place of each string in `vocabulary` as an `i64`, or `default`.
    pub fn lookup(&self, vocabulary: &Vocabulary, default: i64) -> Result<Buffer> {
        self.map_to_ids(|string| vocabulary.find(string).map_or(default, |place| place as i64))
    }
}

/// A list of strings in which each is found quickly. Of equal strings, the first is found.
pub struct Vocabulary {
    /// A copy of the strings, so that they are close together and no file can change them.
    words: Strings,
    places: hashbrown::HashTable<u32>,
    hasher: foldhash::fast::RandomState,
}

impl Vocabulary {
    /// `strings` must be fewer than 2^32.
    pub fn new(strings: &Strings) -> Result<Self> {
        let (words, hasher) = (Strings::copy_of(strings.iter())?, foldhash::fast::RandomState::default());
        strings.check_intact()?;
        let mut places = hashbrown::HashTable::with_capacity(words.spans().len());
        let word_at = |place: &u32| words.bytes(words.spans()[*place as usize]);
        for (place, word) in (0..).zip(words.iter()) {
            let entry = places.entry(
                hasher.hash_one(word),
                |each| word_at(each) == word,
                |each| hasher.hash_one(word_at(each)),
            );
            entry.or_insert(place);
        }
        Ok(Self { words, places, hasher })
    }

    #[inline]
    fn find(&self, string: &[u8]) -> Option<u32> {
        let is_equal = |place: &u32| self.words.bytes(self.words.spans()[*place as usize]) == string;
        self.places.find(self.hasher.hash_one(string), is_equal).copied()
    }
}
