//! Turns packed floats and varints into values of the column's dtype.

use super::{Builder, Problem};
use crate::column::{DType, Kind, Number, with_number_type};
use crate::example::schema::Arity;
use crate::memory::Buffer;
use crate::simd::{self, VARINT_SLACK};

/// Room for integers on their way to another dtype.
pub(super) type Integers = Vec<i64>;

impl Builder<'_> {
    /// Adds the floats in `packed`, and returns their number. On failure, nothing is added.
    #[inline]
    pub(super) fn push_floats(&mut self, packed: &[u8]) -> Result<usize, Problem> {
        if self.field.dtype == DType::Float32 {
            // Copy in chunks, so that prefetching overlaps with copying.
            for (target, floats) in
                self.values.append_spare(packed.len())?.chunks_mut(1024).zip(packed.chunks(1024))
            {
                simd::prefetch_beyond(target);
                target.copy_from_slice(floats);
            }
            return Ok(packed.len() / 4);
        }
        let floats = packed.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes));
        self.push_converted(floats)
    }

    /// The most values that the list `packed` can add to the column.
    #[inline]
    pub(super) fn most_integers(&self, packed: &[u8]) -> usize {
        match self.field.arity {
            Arity::Exactly(wanted) => wanted.min(packed.len()),
            // Counting costs less than working memory for each byte of a long list.
            _ if packed.len() >= 1 << 16 && self.field.dtype != DType::Int64 => {
                simd::count_varints(packed).unwrap_or(0)
            }
            _ => packed.len(),
        }
    }

    /// Adds the varints in `packed`, and returns their number. On failure, nothing is added.
    /// If there are more than `most`, that is a wrong count.
    #[inline(never)]
    pub(super) fn push_integers(
        &mut self,
        packed: &[u8],
        most: usize,
        integers: &mut Integers,
    ) -> Result<usize, Problem> {
        let (simd, room) = (self.simd, most + VARINT_SLACK);
        let problem = |_| simd::count_varints(packed).map_or(Problem::Unusual, Problem::Count);
        if self.field.dtype == DType::Int64 {
            let count = simd.decode_varints(packed, self.values.spare(room)?).map_err(problem)?;
            self.values.advance::<i64>(count);
            return Ok(count);
        }
        if let DType::Int32 | DType::UInt32 = self.field.dtype
            && let Some(count) = simd.decode_short_varints(packed, self.values.spare(room)?)
        {
            self.values.advance::<u32>(count);
            return Ok(count);
        }
        integers.resize(integers.len().max(room), 0);
        let short = bytemuck::cast_slice_mut(&mut integers[..]);
        if let Some(count) = simd.decode_short_varints(packed, short) {
            return self.push_converted(short[..count].iter().map(|value| i64::from(*value)));
        }
        let count = simd.decode_varints(packed, integers).map_err(problem)?;
        self.push_converted(integers[..count].iter().copied())
    }

    /// Adds `stored`, and returns their number. If the dtype cannot hold one of them, nothing is added.
    #[inline(never)]
    pub(super) fn push_converted<S: Stored>(
        &mut self,
        stored: impl ExactSizeIterator<Item = S> + Clone,
    ) -> Result<usize, Problem> {
        let (values, dtype) = (&mut self.values, self.field.dtype);
        self.simd.vectorized(
            #[inline(always)]
            || with_number_type!(dtype, T => convert::<S, T>(values, stored), Err(Problem::Kind(S::KIND))),
        )
    }
}

/// A number as a list stores it.
pub(super) trait Stored: Copy + ToString {
    const KIND: Kind;
    fn to<T: Number>(self) -> Option<T>;
}

impl Stored for i64 {
    const KIND: Kind = Kind::Int;

    #[inline(always)]
    fn to<T: Number>(self) -> Option<T> {
        T::from_int(self)
    }
}

impl Stored for f32 {
    const KIND: Kind = Kind::Float;

    #[inline(always)]
    fn to<T: Number>(self) -> Option<T> {
        T::from_float(self)
    }
}

#[inline(always)]
fn convert<S: Stored, T: Number>(
    values: &mut Buffer,
    stored: impl ExactSizeIterator<Item = S> + Clone,
) -> Result<usize, Problem> {
    // No early exit, so that the loop can be vectorised.
    let mut exact = true;
    for (target, value) in values.spare(stored.len())?.iter_mut().zip(stored.clone()) {
        let narrowed = value.to();
        exact &= narrowed.is_some();
        *target = narrowed.unwrap_or_else(T::zeroed);
    }
    if !exact {
        let first_inexact = stored.into_iter().find(|value| value.to::<T>().is_none());
        return Err(Problem::Inexact(first_inexact.map(|value| value.to_string()).unwrap_or_default()));
    }
    values.advance::<T>(stored.len());
    Ok(stored.len())
}
