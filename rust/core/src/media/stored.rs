//! Decodes one column of strings into arrays.

use std::sync::Arc;

use super::growth::Growth;
use super::image::Workspace;
use super::{Audio, Codec, Image, Raw, Tensor, threads};
use crate::column::{Column, Layer, Strings, Values};
use crate::memory::{Buffer, Storage};
use crate::pipeline::Scheduler;
use crate::records::{Fault, Records};
use crate::{Error, ErrorKind, Result};

/// The elements of the decoded arrays. If their shapes vary, also the layer that separates the arrays, and
/// the number of entries below that layer.
type Decoded = Result<(Values, Option<(Layer, usize)>), Fault>;

/// One column of stored arrays.
pub(super) struct StoredColumn<'a> {
    strings: &'a Strings,
    layers: &'a [Layer],
    /// For a nullable column, one byte for each string: 0 if the value is missing.
    present: Option<&'a [u8]>,
    key: &'a str,
    records: &'a Records,
    scheduler: &'a Scheduler,
}

impl<'a> StoredColumn<'a> {
    pub fn of(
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

    pub fn decode(&self, codec: &Codec) -> Decoded {
        match codec {
            Codec::Raw(raw) => self.raw(raw),
            Codec::Tensor(tensor) => self.tensors(tensor),
            Codec::Image(image) => self.images(image),
            Codec::Region(image) => self.regions(image),
            Codec::Audio(audio) => self.audio(*audio),
        }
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
        if raw.shape.0.iter().skip(1).any(Option::is_none) {
            let mut shapes = Buffer::with_capacity(0)?;
            for ends in splits.values::<i64>().windows(2) {
                push_shape(&mut shapes, &raw.shape.completed((ends[1] - ends[0]) as usize))?;
            }
            let entries = values.len() / raw.element.size;
            return Ok((Values::Numbers(values), Some((Layer::Shapes(shapes), entries))));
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
                tensor.shape.as_ref().map_or(vec![0], |shape| shape.completed(0))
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
            (None, None) => Ok(image.empty_shape()),
        };
        let shapes = (0..self.len()).map(shape_of).collect::<Result<Vec<_>, Fault>>()?;
        let len_of = |shape: &[usize; 3]| shape.iter().product::<usize>() * image.element_len();
        let total = shapes.iter().map(len_of).fold(0, usize::saturating_add);
        let mut growth = Growth::new(self.records, self.scheduler);
        for (entry, shape) in shapes.iter().enumerate() {
            self.count(&mut growth, entry, len_of(shape))?;
        }
        growth.reserve();
        let mut values = Buffer::with_capacity(total)?;
        if image.shape().is_some() {
            self.scheduler.recycle_buffers_of(total);
        }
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
        let layer = image.shape().is_none().then(|| (Layer::Shapes(layer), total / image.element_len()));
        Ok((Values::Numbers(values), layer))
    }

    fn regions(&self, image: &Image) -> Decoded {
        let mut values = Buffer::with_capacity(0)?;
        for entry in 0..self.len() {
            let seed = self.records.seed_of(self.locate(entry).0);
            let region =
                self.get(entry).map(|stored| self.decode_entry(entry, || image.region(stored, seed)));
            values.push(region.transpose()?.unwrap_or_default())?;
        }
        Ok((Values::Numbers(values), None))
    }

    fn audio(&self, audio: Audio) -> Decoded {
        let (mut shapes, mut files, mut entries) = (Buffer::with_capacity(0)?, Vec::new(), 0);
        let mut growth = Growth::new(self.records, self.scheduler);
        for entry in 0..self.len() {
            let wav =
                self.get(entry).map(|stored| self.decode_entry(entry, || audio.open(stored))).transpose()?;
            let shape @ [frames, channels] = wav.as_ref().map_or([0, 0], |wav| wav.shape());
            self.count(&mut growth, entry, frames * channels * audio.sample_len())?;
            push_shape(&mut shapes, &shape)?;
            files.extend(wav);
            entries += frames * channels;
        }
        growth.reserve();
        let mut values = Buffer::with_capacity(entries * audio.sample_len())?;
        files.iter().try_for_each(|wav| audio.decode(wav, &mut values))?;
        Ok((Values::Numbers(values), Some((Layer::Shapes(shapes), entries))))
    }
}

fn push_shape(shapes: &mut Buffer, shape: &[usize]) -> Result<()> {
    [shape.len()].iter().chain(shape).try_for_each(|size| shapes.push(*size as u64))
}
