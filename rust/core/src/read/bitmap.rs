//! A set of row ids that takes about a bit for each row it was chosen from.

use crate::memory::Shared;

const WORDS_PER_GROUP: usize = 8;

/// A rising list of numbers.
pub struct Bitmap {
    /// Bit `n % 64` of word `n / 64` says whether `n` is in the list.
    words: Shared<u64>,
    /// How many numbers come before each group of words, then how many there are.
    before: Vec<u64>,
}

impl Bitmap {
    /// Counts the bits of `words`.
    pub fn new(words: Shared<u64>) -> Self {
        let mut before = vec![0];
        for group in (*words).as_ref().chunks(WORDS_PER_GROUP) {
            before.push(before[before.len() - 1] + ones(group));
        }
        Self { words, before }
    }

    /// How many numbers there are.
    pub fn count(&self) -> u64 {
        self.before[self.before.len() - 1]
    }

    /// How many are below `number`.
    pub(super) fn rank(&self, number: u64) -> u64 {
        let (words, word) = ((*self.words).as_ref(), (number / 64) as usize);
        let Some(partial) = words.get(word) else { return self.count() };
        let whole = self.before[word / WORDS_PER_GROUP] + ones(&words[word - word % WORDS_PER_GROUP..word]);
        whole + ones(&[partial & ((1 << (number % 64)) - 1)])
    }

    /// The number at `place`, which must be below [`Self::count`].
    pub fn at(&self, place: u64) -> u64 {
        let group = self.before.partition_point(|before| *before <= place) - 1;
        let (words, mut word, mut left) =
            ((*self.words).as_ref(), group * WORDS_PER_GROUP, place - self.before[group]);
        while left >= ones(&words[word..=word]) {
            left -= ones(&words[word..=word]);
            word += 1;
        }
        let rest = (0..left).fold(words[word], |bits, _| bits & (bits - 1));
        word as u64 * 64 + u64::from(rest.trailing_zeros())
    }
}

fn ones(words: &[u64]) -> u64 {
    words.iter().map(|word| u64::from(word.count_ones())).sum()
}
