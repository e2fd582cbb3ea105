//! Columns to be written, in the layout of [`crate::column`] but in the caller's memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::column::{Span, Strings};
use crate::example::{List, RecordBuilder, ScalarKey};
use crate::framing::{Frames, HEADER_LEN, OVERHEAD};
use crate::memory::{Buffer, Shared, Storage};
use crate::pipeline::ThreadPool;
use crate::{Error, Result};

/// Rows are encoded in tasks of about this many bytes, which stay in the cache until they are written.
const TASK_BYTES: usize = 512 << 10;

/// The innermost values of a [`SourceColumn`].
pub enum SourceValues {
    /// No values, and the kind is unknown.
    Kindless,
    /// Integers.
    Ints(Shared<i64>),
    /// Floats.
    Floats(Shared<f32>),
    /// Byte strings.
    Strings(Strings),
}

/// One feature of some rows. `None` means that the column does not have that layer.
pub struct SourceColumn {
    /// The feature's key.
    pub key: String,
    /// The values, flat.
    pub values: SourceValues,
    /// The number of values in each entry.
    pub width: usize,
    /// Where each Feature's entries start. Without it, each has one entry.
    pub item_splits: Option<Shared<i64>>,
    /// Which Features exist. A missing step is written with no kind.
    pub presence: Option<Shared<u8>>,
    /// Where each row's steps start. If it is set, the column is a feature list.
    pub step_splits: Option<Shared<i64>>,
    /// Which rows have the feature list.
    pub list_presence: Option<Shared<u8>>,
    /// Whether a missing Feature outside a feature list is written with no kind, instead of being left out.
    pub keep_key: bool,
}

fn slice<T>(shared: &Shared<T>) -> &[T] {
    (**shared).as_ref()
}

/// A column's arrays as plain slices, so that they are not looked up again for each row.
struct View<'a> {
    column: &'a SourceColumn,
    /// Set if each row has at most one number.
    scalar_key: Option<ScalarKey>,
    integers: &'a [i64],
    floats: &'a [f32],
    item_splits: Option<&'a [i64]>,
    presence: Option<&'a [u8]>,
    step_splits: Option<&'a [i64]>,
    list_presence: Option<&'a [u8]>,
}

/// The range of the next inner layer that `outer` covers, according to `splits`.
#[inline(always)]
fn inner_range(splits: Option<&[i64]>, outer: Range<usize>) -> Range<usize> {
    splits.map_or(outer.clone(), |splits| splits[outer.start] as usize..splits[outer.end] as usize)
}

impl SourceColumn {
    fn view(&self) -> View<'_> {
        let is_scalar = self.width == 1 && self.item_splits.is_none() && self.step_splits.is_none();
        View {
            column: self,
            scalar_key: ScalarKey::new(&self.key).filter(|_| is_scalar),
            integers: if let SourceValues::Ints(integers) = &self.values { slice(integers) } else { &[] },
            floats: if let SourceValues::Floats(floats) = &self.values { slice(floats) } else { &[] },
            item_splits: self.item_splits.as_ref().map(slice),
            presence: self.presence.as_ref().map(slice),
            step_splits: self.step_splits.as_ref().map(slice),
            list_presence: self.list_presence.as_ref().map(slice),
        }
    }

    /// Fails unless each layer matches the one above it, and the outermost layer has `rows` rows.
    pub fn check(&self, rows: usize) -> Result<()> {
        let view = self.view();
        let inner_count = |count: usize, presence: Option<&[u8]>, splits: Option<&[i64]>| {
            if presence.is_some_and(|presence| presence.len() != count) {
                return None;
            }
            let Some(splits) = splits else { return Some(count) };
            let is_valid = splits.len() == count + 1 && splits[0] == 0 && splits.is_sorted();
            is_valid.then(|| splits[count] as usize)
        };
        let values = match &self.values {
            SourceValues::Strings(strings) => strings.spans().len(),
            _ => view.integers.len() + view.floats.len(),
        };
        let features = inner_count(rows, view.list_presence, view.step_splits);
        let entries = features.and_then(|features| inner_count(features, view.presence, view.item_splits));
        match entries.and_then(|entries| entries.checked_mul(self.width)) {
            Some(expected) if expected == values => Ok(()),
            _ => Err(Error::schema("the column's row_splits or presence do not fit its values.")
                .in_feature(&self.key)),
        }
    }

    /// Adds this column's feature of `row` to `record`.
    pub fn encode(&self, row: usize, record: &mut RecordBuilder) -> Result<()> {
        self.view().encode(row, record)
    }

    /// Fails if a mapped file that holds the strings has shrunk. Call it after encoding.
    pub fn check_intact(&self) -> Result<()> {
        if let SourceValues::Strings(strings) = &self.values { strings.check_intact() } else { Ok(()) }
    }
}

impl<'a> View<'a> {
    #[inline(always)]
    fn values(&self, features: Range<usize>) -> Range<usize> {
        let entries = inner_range(self.item_splits, features);
        entries.start * self.column.width..entries.end * self.column.width
    }

    #[inline(always)]
    fn has(&self, feature: usize) -> bool {
        self.presence.is_none_or(|presence| presence[feature] != 0)
    }

