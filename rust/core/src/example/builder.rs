//! The second pass: decodes the located features into values, one column at a time.

use std::sync::Arc;

use super::locate::Slot;
use super::scalar;
use super::schema::{Absence, Arity, Field};
use super::wire::{self, FIELD_1, List};
use crate::Error;
use crate::column::{Column, DType, Kind, Layer, Number, Span, Strings, Values, with_number_type};
use crate::memory::{Buffer, Storage};
use crate::simd::{self, Simd, VARINT_SLACK};

/// A missing step is stored in two bytes, but takes as much memory as a present one. This limits the total.
const MAX_FILLED_BYTES: usize = 128 << 20;
/// A varint of one byte becomes an int64, and an empty string of two bytes becomes a span.
const MAX_BYTES_PER_STORED_BYTE: usize = 8;

/// A record whose features have been located.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    /// The payload, and whatever follows it in memory.
    pub bytes: &'a [u8],
    /// The span of the payload. The spans of its strings are computed from it.
    pub span: Span,
}

/// Why a feature could not be added to its column.
#[derive(Debug)]
pub(super) enum Problem {
    /// The fast path does not know the layout.
    Unusual,
    Absent,
    Kind(Kind),
    Count(usize),
    /// The dtype cannot hold this value.
    Inexact(String),
    NotUtf8,
    /// The values that stand for missing steps are past the limit.
    TooMuchFill,
    Failed(Error),
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A problem, with its step number if it is in a feature list.
pub(super) type StepProblem = (Option<usize>, Problem);

/// Default and padding values, in the column's memory format so that they can be copied directly.
#[derive(Default)]
pub(super) struct Fillers {
    pub default: Vec<u8>,
    pub padding: Vec<u8>,
}

pub(super) struct Builder<'a> {
    field: &'a Field,
    fillers: &'a Fillers,
    simd: Simd,
    /// Numbers, or the spans of strings.
    values: Buffer,
    /// The number of Features added: one for each record, or for each step.
    features: usize,
    /// The number of items added, if Features vary in length.
    items: usize,
    item_splits: Option<Buffer>,
    presence: Option<Buffer>,
    step_splits: Option<Buffer>,
    list_presence: Option<Buffer>,
    seen: bool,
    kindless: bool,
    integers: Vec<i64>,
}

impl<'a> Builder<'a> {
    /// A builder with room for `rows` records and `value_bytes` of values.
    pub fn new(
        field: &'a Field,
        fillers: &'a Fillers,
        simd: Simd,
        rows: usize,
        value_bytes: usize,
    ) -> Result<Self, Error> {
        let splits = || {
            Buffer::with_capacity(8 * (rows + 1)).and_then(|mut splits| splits.push(0_i64).map(|()| splits))
        };
        let presence =
            |absence: &Absence| matches!(absence, Absence::Null).then(|| Buffer::with_capacity(rows));
        Ok(Self {
            field,
            fillers,
            simd,
            values: Buffer::with_capacity(value_bytes.saturating_add(8 * VARINT_SLACK))?,
            features: 0,
            items: 0,
            item_splits: field.width().is_none().then(splits).transpose()?,
            presence: presence(&field.absence).transpose()?,
            step_splits: field.steps.is_some().then(splits).transpose()?,
            list_presence: field.steps.as_ref().and_then(presence).transpose()?,
            seen: false,
            kindless: false,
            integers: Vec::new(),
        })
    }

    pub fn value_bytes(&self) -> usize {
        self.values.len()
    }

    pub fn finish(self, owners: &[Arc<Storage>]) -> Column {
        let layers = [
            self.item_splits.map(Layer::Splits),
            self.presence.map(Layer::Presence),
            self.step_splits.map(Layer::Splits),
            self.list_presence.map(Layer::Presence),
        ];
        let values = match self.field.dtype.kind() {
            Kind::Bytes => Values::Strings(Strings { spans: self.values, owners: owners.to_vec() }),
            _ => Values::Numbers(self.values),
        };
        let entries = if self.field.width().is_some() { self.features } else { self.items };
        Column {
            values,
            entries,
            layers: layers.into_iter().flatten().collect(),
            seen: self.seen,
            kindless: self.kindless,
        }
    }

