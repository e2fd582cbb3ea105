//! The entropy coding of a sequential JPEG, read with no branch that depends on a coefficient.

use crate::simd::Block;

const INDEX_BITS: u32 = 11;
/// The run length that marks an end-of-block code. No real run of zeros is this long.
const END_RUN: u8 = 128;

/// Each coefficient's index in a block, in coding order. Entries after the 64th are 0. A write through
/// them is harmless, because `read_block` writes index 0 last.
pub(super) const ZIGZAG: [u8; 256] = {
    let (mut indexes, mut count, mut diagonal) = ([0; 256], 0, 0_u8);
    while diagonal < 15 {
        let mut offset = 0;
        while offset <= diagonal {
            let row = if diagonal % 2 == 1 { offset } else { diagonal - offset };
            if row < 8 && diagonal - row < 8 {
                indexes[count] = 8 * row + diagonal - row;
                count += 1;
            }
            offset += 1;
        }
        diagonal += 1;
    }
    indexes
};

/// The meaning of a Huffman code. In `Table::short`, all zeros mean that no short code matches.
#[derive(Clone, Copy, Default)]
#[repr(align(4))]
struct Symbol {
    /// The number of bits in the code and in the value that follows it.
    total_len: u8,
    code_len: u8,
    /// The right shift that extracts the value, when it starts at the second highest bit of a word.
    value_shift: u8,
    zeros_before: u8,
}

/// As many AC symbols as have their codes within one index. It passes over them without their values.
#[derive(Clone, Copy)]
#[repr(align(4))]
struct Skip {
    total_len: u8,
    /// What the symbols add to the index of the coefficient, with and without the last of them.
    advance: u8,
    advance_before_last: u8,
}

impl Skip {
    /// No block has room for it, so the next symbol is read alone.
    const NONE: Self = Self { total_len: 0, advance: 0, advance_before_last: 63 };

    /// `first`, followed by these symbols if they can be in the same block.
    fn after(self, first: Symbol) -> Self {
        let (total_len, advance) = (first.total_len, first.zeros_before + 1);
        match advance + self.advance_before_last {
            advance_before_last @ ..63 => Self {
                total_len: total_len + self.total_len,
                advance: advance + self.advance,
                advance_before_last,
            },
            _ => Self { total_len, advance, advance_before_last: 0 },
        }
    }
}

pub(super) struct Skips(Box<[Skip; 2 << INDEX_BITS]>);

impl Skips {
    /// The entries for indexes of `n` bits start at `1 << n`. Each is one symbol, then the entry for the rest.
    pub fn new(table: &Table) -> Self {
        let mut skips = Box::new([Skip::NONE; 2 << INDEX_BITS]);
        for bits in 1..=INDEX_BITS {
            let (shorter, mut unfilled) = skips.split_at_mut(1 << bits);
            let mut index = 0;
            // Codes are in order of their length, and each has a range of indexes.
            while let Some(&symbol @ Symbol { total_len: 1.., .. }) = table.short.get(index)
                && let Some(free_bits) = bits.checked_sub(symbol.code_len.into())
            {
                let rest_len = 1 << bits.saturating_sub(symbol.total_len.into());
                let entries = unfilled.split_off_mut(..1 << free_bits).expect("the codes fit the index");
                for (entry, rest) in entries.iter_mut().zip(&shorter[rest_len..2 * rest_len]) {
                    *entry = rest.after(symbol);
                }
                // The bits of the value make no difference.
                for filled in (rest_len.ilog2()..free_bits).map(|power| 1 << power) {
                    entries.copy_within(..filled, filled);
                }
                index += 1 << (INDEX_BITS - u32::from(symbol.code_len));
            }
        }
        Self(skips)
    }
}

pub(super) struct Table {
    short: Box<[Symbol; 1 << INDEX_BITS]>,
    /// The codes longer than `INDEX_BITS`, each with the exclusive end of the 16-bit prefixes that match it.
    long: Vec<(u32, Symbol)>,
}

impl Table {
    /// `counts` says how many of `symbols` have a code of each length.
    pub fn new(counts: &[u8; 16], symbols: &[u8], is_dc: bool) -> Option<Self> {
        let mut table = Self { short: Box::new([Symbol::default(); 1 << INDEX_BITS]), long: Vec::new() };
        let lengths = (1_u8..).zip(counts).flat_map(|(len, count)| std::iter::repeat_n(len, (*count).into()));
        let mut end = 0_u32;
        for (code_len, symbol) in lengths.zip(symbols) {
            let (run, size, start) = (symbol >> 4, symbol & 15, end);
            end += 1 << (16 - code_len);
            if end >= 1 << 16 || (is_dc && run > 0) {
                return None;
            }
            let zeros_before = if size == 0 && run < 15 { END_RUN } else { run };
            let symbol =
                Symbol { total_len: code_len + size, code_len, value_shift: 63 - size, zeros_before };
            if u32::from(code_len) <= INDEX_BITS {
                table.short[start as usize >> (16 - INDEX_BITS)..end as usize >> (16 - INDEX_BITS)]
                    .fill(symbol);
            } else {
                table.long.push((end, symbol));
            }
        }
        Some(table)
    }

