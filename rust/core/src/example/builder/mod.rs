//! The second pass: decodes the located features into values, one column at a time.
//!
//! [`Builder::push`] adds one row of any form, and says what is wrong with it. [`Builder::push_tile`] is the
//! fast way to add many.

mod lists;
mod numbers;
mod runs;
mod scalars;
mod steps;
mod strings;

use std::sync::Arc;

use runs::Run;
pub(super) use runs::Scratch;

use super::schema::{Absence, Arity, Field};
use super::slot::Row;
use super::wire::List;
use crate::Error;
use crate::column::{Column, Kind, Layer, Strings, Values};
use crate::memory::{Buffer, Storage};
use crate::simd::{Simd, VARINT_SLACK};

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
    value_size: usize,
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
}

impl<'a> Builder<'a> {
    /// A builder with room for `rows` records and `value_bytes` of values.
    #[inline(always)]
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
            value_size: field.dtype.size(),
            features: 0,
            items: 0,
            item_splits: field.width().is_none().then(splits).transpose()?,
            presence: presence(&field.absence).transpose()?,
            step_splits: field.steps.is_some().then(splits).transpose()?,
            list_presence: field.steps.as_ref().and_then(presence).transpose()?,
            seen: false,
            kindless: false,
        })
    }

    pub fn value_bytes(&self) -> usize {
        self.values.len()
    }

    #[inline(always)]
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

    /// Adds one record's Feature or FeatureList. On a mismatch, nothing is added.
    pub fn push(
        &mut self,
        row: &Row,
        stored: Option<&[u8]>,
        scratch: &mut Scratch,
    ) -> Result<(), StepProblem> {
        self.seen |= stored.is_some();
        match &self.field.steps {
            None => {
                self.kindless |= stored.is_some_and(<[u8]>::is_empty);
                self.push_feature(row, stored.unwrap_or_default(), scratch).map_err(|problem| (None, problem))
            }
            Some(Absence::Fail) if stored.is_none() => Err((None, Problem::Absent)),
            Some(_) => self.push_steps(row, stored, scratch),
        }
    }

    #[inline(always)]
    fn push_feature(&mut self, row: &Row, feature: &[u8], scratch: &mut Scratch) -> Result<(), Problem> {
        let list = List::of(feature).ok_or(Problem::Unusual)?;
        let start = self.values.len();
        let count = match list.kind {
            None => self.push_absent()?,
            Some(kind) if self.field.dtype.reads(kind) => {
                let pushed = self.push_values(row, kind, list.body, scratch);
                pushed.inspect_err(|_| self.values.truncate(start))?
            }
            Some(kind) => return Err(Problem::Kind(kind)),
        };
        match self.field.arity {
            Arity::Exactly(wanted) if count == wanted => {}
            Arity::Items(1) => self.items += count,
            Arity::Items(item) if count % item == 0 => self.items += count / item,
            Arity::Padded { item, total, .. } if count % item == 0 => {
                let size = self.value_size;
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
        fill(&mut self.values, &self.fillers.default, count * self.value_size)?;
        Ok(count)
    }

    #[inline(always)]
    fn push_values(
        &mut self,
        row: &Row,
        kind: Kind,
        body: &[u8],
        scratch: &mut Scratch,
    ) -> Result<usize, Problem> {
        match kind {
            Kind::Bytes => self.push_strings(row, body),
            Kind::Float => self.push_floats(body),
            Kind::Int => self.push_integers(body, self.most_integers(body), &mut scratch.integers),
        }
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