    /// Adds `rows` until a feature is not one number of the column's dtype. Returns how many were added.
    #[inline]
    pub fn push_scalars(&mut self, rows: &[Row], slots: &[Slot], stride: usize) -> Result<usize, Error> {
        let count = match (self.field.dtype, &self.field.arity, &self.field.steps) {
            (DType::Float32, Arity::Exactly(1), None) => {
                scalars(&mut self.values, rows, slots, stride, scalar::float)?
            }
            (DType::Int64, Arity::Exactly(1), None) => {
                let count = scalars(&mut self.values, rows, slots, stride, scalar::septets)?;
                self.join_last_septets(count)
            }
            _ => return Ok(0),
        };
        self.seen |= count > 0;
        self.add_present(count).map(|()| count)
    }

    /// Adds one record's Feature or FeatureList. On a mismatch, nothing is added.
    #[inline]
    pub fn push(&mut self, row: &Row, slot: Slot) -> Result<(), StepProblem> {
        let stored = slot.within(row.bytes);
        self.seen |= stored.is_some();
        self.kindless |= stored.is_some_and(<[u8]>::is_empty);
        match &self.field.steps {
            None => self.push_feature(row, stored.unwrap_or_default()).map_err(|problem| (None, problem)),
            Some(Absence::Fail) if stored.is_none() => Err((None, Problem::Absent)),
            Some(_) => self.push_steps(row, stored),
        }
    }

    fn push_steps(&mut self, row: &Row, steps: Option<&[u8]>) -> Result<(), StepProblem> {
        let (features, items, value_bytes) = (self.features, self.items, self.values.len());
        let unread =
            self.push_uniform_steps(row, steps.unwrap_or_default()).map_err(|error| (None, error.into()))?;
        let max_bytes = MAX_FILLED_BYTES + MAX_BYTES_PER_STORED_BYTE * steps.map_or(0, <[u8]>::len);
        for step in wire::repeated(unread) {
            let pushed = match step {
                None => Err(Problem::Unusual),
                Some([]) if self.values.len() - value_bytes > max_bytes => Err(Problem::TooMuchFill),
                Some(step) => self.push_feature(row, step),
            };
            if let Err(problem) = pushed {
                let number = self.features - features;
                (self.features, self.items) = (features, items);
                self.values.truncate(value_bytes);
                if let Some(splits) = &mut self.item_splits {
                    splits.truncate(8 * (features + 1));
                }
                if let Some(presence) = &mut self.presence {
                    presence.truncate(features);
                }
                return Err((Some(number), problem));
            }
        }
        push_to(&mut self.step_splits, self.features as i64)
            .and_then(|()| push_to(&mut self.list_presence, u8::from(steps.is_some())))
            .map_err(|error| (None, error.into()))
    }

