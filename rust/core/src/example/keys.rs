//! A hash table from key to column. Key order cannot be predicted: in real files it changes between records.

/// A key of at most this length is identified by its [`Signature`] alone.
pub(super) const SHORT_KEY: usize = 16;

/// A short key's first and last eight bytes, or a long key's hash.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Signature {
    head: u64,
    tail: u64,
    len: u32,
}

impl Signature {
    /// The signature of the short key `bytes[..len]`.
    #[inline(always)]
    pub fn short(bytes: &[u8; SHORT_KEY], len: usize) -> Self {
        const MASKS: [u64; SHORT_KEY + 1] = {
            let mut masks = [!0; SHORT_KEY + 1];
            let mut len = 0;
            while len < 8 {
                masks[len] = (1 << (8 * len)) - 1;
                len += 1;
            }
            masks
        };
        let word = |at: usize| bytemuck::pod_read_unaligned::<u64>(&bytes[at..at + 8]) & MASKS[len];
        Self { head: word(0), tail: word(len.saturating_sub(8)), len: len as u32 }
    }

    #[inline]
    fn of(key: &[u8]) -> Self {
        match key.last_chunk() {
            Some(tail) if key.len() > SHORT_KEY => {
                let mix = |hash: u64, word: &[u8; 8]| {
                    (hash ^ u64::from_le_bytes(*word)).wrapping_mul(HASH_MULTIPLIER).rotate_left(29)
                };
                let head = key.as_chunks().0.iter().fold(0, mix);
                Self { head, tail: u64::from_le_bytes(*tail), len: key.len() as u32 }
            }
            _ => {
                let mut padded = [0; SHORT_KEY];
                padded[..key.len()].copy_from_slice(key);
                Self::short(&padded, key.len())
            }
        }
    }

    /// Whether a short key is ASCII.
    #[inline(always)]
    pub fn is_ascii(self) -> bool {
        (self.head | self.tail) & crate::simd::HIGH_BITS == 0
    }
}

const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
const VACANT: u32 = u32::MAX;

#[derive(Clone, Copy)]
#[repr(align(32))]
struct Bucket {
    head: u64,
    tail: u64,
    len: u32,
    column: u32,
}

/// An open-addressed table, sparse enough that a lookup rarely needs a second probe.
pub(super) struct KeyTable {
    buckets: Vec<Bucket>,
    multiplier: u64,
    shift: u32,
    /// Each column's key. A long key is compared in full after its hash matches.
    keys: Vec<Box<[u8]>>,
}

impl KeyTable {
    /// `keys` has each column's key, or `None` for a column that belongs to another table.
    pub fn new(keys: &[Option<&str>]) -> Self {
        let signatures: Vec<(Signature, u32)> = (0..)
            .zip(keys)
            .filter_map(|(column, key)| Some((Signature::of((*key)?.as_bytes()), column)))
            .collect();
        let vacant = Bucket { head: 0, tail: 0, len: VACANT, column: VACANT };
        let len = (6 * signatures.len()).next_power_of_two().max(256);
        let mut table = Self {
            buckets: vec![vacant; len],
            shift: u64::BITS - len.ilog2(),
            multiplier: HASH_MULTIPLIER,
            keys: keys.iter().map(|key| key.unwrap_or_default().as_bytes().into()).collect(),
        };
        table.choose_multiplier(&signatures);
        for (signature, column) in signatures {
            let mut place = table.first_bucket(signature);
            while table.buckets[place].len != VACANT {
                place = (place + 1) % table.buckets.len();
            }
            table.buckets[place] =
                Bucket { head: signature.head, tail: signature.tail, len: signature.len, column };
        }
        table
    }

    /// Tries several multipliers, because each collision costs a mispredicted branch in every record.
    fn choose_multiplier(&mut self, signatures: &[(Signature, u32)]) {
        let mut best = (usize::MAX, HASH_MULTIPLIER);
        for _ in 0..(4096 / (signatures.len() + 1)).max(2) {
            self.multiplier = self.multiplier.wrapping_mul(HASH_MULTIPLIER).rotate_left(23) | 1;
            let mut taken = vec![false; self.buckets.len()];
            let collides = |(signature, _): &&(Signature, u32)| {
                std::mem::replace(&mut taken[self.first_bucket(*signature)], true)
            };
            best = best.min((signatures.iter().filter(collides).count(), self.multiplier));
            if best.0 == 0 {
                break;
            }
        }
        self.multiplier = best.1;
    }

    #[inline(always)]
    fn first_bucket(&self, signature: Signature) -> usize {
        let key = signature.head.wrapping_add(signature.tail.rotate_left(31));
        // The product's high bits depend on the whole key.
        (key.wrapping_mul(self.multiplier) >> self.shift) as usize
    }

    #[inline(always)]
    fn probe(&self, signature: Signature, confirm: impl Fn(usize) -> bool) -> Option<usize> {
        let mut place = self.first_bucket(signature);
        loop {
            let bucket = self.buckets.get(place)?;
            if bucket.len == signature.len
                && bucket.head == signature.head
                && bucket.tail == signature.tail
                && confirm(bucket.column as usize)
            {
                return Some(bucket.column as usize);
            }
            if bucket.len == VACANT {
                return None;
            }
            place = (place + 1) & (self.buckets.len() - 1);
        }
    }

    #[inline(always)]
    pub fn find_short(&self, signature: Signature) -> Option<usize> {
        self.probe(signature, |_| true)
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        self.probe(Signature::of(key), |column| *self.keys[column] == *key)
    }
}
