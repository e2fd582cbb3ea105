//! Decodes a stage's columns of strings into columns of arrays.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::growth::Growth;
use super::image::Workspace;
use super::{Codec, Image, Raw, Tensor, threads};
use crate::column::{Batch, Column, Layer, Strings, Values};
use crate::memory::{Buffer, Storage};
use crate::pipeline::Scheduler;
use crate::records::{Fault, Records, Stage};
use crate::{Error, ErrorKind, Result};

/// The guessed size of a row that can expand, until the first batch has been decoded. It is large, so that
/// batches of no given size start with single rows.
const ASSUMED_ROW_BYTES: usize = 4 << 20;
/// Later images may be much larger than those seen so far, so a batch of no given size has only a few.
const MIN_ASSUMED_IMAGE_BYTES: usize = 128 << 10;

struct MediaColumn {
    column: usize,
    key: String,
    codec: Codec,
    /// The mean size of a decoded row in the latest batch.
    row_bytes: AtomicUsize,
}

/// A stage, followed by the decoding of some of its columns.
pub struct WithMedia<S> {
    inner: S,
    media: Vec<MediaColumn>,
}

impl<S> WithMedia<S> {
    /// `codecs` gives the index, key and codec of each column of strings to decode.
    pub fn new(inner: S, codecs: impl IntoIterator<Item = (usize, String, Codec)>) -> Self {
        let media = |(column, key, codec)| {
            let row_bytes = match &codec {
                Codec::Raw(raw) if !raw.zlib => raw.len().unwrap_or(0),
                _ => ASSUMED_ROW_BYTES,
            };
            MediaColumn { column, key, codec, row_bytes: row_bytes.into() }
        };
        Self { inner, media: codecs.into_iter().map(media).collect() }
    }

    /// Decodes the columns of `batch`. It needs only the locations of `records`, and not their bytes.
    pub(crate) fn decode(
        &self,
        batch: &mut Batch,
        records: &Records,
        scheduler: &Scheduler,
    ) -> Result<(), Fault> {
        for media in &self.media {
            let column = &mut batch.columns[media.column];
            let Values::Strings(strings) = &column.values else {
                unreachable!("arrays are stored in strings")
            };
            let stored = StoredColumn::of(strings, column, &media.key, records, scheduler);
            let (values, layer) = match &media.codec {
                Codec::Raw(raw) => stored.raw(raw),
                Codec::Tensor(tensor) => stored.tensors(tensor),
                Codec::Image(image) => stored.images(image),
            }?;
            if let Some(row_bytes) = values.len().checked_div(batch.rows) {
                let has_any_size = matches!(&media.codec, Codec::Image(image) if image.size.is_none());
                let minimum = if has_any_size { MIN_ASSUMED_IMAGE_BYTES } else { 0 };
                media.row_bytes.store(row_bytes.max(minimum), Relaxed);
            }
            column.values = values;
            if let Some((layer, entries)) = layer {
                column.layers.insert(0, layer);
                column.entries = entries;
            }
        }
        Ok(())
    }

    pub(crate) fn media_bytes_per_row(&self) -> usize {
        let plain = self.media.iter().filter(|media| !media.codec.expands());
        plain.map(|media| media.row_bytes.load(Relaxed)).fold(0, usize::saturating_add)
    }

    pub(crate) fn reserved_media_per_row(&self) -> Option<usize> {
        let expanding = self.media.iter().filter(|media| media.codec.expands());
        expanding.map(|media| media.row_bytes.load(Relaxed)).reduce(usize::saturating_add)
    }
}

impl<S: Stage<Output = Batch>> Stage for WithMedia<S> {
    type Output = Batch;

    fn process(&self, records: &Records, scheduler: &Scheduler) -> Result<Batch, Fault> {
        let mut batch = self.inner.process(records, scheduler)?;
        self.decode(&mut batch, records, scheduler).map(|()| batch)
    }

    fn bytes_per_row(&self) -> usize {
        self.inner.bytes_per_row().saturating_add(self.media_bytes_per_row())
    }

