//! FarmHash's `Fingerprint64`, which TensorFlow hashes strings with.
//!
//! The `farmhash` crate gives other values for strings of 128, 192, 256... bytes, so it is not used.

use std::num::Wrapping;

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xc3a5_c85c_97cb_3127);
const K1: Word = Wrapping(0xb492_b66f_be98_f273);
const K2: Word = Wrapping(0x9ae1_6a3b_2f90_404f);

/// The `N` bytes at `start`, as a little-endian number.
fn load<const N: usize>(bytes: &[u8], start: usize) -> Word {
    let mut word = [0; 8];
    word[..N].copy_from_slice(&bytes[start..start + N]);
    Wrapping(u64::from_le_bytes(word))
}

fn rotated(word: Word, bits: u32) -> Word {
    Wrapping(word.0.rotate_right(bits))
}

fn folded(word: Word) -> Word {
    word ^ (word >> 47)
}

fn combined(first: Word, second: Word, factor: Word) -> Word {
    folded((second ^ folded((first ^ second) * factor)) * factor) * factor
}

#[inline]
pub(super) fn fingerprint64(bytes: &[u8]) -> u64 {
    let (len, word) = (bytes.len(), |start| load::<8>(bytes, start));
    let count = Wrapping(len as u64);
    let factor = K2 + count + count;
    let pair = |[a, b, c, d]: [Word; 4], offset: Word| {
        (rotated(a + b, 43) + rotated(c, 30) + d, a + rotated(b + offset, 18) + c)
    };
    let of_ends = |head: Word| pair([head, word(8), word(len - 8) * factor, word(len - 16) * K2], K2);
    let (first, second) = match len {
        0 => return K2.0,
        1..4 => {
            let byte = |place| load::<1>(bytes, place);
            let (low, high) = (byte(0) + (byte(len / 2) << 8), count + (byte(len - 1) << 2));
            return (folded((low * K2) ^ (high * K0)) * K2).0;
        }
        4..8 => (count + (load::<4>(bytes, 0) << 3), load::<4>(bytes, len - 4)),
        8..=16 => {
            let (head, tail) = (word(0) + K2, word(len - 8));
            (rotated(tail, 37) * factor + head, (rotated(head, 25) + tail) * factor)
        }
        17..=32 => of_ends(word(0) * K1),
        33..=64 => {
            let head = word(0) * K2;
            let (first, second) = of_ends(head);
            let late = [first + word(len - 32), combined(first, second, factor) + word(len - 24)];
            pair([word(16) * factor, word(24), late[0] * factor, late[1] * factor], head)
        }
        _ => return of_long(bytes).0,
    };
    combined(first, second, factor).0
}

/// The state for more than 64 bytes. The fields have their names in the algorithm's description.
#[derive(Default)]
struct State {
    x: Word,
    y: Word,
    z: Word,
    v: (Word, Word),
    w: (Word, Word),
}

impl State {
    fn absorb(&mut self, chunk: &[u8], factor: Word, weight: Word) {
        let word = |number: usize| load::<8>(chunk, 8 * number);
        let half = |first: usize, a: Word, b: Word| {
            let (head, last) = (a + word(first), word(first + 3));
            let sum = head + word(first + 1) + word(first + 2);
            (sum + last, rotated(b + head + last, 21) + rotated(sum, 44) + head)
        };
        let Self { x, y, z, v, w } = *self;
        let x = (rotated(x + y + v.0 + word(1), 37) * factor) ^ (w.1 * weight);
        let y = rotated(y + v.1 + word(6), 42) * factor + v.0 * weight + word(5);
        let z = rotated(z + w.0, 33) * factor;
        *self = Self { x: z, y, z: x, v: half(0, v.1 * factor, x + w.0), w: half(4, z + w.1, y + word(2)) };
    }
}

fn of_long(bytes: &[u8]) -> Word {
    let (seed, offset, len) = (Wrapping(81), Wrapping(113), bytes.len());
    let y = seed * K1 + offset;
    let mut state =
        State { x: seed * K2 + load::<8>(bytes, 0), y, z: folded(y * K2 + offset) * K2, ..State::default() };
    for chunk in bytes[..len - 1].chunks_exact(64) {
        state.absorb(chunk, K1, Wrapping(1));
    }
    let factor = K1 + ((state.z & Wrapping(0xff)) << 1);
    state.w.0 += (len as u64 - 1) % 64;
    state.v.0 += state.w.0;
    state.w.0 += state.v.0;
    state.absorb(&bytes[len - 64..], factor, Wrapping(9));
    let State { x, y, z, v, w } = state;
    combined(combined(v.0, w.0, factor) + folded(y) * K0 + z, combined(v.1, w.1, factor) + x, factor)
}