    /// Adds steps while each holds a fixed number of floats, or one integer. Returns the remaining steps.
    #[inline]
    fn push_uniform_steps<'s>(&mut self, row: &Row, mut steps: &'s [u8]) -> Result<&'s [u8], Error> {
        let mut count = 0;
        match (self.field.dtype, &self.field.arity) {
            (DType::Float32, &Arity::Exactly(width @ 1..)) => {
                // Every step of this width has the same bytes before its floats.
                let mut rest = steps;
                let first = wire::take_field(&mut rest, FIELD_1).and_then(List::of);
                let Some(List { body, .. }) =
                    first.filter(|list| list.kind == Some(Kind::Float) && list.body.len() == 4 * width)
                else {
                    return Ok(steps);
                };
                let (stride, prefix_len) = (steps.len() - rest.len(), wire::position(body, steps));
                let prefix_of = |step: &[u8]| {
                    let word = row.bytes[wire::position(step, row.bytes)..].first_chunk()?;
                    Some(u128::from_le_bytes(*word) << (128 - 8 * prefix_len.min(16)))
                };
                let Some(expected) = prefix_of(steps).filter(|_| prefix_len <= 16) else { return Ok(steps) };
                let targets =
                    self.values.spare::<u8>(steps.len() / stride * body.len())?.chunks_exact_mut(body.len());
                for (target, step) in targets.zip(steps.chunks_exact(stride)) {
                    if prefix_of(step) != Some(expected) {
                        break;
                    }
                    simd::prefetch_beyond(target);
                    target.copy_from_slice(&step[prefix_len..]);
                    count += 1;
                }
                self.values.advance::<f32>(count * width);
                steps = &steps[count * stride..];
            }
            (DType::Int64, Arity::Exactly(1)) => {
                // The shortest such step has seven bytes.
                for target in self.values.spare::<u64>(steps.len() / 7)? {
                    let Some((&[FIELD_1, len], feature)) = steps.split_first_chunk() else { break };
                    let Some(value) =
                        feature.first_chunk().and_then(|feature| scalar::septets(feature, len.into()))
                    else {
                        break;
                    };
                    (*target, steps, count) = (value, &feature[usize::from(len)..], count + 1);
                }
                self.values.advance::<u64>(count);
                self.join_last_septets(count);
            }
            _ => {}
        }
        self.add_present(count).map(|()| steps)
    }

    /// Turns the last `count` values from [`scalar::septets`] into integers.
    #[inline]
    fn join_last_septets(&mut self, count: usize) -> usize {
        let start = self.values.len() - 8 * count;
        self.simd.join_all(bytemuck::cast_slice_mut(&mut self.values[start..]));
        count
    }

    /// Counts `count` more Features as present. Their values have already been added.
    #[inline]
    fn add_present(&mut self, count: usize) -> Result<(), Error> {
        self.features += count;
        self.presence.as_mut().map_or(Ok(()), |presence| fill(presence, &[1; 64], count))
    }

    #[inline(always)]
    fn push_feature(&mut self, row: &Row, feature: &[u8]) -> Result<(), Problem> {
        let list = List::of(feature).ok_or(Problem::Unusual)?;
        let start = self.values.len();
        let count = match list.kind {
            None => self.push_absent()?,
            Some(kind) if self.field.dtype.reads(kind) => {
                let pushed = self.push_values(row, kind, list.body);
                pushed.inspect_err(|_| self.values.truncate(start))?
            }
            Some(kind) => return Err(Problem::Kind(kind)),
        };
        match self.field.arity {
            Arity::Exactly(wanted) if count == wanted => {}
            Arity::Items(1) => self.items += count,
            Arity::Items(item) if count % item == 0 => self.items += count / item,
            Arity::Padded { item, total, .. } if count % item == 0 => {
                let size = self.field.dtype.size();
                self.values.truncate(start + total * size);
                fill(&mut self.values, &self.fillers.padding, total.saturating_sub(count) * size)?;
            }
            _ => {
                self.values.truncate(start);
                return Err(Problem::Count(count));
            }
        }
        self.features += 1;
        push_to(&mut self.item_splits, self.items as i64)?;
        Ok(push_to(&mut self.presence, u8::from(list.kind.is_some()))?)
    }

    /// Adds the fill values for a missing Feature, and returns their number.
    fn push_absent(&mut self) -> Result<usize, Problem> {
        let count = match self.field.absence {
            Absence::Fail => return Err(Problem::Absent),
            Absence::Empty => 0,
            Absence::Null | Absence::Default(_) => self.field.width().unwrap_or(0),
        };
        fill(&mut self.values, &self.fillers.default, count * self.field.dtype.size())?;
        Ok(count)
    }

    #[inline(always)]
    fn push_values(&mut self, row: &Row, kind: Kind, body: &[u8]) -> Result<usize, Problem> {
        match self.field.dtype {
            DType::Float32 => {
                let room = self.values.append_spare(body.len())?;
                // Copy in chunks, so that prefetching overlaps with copying.
                for (target, floats) in room.chunks_mut(1024).zip(body.chunks(1024)) {
                    simd::prefetch_beyond(target);
                    target.copy_from_slice(floats);
                }
                Ok(body.len() / 4)
            }
            DType::Int64 => self.push_integers(body),
            DType::Bytes | DType::Str => self.push_strings(row, body),
            _ => self.push_converted(kind, body),
        }
    }

    #[inline(always)]
    fn push_integers(&mut self, packed: &[u8]) -> Result<usize, Problem> {
        let room = if let Arity::Exactly(wanted) = self.field.arity { wanted } else { packed.len() };
        match self.simd.decode_varints(packed, self.values.spare(room + VARINT_SLACK)?) {
            Ok(count) => {
                self.values.advance::<i64>(count);
                Ok(count)
            }
            Err(_) => Err(simd::count_varints(packed).map_or(Problem::Unusual, Problem::Count)),
        }
    }

    #[inline(always)]
    fn push_strings(&mut self, row: &Row, body: &[u8]) -> Result<usize, Problem> {
        let mut count = 0;
        for string in wire::repeated(body) {
            let string = string.ok_or(Problem::Unusual)?;
            if self.field.dtype == DType::Str && str::from_utf8(string).is_err() {
                return Err(Problem::NotUtf8);
            }
            let start = row.span.start + wire::position(string, row.bytes) as u64;
            self.values.push(Span { start, len: string.len() as u32, owner: row.span.owner })?;
            count += 1;
        }
        Ok(count)
    }

    #[inline(never)]
    fn push_converted(&mut self, kind: Kind, body: &[u8]) -> Result<usize, Problem> {
        let values = &mut self.values;
        if kind == Kind::Float {
            let floats = body.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes));
            return with_number_type!(self.field.dtype, T => convert(values, floats, T::from_float), Err(Problem::Kind(kind)));
        }
        if self.integers.len() < body.len() + VARINT_SLACK {
            let count = if body.len() < 1 << 16 {
                body.len()
            } else {
                simd::count_varints(body).ok_or(Problem::Unusual)?
            };
            self.integers.resize(self.integers.len().max(count + VARINT_SLACK), 0);
        }
        let count = self.simd.decode_varints(body, &mut self.integers).map_err(|_| Problem::Unusual)?;
        let integers = self.integers[..count].iter().copied();
        with_number_type!(self.field.dtype, T => convert(values, integers, T::from_int), Err(Problem::Kind(kind)))
    }
}

