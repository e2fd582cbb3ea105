//! Turns files into blocks of whole frames, by mapping, reading, downloading or inflating them.

mod append_journal;
mod block;
mod compression;
mod corruption;
mod decompress;
mod download;
mod file;
mod foreign;
mod inflate;
mod inflated_cache;
mod opened;
mod options;
mod pipe;
mod plain;
mod resync;
mod version;

pub use append_journal::journal_path;
pub use block::Cursor;
pub(crate) use block::{Block, Scanned};
pub use compression::Compression;
pub(crate) use decompress::{
    ChunkReader, ChunkStart, Decompressor, EXTRA_ROOM, Footer, SEGMENT_FRAMES_LEN, SEGMENT_LEN, SeekLog,
    WINDOW_LEN,
};
pub use decompress::{SeekPoint, SeekRange};
pub(crate) use download::Download;
pub use download::{Completion, Remote};
pub use file::{SourceFile, are_one_version};
pub(crate) use inflate::Inflater;
pub(crate) use inflated_cache::InflatedCache;
pub(crate) use opened::Opened;
pub use options::ReadOptions;
pub use pipe::Pipe;
pub(crate) use plain::PlainFile;
pub use version::Identity;
pub(crate) use version::read_exactly;