    #[inline(always)]
    fn list(&self, feature: usize) -> List<'a, impl Iterator<Item = &'a [u8]> + use<'a>> {
        let values = self.values(feature..feature + 1);
        match &self.column.values {
            _ if !self.has(feature) => List::Kindless,
            SourceValues::Kindless => List::Kindless,
            SourceValues::Ints(_) => List::Ints(&self.integers[values]),
            SourceValues::Floats(_) => List::Floats(&self.floats[values]),
            SourceValues::Strings(strings) => {
                List::Strings(strings.spans()[values].iter().map(|span| strings.bytes(*span)))
            }
        }
    }

    #[inline(always)]
    fn encode(&self, row: usize, record: &mut RecordBuilder) -> Result<()> {
        match (
            self.scalar_key.as_ref().filter(|_| self.has(row)),
            self.integers.get(row),
            self.floats.get(row),
        ) {
            (Some(key), Some(integer), _) => record.scalar_int(key, *integer),
            (Some(key), _, Some(float)) => record.scalar_float(key, *float),
            _ => self.encode_any(row, record),
        }
    }

    fn encode_any(&self, row: usize, record: &mut RecordBuilder) -> Result<()> {
        let key = &self.column.key;
        let encoded = match self.step_splits {
            None if self.has(row) || self.column.keep_key => record.feature(key, self.list(row)),
            Some(_) if self.list_presence.is_none_or(|presence| presence[row] != 0) => {
                inner_range(self.step_splits, row..row + 1)
                    .try_for_each(|step| record.step(self.list(step)))
                    .and_then(|()| record.finish_feature_list(key))
            }
            _ => Ok(()),
        };
        encoded.map_err(|error| error.in_feature(key))
    }

    /// About how many bytes `rows` take when encoded.
    fn encoded_len(&self, rows: Range<usize>) -> usize {
        let features = inner_range(self.step_splits, rows.clone());
        let values = self.values(features.clone());
        let value_bytes = match &self.column.values {
            SourceValues::Strings(strings) => {
                strings.spans()[values].iter().map(|span| span.len as usize + 2).sum()
            }
            _ => 4 * values.len(),
        };
        rows.len() * (self.column.key.len() + 6) + 6 * features.len() + value_bytes
    }
}

/// Rows to be written.
pub struct Table {
    columns: Vec<SourceColumn>,
    rows: usize,
    /// The number of the first row in error messages.
    first_row: u64,
}

impl Table {
    /// Fails unless every column has `rows` rows.
    pub fn new(columns: Vec<SourceColumn>, rows: usize, first_row: u64) -> Result<Arc<Self>> {
        for column in &columns {
            column.check(rows)?;
        }
        Ok(Arc::new(Self { columns, rows, first_row }))
    }

    fn encoded_len(&self, rows: Range<usize>) -> usize {
        rows.len() * (OVERHEAD + 3)
            + self.columns.iter().map(|column| column.view().encoded_len(rows.clone())).sum::<usize>()
    }

    /// Cuts the rows into ranges that are each worth a task.
    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (rows, len) =
            (self.rows, (self.rows * TASK_BYTES / self.encoded_len(0..self.rows).max(1)).max(1));
        (0..rows).step_by(len).map(move |start| start..rows.min(start + len))
    }

    /// Fails if a mapped file that holds some of the strings has shrunk. Call it after encoding.
    pub(super) fn check_intact(&self) -> Result<()> {
        self.columns.iter().try_for_each(SourceColumn::check_intact)
    }

    /// Encodes the rows on `pool`, and gives them to `consume` in order.
    pub(super) fn encode(
        self: &Arc<Self>,
        pool: &mut ThreadPool,
        mut consume: impl FnMut(&mut ThreadPool, Frames) -> Result<()>,
    ) -> Result<()> {
        let (mut ranges, mut pending, mut pending_bytes) = (self.ranges(), VecDeque::new(), 0);
        loop {
            while pending.len() < pool.backlog()
                && pending_bytes < pool.backlog() * 16 * TASK_BYTES
                && let Some(rows) = ranges.next()
            {
                let (table, bytes) = (Arc::clone(self), self.encoded_len(rows.clone()));
                pending_bytes += bytes;
                pending.push_back((pool.post(move |_| table.encode_rows(rows)), bytes));
            }
            let Some((task, bytes)) = pending.pop_front() else { return self.check_intact() };
            pending_bytes -= bytes;
            let frames = pool.wait(task)?;
            consume(pool, frames)?;
        }
    }

    pub(super) fn encode_rows(&self, rows: Range<usize>) -> Result<Frames> {
        let bytes = self.encoded_len(rows.clone());
        let views: Vec<View> = self.columns.iter().map(SourceColumn::view).collect();
        let (mut record, mut frames) =
            (RecordBuilder::new()?, Frames::with_capacity((bytes + bytes / 4).min(64 << 20))?);
        for row in rows {
            let encoded = views
                .iter()
                .try_for_each(|view| view.encode(row, &mut record))
                .and_then(|()| record.finish(&mut frames));
            encoded.map_err(|error| error.at_record(self.first_row + row as u64))?;
        }
        Ok(frames)
    }

    /// Each row's payload.
    pub fn serialize(self: &Arc<Self>, pool: &mut ThreadPool) -> Result<Strings> {
        let mut payloads =
            Strings { spans: Buffer::with_capacity(self.rows * size_of::<Span>())?, owners: Vec::new() };
        self.encode(pool, |_, frames| {
            for frame in frames.bounds.windows(2) {
                let (start, len) = ((frame[0] + HEADER_LEN) as u64, (frame[1] - frame[0] - OVERHEAD) as u32);
                payloads.spans.push(Span { start, len, owner: payloads.owners.len() as u32 })?;
            }
            payloads.owners.push(Arc::new(Storage::Buffered(frames.bytes)));
            Ok(())
        })?;
        Ok(payloads)
    }
}
