//! Parses columns whose cells are all plain numbers, which most are.
//!
//! A plain number has no sign but a minus, and no leading zero. If it is whole, it is short enough to be exact.
//! Each function gives `None` at any other cell, and the converter then applies its full rules.

use crate::column::POWERS_OF_TEN;

const MAX_INTEGER_DIGITS: usize = 18;
/// A float64 holds such a mantissa exactly, so one division gives the nearest value.
const MAX_FLOAT_DIGITS: usize = 15;

/// Empty cells give 0. `offsets` and `data` are those of a [`TextColumn`](super::TextColumn).
pub fn plain_integers(offsets: &[i32], data: &[u8]) -> Option<Vec<i64>> {
    parse_all(offsets, data, |digits, is_negative| {
        let value = if digits.len() <= MAX_INTEGER_DIGITS { append_digits(0, digits)? } else { return None };
        Some(if is_negative { -value } else { value })
    })
}

/// As [`plain_integers`], for numbers that may have a fraction after a dot, and an exponent.
pub fn plain_floats(offsets: &[i32], data: &[u8]) -> Option<Vec<f64>> {
    parse_all(offsets, data, |text, is_negative| {
        let (whole, fraction) = match text.iter().position(|byte| *byte == b'.') {
            Some(dot) => (&text[..dot], &text[dot + 1..]),
            None => (text, &[][..]),
        };
        let is_short = whole.len() + fraction.len() <= MAX_FLOAT_DIGITS;
        let mantissa = if is_short {
            append_digits(0, whole).and_then(|start| append_digits(start, fraction))
        } else {
            None
        };
        let value = match mantissa {
            _ if !text[0].is_ascii_digit() => return None,
            Some(mantissa) => mantissa as f64 / POWERS_OF_TEN[fraction.len()],
            // Many digits without a fraction or an exponent may be an id.
            None if text.iter().all(u8::is_ascii_digit) => return None,
            None => str::from_utf8(text).ok()?.parse().ok()?,
        };
        Some(if is_negative { -value } else { value })
    })
}

#[inline(always)]
fn parse_all<T: Default>(
    offsets: &[i32],
    data: &[u8],
    parse: impl Fn(&[u8], bool) -> Option<T>,
) -> Option<Vec<T>> {
    let mut values = Vec::with_capacity(offsets.len());
    for ends in offsets.windows(2) {
        let cell = data.get(ends[0] as usize..ends[1] as usize)?;
        let unsigned = cell.strip_prefix(b"-").unwrap_or(cell);
        values.push(match unsigned {
            [] if cell.is_empty() => T::default(),
            [] | [b'0', b'0'..=b'9', ..] => return None,
            _ => parse(unsigned, unsigned.len() < cell.len())?,
        });
    }
    Some(values)
}

#[inline(always)]
fn append_digits(value: i64, digits: &[u8]) -> Option<i64> {
    digits
        .iter()
        .try_fold(value, |value, byte| byte.is_ascii_digit().then(|| value * 10 + i64::from(byte - b'0')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_numbers_are_parsed_as_the_standard_library_does() {
        let (mut random, mut parsed) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..200_000 {
            let mut text: String = (0..random.usize(1..22)).map(|_| random.digit(10)).collect();
            for odd in ['.', '-'].into_iter().take(random.usize(..3)) {
                text.insert(if odd == '-' && random.bool() { 0 } else { random.usize(..=text.len()) }, odd);
            }
            let offsets = [0, text.len() as i32];
            if let Some(values) = plain_floats(&offsets, text.as_bytes()) {
                assert_eq!(Ok(values[0]), text.parse(), "{text}");
                parsed += 1;
            }
            if let Some(values) = plain_integers(&offsets, text.as_bytes()) {
                assert_eq!(Ok(values[0]), text.parse(), "{text}");
            }
        }
        assert!(parsed > 20_000);
    }
}