#[inline(always)]
fn push_to<T: bytemuck::Pod>(layer: &mut Option<Buffer>, value: T) -> Result<(), Error> {
    layer.as_mut().map_or(Ok(()), |layer| layer.push(value))
}

/// Appends `len` bytes of `pattern` repeated, or of zeros if it is empty.
fn fill(values: &mut Buffer, pattern: &[u8], len: usize) -> Result<(), Error> {
    let spare: &mut [u8] = values.spare(len)?;
    match pattern.len() {
        0 => spare.fill(0),
        period => spare.chunks_mut(period).for_each(|chunk| chunk.copy_from_slice(&pattern[..chunk.len()])),
    }
    values.advance::<u8>(len);
    Ok(())
}

fn convert<S: Copy + ToString, T: Number>(
    values: &mut Buffer,
    stored: impl ExactSizeIterator<Item = S> + Clone,
    narrow: impl Fn(S) -> Option<T>,
) -> Result<usize, Problem> {
    // No early exit, so that the loop can be vectorised.
    let mut exact = true;
    for (target, value) in values.spare(stored.len())?.iter_mut().zip(stored.clone()) {
        let narrowed = narrow(value);
        exact &= narrowed.is_some();
        *target = narrowed.unwrap_or_else(T::zeroed);
    }
    if !exact {
        let first_inexact = stored.into_iter().find(|value| narrow(*value).is_none());
        return Err(Problem::Inexact(first_inexact.map(|value| value.to_string()).unwrap_or_default()));
    }
    values.advance::<T>(stored.len());
    Ok(stored.len())
}

#[inline(always)]
fn scalars<T: bytemuck::Pod>(
    values: &mut Buffer,
    rows: &[Row],
    slots: &[Slot],
    stride: usize,
    read: impl Fn(&[u8; 12], u32) -> Option<T>,
) -> Result<usize, Error> {
    let mut count = 0;
    for (target, row) in values.spare(rows.len())?.iter_mut().zip(rows) {
        // An absent slot has length 0, so `read` rejects it.
        let slot = slots[count * stride];
        let feature = row.bytes.get(slot.start as usize..).and_then(<[u8]>::first_chunk);
        let Some(value) = feature.and_then(|feature| read(feature, slot.len)) else { break };
        *target = value;
        count += 1;
    }
    values.advance::<T>(count);
    // A tile writes to more columns than the hardware prefetcher can track.
    values.prefetch_spare(count * size_of::<T>() + 64);
    Ok(count)
}
