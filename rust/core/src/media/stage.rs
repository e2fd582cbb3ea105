//! Decodes a stage's columns of strings into columns of arrays.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Codec;
use super::stored::StoredColumn;
use crate::column::{Batch, Values};
use crate::pipeline::Scheduler;
use crate::records::{Fault, Records, Stage};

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
        let media = |(column, key, codec): (_, _, Codec)| {
            let row_bytes = codec.bounded_len().unwrap_or(ASSUMED_ROW_BYTES);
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
            let (values, layer) = stored.decode(&media.codec)?;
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
        let plain = self.media.iter().filter(|media| media.codec.bounded_len().is_some());
        plain.map(|media| media.row_bytes.load(Relaxed)).fold(0, usize::saturating_add)
    }

    pub(crate) fn reserved_media_per_row(&self) -> Option<usize> {
        let expanding = self.media.iter().filter(|media| media.codec.bounded_len().is_none());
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
