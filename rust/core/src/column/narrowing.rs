//! Decides whether storing a float64 as a float32 changes the number that the user wrote.

/// Those that a float64 holds exactly.
pub(crate) const POWERS_OF_TEN: [f64; 23] = {
    let (mut powers, mut exponent) = ([1.0; 23], 1);
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10.0;
        exponent += 1;
    }
    powers
};
/// From here on, a float32 does not hold every whole number.
const MAX_EXACT: f64 = (1 << 24) as f64;
/// A whole number below this may be an id or a time, so every digit of it counts.
const MAX_ID: f64 = u64::MAX as f64;

/// Whether the float32 nearest to `double` equals it, or is printed with the same digits, as 0.1 is.
#[inline]
pub fn survives_narrowing(double: f64) -> bool {
    let single = double as f32;
    if f64::from(single) == double || double.is_nan() {
        return true;
    }
    if (MAX_EXACT..=MAX_ID).contains(&double.abs()) {
        return false;
    }
    is_plainly_shortest(double.abs(), single.abs()) || is_shortest(double, single)
}

/// Whether `double` is a shortest decimal that stands for `single`.
#[cold]
fn is_shortest(double: f64, single: f32) -> bool {
    let text = format!("{single:e}");
    let Ok(printed) = text.parse::<f64>() else { return false };
    // Where two decimals are equally near, programs differ in which they print.
    let is_tie = ((printed + double) / 2.0 / f64::from(single) - 1.0).abs() < 4.0 * f64::EPSILON;
    printed == double || is_tie && format!("{double:e}").len() == text.len()
}

/// A quicker test for the usual case. It may be false where [`is_shortest`] is true.
#[inline]
fn is_plainly_shortest(double: f64, single: f32) -> bool {
    // Decimals with this many places are farther apart than float32 values, and those with one more are closer.
    let places = (f64::from(150 - (single.to_bits() >> 23) as i32) * std::f64::consts::LOG10_2) as usize;
    let Some(&[coarse, fine]) = POWERS_OF_TEN.get(places..places + 2) else { return false };
    // A value near the middle of two decimals is left to the exact test.
    let nearest = |scale: f64| ((f64::from(single) * scale + 0.5) as u64) as f64 / scale;
    let is_clear = |scale: f64| ((double - f64::from(single)) * scale).abs() < 0.499;
    single < 1e6
        && (nearest(coarse) == double
            || nearest(coarse) as f32 != single && nearest(fine) == double && is_clear(fine))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_people_write() {
        assert!(
            [0.1, 19.99, 0.17382812, 0.17382813, -1234567.9, 16777216.0, 6.02e23, 1e-30, f64::INFINITY]
                .into_iter()
                .all(survives_narrowing)
        );
        let changed = [1234567.89, 48.8583701, 16777217.0, 123456790.0, 1704164645.123, 1e-50, 1e39];
        assert!(!changed.into_iter().any(survives_narrowing));
    }

    #[test]
    fn the_quick_test_agrees_with_printing() {
        let (mut random, mut quick) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..200_000 {
            let digits = random.u32(1..10);
            let double: f64 =
                format!("{}e{}", random.u64(1..10_u64.pow(digits)), random.i32(-22..2)).parse().unwrap();
            if is_plainly_shortest(double, double as f32) {
                assert!(is_shortest(double, double as f32), "{double}");
                quick += 1;
            }
        }
        assert!(quick > 50_000);
    }
}