    #[cold]
    fn long_symbol(&self, first_bits: u32) -> Option<Symbol> {
        self.long.iter().find(|(end, _)| first_bits < *end).map(|(_, symbol)| *symbol)
    }
}

/// Copies the coded bytes before the next marker to `coded`, without their escapes.
/// Returns the marker's code, or `None` if the file ends first.
pub(super) fn unescape(data: &mut &[u8], coded: &mut Vec<u8>) -> Option<u8> {
    coded.clear();
    loop {
        let (run, rest) = data.split_at(memchr::memchr(0xff, data).unwrap_or(data.len()));
        coded.extend_from_slice(run);
        *data = rest.get(2..).unwrap_or_default();
        if rest.get(1) != Some(&0) {
            coded.extend([0; Bits::PADDING]);
            return rest.get(1).copied();
        }
        coded.push(0xff);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    unread: &'a [u8],
    /// The next bits, starting at the most significant one.
    word: u64,
    count: u32,
}

impl<'a> Bits<'a> {
    /// Zero bytes after the data, so that whole words can be loaded up to its last bit.
    const PADDING: usize = 16;

    pub fn new(coded: &'a [u8]) -> Option<Self> {
        let mut bits = Self { unread: coded, word: 0, count: 0 };
        bits.refill().map(|()| bits)
    }

    /// Whether reading has stopped within the last byte, neither before it nor in the padding.
    pub fn is_at_end(&self) -> bool {
        self.unread.len() + self.count as usize / 8 == Self::PADDING
    }

    #[inline(always)]
    fn refill(&mut self) -> Option<()> {
        self.word |= u64::from_be_bytes(*self.unread.first_chunk()?) >> self.count;
        self.unread = &self.unread[(!self.count as usize >> 3) & 7..];
        self.count |= 56;
        Some(())
    }

    #[inline(always)]
    fn consume(&mut self, len: u8) {
        self.word = self.word.wrapping_shl(len.into());
        self.count -= u32::from(len);
    }

    /// The next value, and the zeros before it.
    #[inline(always)]
    fn next(&mut self, table: &Table) -> Option<(i16, u8)> {
        // At least 25 bits are left from the last refill, so the lookup need not wait for this one.
        let mut symbol = table.short[(self.word >> (64 - INDEX_BITS)) as usize];
        self.refill()?;
        if symbol.total_len == 0 {
            symbol = table.long_symbol((self.word >> 48) as u32)?;
        }
        let value = self.word.wrapping_shl(symbol.code_len.into());
        self.consume(symbol.total_len);
        // A negative value is stored as the complement of its magnitude, and so starts with 0.
        let negative = !(value as i64 >> 63) as u64;
        let magnitude = ((value ^ negative) >> 1).wrapping_shr(symbol.value_shift.into());
        Some(((magnitude ^ negative).wrapping_sub(negative) as i16, symbol.zeros_before))
    }

    /// Reads into `block`, which is all zeros. `previous_dc` is the DC coefficient of the previous block.
    #[inline(always)]
    pub fn read_block(
        &mut self,
        dc: &Table,
        ac: &Table,
        previous_dc: &mut i16,
        block: &mut Block,
    ) -> Option<()> {
        *previous_dc = previous_dc.wrapping_add(self.next(dc)?.0);
        let mut index = 0_u8;
        while index < 63 {
            let (value, zeros_before) = self.next(ac)?;
            index += zeros_before + 1;
            block[usize::from(ZIGZAG[usize::from(index)] & 63)] = value;
        }
        block[0] = *previous_dc;
        (index == 63 || index > END_RUN).then_some(())
    }

    /// Passes over a block. It fails exactly if [`Self::read_block`] would.
    #[inline(always)]
    pub fn skip_block(&mut self, dc: &Table, ac: &Table, skips: &Skips, previous_dc: &mut i16) -> Option<()> {
        *previous_dc = previous_dc.wrapping_add(self.next(dc)?.0);
        let mut index = 0_u8;
        while index < 63 {
            let skip = skips.0[(1 << INDEX_BITS) + (self.word >> (64 - INDEX_BITS)) as usize];
            if index + skip.advance_before_last < 63 {
                self.refill()?;
                self.consume(skip.total_len);
                index += skip.advance;
            } else {
                index += self.next(ac)?.1 + 1;
            }
        }
        (index == 63 || index > END_RUN).then_some(())
    }
}