    fn reserved_per_row(&self) -> Option<usize> {
        self.reserved_media_per_row()
    }

    fn output_bytes(&self, batch: &Batch) -> usize {
        batch.bytes()
    }
}

/// The elements of the decoded arrays. If their shapes vary, also the layer that separates the arrays, and
/// the number of entries below that layer.
type Decoded = Result<(Values, Option<(Layer, usize)>), Fault>;

/// One column of stored arrays.
struct StoredColumn<'a> {
    strings: &'a Strings,
    layers: &'a [Layer],
    /// For a nullable column, one byte for each string: 0 if the value is missing.
    present: Option<&'a [u8]>,
    key: &'a str,
    records: &'a Records,
    scheduler: &'a Scheduler,
}

impl<'a> StoredColumn<'a> {
    fn of(
        strings: &'a Strings,
        column: &'a Column,
        key: &'a str,
        records: &'a Records,
        scheduler: &'a Scheduler,
    ) -> Self {
        let present = if let Some(Layer::Presence(present)) = column.layers.first() {
            Some(&present[..])
        } else {
            None
        };
        Self { strings, layers: &column.layers, present, key, records, scheduler }
    }

    fn len(&self) -> usize {
        self.strings.spans().len()
    }

    #[inline]
    fn get(&self, entry: usize) -> Option<&'a [u8]> {
        self.present
            .is_none_or(|present| present[entry] != 0)
            .then(|| self.strings.bytes(self.strings.spans()[entry]))
    }

    /// The row that holds `entry`, and the entry's index in that row's outermost list.
    fn locate(&self, entry: usize) -> (usize, Option<usize>) {
        self.layers.iter().fold((entry, None), |(entry, within), layer| {
            let Layer::Splits(splits) = layer else { return (entry, within) };
            let splits = splits.values::<i64>();
            let list = splits.partition_point(|split| *split <= entry as i64) - 1;
            (list, Some(entry - splits[list] as usize))
        })
    }

    /// Runs `decode` for `entry`, and adds the entry's location to any error.
    #[inline]
    fn decode_entry<T>(&self, entry: usize, decode: impl FnOnce() -> Result<T>) -> Result<T, Fault> {
        self.scheduler.check_cancelled()?;
        decode().map_err(|error| self.fault(entry, error))
    }

    #[cold]
    fn fault(&self, entry: usize, mut error: Error) -> Fault {
        let (row, within) = self.locate(entry);
        if let Some(within) = within {
            error = error.with_sentence(&format!("It is item {within} of the record's list."));
        }
        if matches!(error.kind, ErrorKind::Corrupt | ErrorKind::Schema) {
            error = error.skippable();
        }
        self.records.fault(row, if self.key.is_empty() { error } else { error.in_feature(self.key) })
    }

    /// Counts `bytes` for the row of `entry`.
    fn count(&self, growth: &mut Growth, entry: usize, bytes: usize) -> Result<(), Fault> {
        growth.enter(self.locate(entry).0);
        self.decode_entry(entry, || growth.add(bytes))
    }

    fn stored_bytes(&self) -> usize {
        self.strings.iter().map(<[u8]>::len).sum()
    }

    fn raw(&self, raw: &Raw) -> Decoded {
        let mut values = Buffer::with_capacity(self.stored_bytes())?;
        let mut splits = Buffer::with_capacity(8 * (self.len() + 1))?;
        splits.push(0_i64)?;
        let (len, item_len) = (raw.len(), raw.item_len().max(1));
        let mut growth = Growth::new(self.records, self.scheduler);
        if let Some(len) = len.filter(|_| raw.zlib || self.present.is_some()) {
            (0..self.len()).try_for_each(|entry| self.count(&mut growth, entry, len))?;
            growth.reserve();
        }
        for entry in 0..self.len() {
            let start = values.len();
            match self.get(entry) {
                Some(stored) => self.decode_entry(entry, || raw.decode(stored, &mut values))?,
                None => values.append_spare(len.unwrap_or(0))?.fill(0),
            }
            if len.is_none() && raw.zlib {
                self.count(&mut growth, entry, values.len() - start)?;
                growth.reserve();
            }
            if len.is_none() {
                splits.push((values.len() / item_len) as i64)?;
            }
        }
        let layer = len.is_none().then(|| (Layer::Splits(splits), values.len() / item_len));
        Ok((Values::Numbers(values), layer))
    }

    fn tensors(&self, tensor: &Tensor) -> Decoded {
        let (mut values, mut text) = (Buffer::with_capacity(self.stored_bytes())?, Buffer::with_capacity(0)?);
        let (mut shapes, size) = (Buffer::with_capacity(0)?, tensor.element.size);
        let count = tensor.shape.as_ref().and_then(|shape| shape.count());
        let mut growth = Growth::new(self.records, self.scheduler);
        for entry in 0..self.len() {
            let start = values.len();
            growth.enter(self.locate(entry).0);
            let shape = if self.get(entry).is_some() {
                let stored = self.strings.shared(self.strings.spans()[entry]);
                self.decode_entry(entry, || {
                    tensor.decode(stored, &mut values, &mut text, &mut growth.filled)
                })?
            } else {
                values.append_spare(count.unwrap_or(0).saturating_mul(size))?.fill(0);
                tensor
                    .shape
                    .as_ref()
                    .map_or(vec![0], |shape| shape.0.iter().map(|size| size.unwrap_or(0)).collect())
            };
            growth.add(values.len() - start).map_err(|error| self.fault(entry, error))?;
            growth.reserve();
            if count.is_none() {
                push_shape(&mut shapes, &shape)?;
            }
        }
        let layer = count.is_none().then(|| (Layer::Shapes(shapes), values.len() / size));
        let values = match tensor.element.is_string() {
            true => {
                Values::Strings(Strings { spans: values, owners: vec![Arc::new(Storage::Buffered(text))] })
            }
            false => Values::Numbers(values),
        };
        Ok((values, layer))
    }

    fn images(&self, image: &Image) -> Decoded {
        let shape_of = |entry| match (image.shape(), self.get(entry)) {
            (Some(shape), _) => Ok(shape),
            (None, Some(stored)) => self.decode_entry(entry, || image.measure(stored)),
            (None, None) => Ok([0, 0, image.channels.unwrap_or(0)]),
        };
        let shapes = (0..self.len()).map(shape_of).collect::<Result<Vec<_>, Fault>>()?;
        let len_of = |shape: &[usize; 3]| shape.iter().product::<usize>() * image.sample.size();
        let total = shapes.iter().map(len_of).fold(0, usize::saturating_add);
        let mut growth = Growth::new(self.records, self.scheduler);
        for (entry, shape) in shapes.iter().enumerate() {
            self.count(&mut growth, entry, len_of(shape))?;
        }
        growth.reserve();
        let mut values = Buffer::with_capacity(total)?;
        let mut unfilled = values.append_spare(total)?;
        let targets = shapes.iter().map_while(|shape| unfilled.split_off_mut(..len_of(shape)));
        // If the memory budget allows fewer such batches than threads, the idle cores are used here.
        let limits = self.scheduler.limits;
        let threads = (limits.threads / (limits.bytes / total.max(1)).max(1)).min(self.len());
        threads::try_each(targets.enumerate(), threads, |workspace: &mut Workspace, (entry, target)| {
            let Some(stored) = self.get(entry) else {
                target.fill(0);
                return Ok(());
            };
            let seed = self.records.seed_of(self.locate(entry).0);
            self.decode_entry(entry, || image.decode(stored, seed, target, workspace))
        })?;
        let mut layer = Buffer::with_capacity(0)?;
        shapes.iter().try_for_each(|shape| push_shape(&mut layer, shape))?;
        let layer = image.shape().is_none().then(|| (Layer::Shapes(layer), total / image.sample.size()));
        Ok((Values::Numbers(values), layer))
    }
}

fn push_shape(shapes: &mut Buffer, shape: &[usize]) -> Result<()> {
    [shape.len()].iter().chain(shape).try_for_each(|size| shapes.push(*size as u64))
}
