//! Chooses the reader for a file's compression.

use super::{Compression, Inflater, PlainFile, ReadOptions, SourceFile};
use crate::Result;

/// A file that is ready to be read.
pub(crate) enum Opened {
    Plain(PlainFile),
    /// A pipe is read in the same way, even if it is not compressed.
    Compressed(Box<Inflater>),
}

impl Opened {
    pub fn new(source: &SourceFile, options: ReadOptions) -> Result<Self> {
        let file = source.open()?;
        let compression = match options.compression {
            Some(compression) => compression,
            None => file.compression()?,
        };
        Ok(match compression {
            Compression::None if !file.is_pipe() => Self::Plain(PlainFile::new(source, file, options)?),
            _ => Self::Compressed(Box::new(Inflater::new(file, compression, options)?)),
        })
    }
}
