//! A column that is stored in the names of folders, as in `table/day=1/part-0`.

use std::borrow::Cow;
use std::path::Path;

use percent_encoding::percent_decode;

use crate::column::{Batch, Column, DType, Layer, Strings, Values};
use crate::memory::Buffer;
use crate::pipeline::Scheduler;
use crate::records::{Fault, Records, Stage};
use crate::{Error, Result};

/// How Hive and Spark write a missing value.
const MISSING: &[u8] = b"__HIVE_DEFAULT_PARTITION__";

/// The stage that gives each record its file's value of one partition key.
pub struct Partition {
    /// The key.
    pub key: String,
    /// `Int64`, `Bytes` or `Str`.
    pub dtype: DType,
    /// Whether the column has a layer of presence. Without one, a missing value is an error.
    pub is_nullable: bool,
}

impl Partition {
    /// The value in the innermost folder of `path` that has the key.
    fn value_in<'a>(&self, path: Option<&'a Path>) -> Result<Option<Cow<'a, [u8]>>> {
        let value_of = |folder: &'a std::ffi::OsStr| {
            let mut halves = folder.as_encoded_bytes().splitn(2, |byte| *byte == b'=').map(percent_decode);
            halves.next()?.eq(self.key.bytes()).then(|| halves.next().map(Cow::from))?
        };
        let problem =
            match path.and_then(Path::parent).and_then(|folders| folders.iter().rev().find_map(value_of)) {
                None => "no folder of the file has this partition key. Leave it out of the schema.",
                Some(value) if *value == *MISSING && self.is_nullable => return Ok(None),
                Some(value) if *value == *MISSING => "the partition has no value. Wrap its spec in Nullable.",
                Some(value) if self.dtype == DType::Int64 && integer_of(&value).is_none() => {
                    "the partition's value is not an integer. Give it the dtype \"str\"."
                }
                Some(value) if self.dtype == DType::Str && str::from_utf8(&value).is_err() => {
                    "the partition's value is not UTF-8. Give it the dtype \"bytes\"."
                }
                value => return Ok(value),
            };
        Err(Error::schema(problem).in_feature(&self.key))
    }

    /// A column with a row for each of `values`.
    fn column_of(&self, values: &[Option<Cow<[u8]>>]) -> Result<Column> {
        let texts = values.iter().map(|value| value.as_deref().unwrap_or_default());
        let mut column = Column::of_numbers(Buffer::with_capacity(0)?, values.len());
        match &mut column.values {
            Values::Numbers(numbers) if self.dtype == DType::Int64 => {
                texts.map(|text| integer_of(text).unwrap_or(0)).try_for_each(|number| numbers.push(number))?
            }
            strings => *strings = Values::Strings(Strings::copy_of(texts)?),
        }
        if self.is_nullable {
            let mut present = Buffer::with_capacity(values.len())?;
            values.iter().try_for_each(|value| present.push(u8::from(value.is_some())))?;
            column.layers.push(Layer::Presence(present));
        }
        Ok(column)
    }
}

fn integer_of(text: &[u8]) -> Option<i64> {
    str::from_utf8(text).ok()?.parse().ok()
}

impl Stage for Partition {
    type Output = Batch;

    /// It does not verify the records, so another stage must.
    fn process(&self, records: &Records, _: &Scheduler) -> Result<Batch, Fault> {
        let (mut values, mut place_of_file, mut places) =
            (Vec::new(), foldhash::HashMap::default(), Vec::new());
        for (row, record) in records.items.iter().enumerate() {
            let chunk = &records.chunks[record.chunk as usize];
            places.push(*place_of_file.entry(chunk.file).or_insert(values.len()));
            if places[row] == values.len() {
                values.push(self.value_in(chunk.path.as_deref()).map_err(|error| records.fault(row, error))?);
            }
        }
        Ok(Batch { rows: places.len(), columns: vec![self.column_of(&values)?.take(places.into_iter())?] })
    }
}
