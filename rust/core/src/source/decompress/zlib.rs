//! zlib-rs's inflater, through its C interface. The safe one cannot stop or start inside a byte.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_uint};

use libz_rs_sys::{
    Z_BLOCK, Z_BUF_ERROR, Z_NO_FLUSH, Z_OK, Z_STREAM_END, inflate, inflateEnd, inflateGetDictionary,
    inflateInit2_, inflatePrime, inflateReset2, inflateSetDictionary, z_stream, zlibVersion,
};

use super::WINDOW_LEN;
use crate::{Error, ErrorKind, Result};

/// What surrounds the deflate blocks. The values are zlib's `windowBits`.
#[derive(Clone, Copy)]
pub(super) enum Wrapper {
    None = -15,
    Zlib = 15,
    Gzip = 31,
}

/// Where a call of [`Zlib::inflate`] stopped.
pub(super) enum Stop {
    /// The input or the room has run out.
    Inside,
    /// A deflate block starts here, or this many bits earlier.
    BeforeBlock {
        unused_bits: u8,
    },
    /// The last deflate block has ended, and the stream's end comes next.
    AfterLastBlock,
    End,
    Failed(String),
}

pub(super) struct Step {
    pub read: usize,
    pub written: usize,
    pub stop: Stop,
}

/// Holds an initialised stream. It is boxed because zlib's interface does not allow a stream to move.
pub(super) struct Zlib(Box<z_stream>);

// SAFETY: the stream owns its state, which is in no way tied to a thread. Its pointers to input and output are
// used only during `inflate`, which sets them first.
unsafe impl Send for Zlib {}

impl Zlib {
    /// An inflater of bare deflate blocks.
    pub fn new() -> Result<Self> {
        let mut stream = Box::<z_stream>::default();
        // SAFETY: a default stream has Rust's allocator, and the version and size are the library's own.
        let status = unsafe {
            inflateInit2_(&mut *stream, Wrapper::None as c_int, zlibVersion(), size_of::<z_stream>() as c_int)
        };
        match status {
            Z_OK => Ok(Self(stream)),
            _ => Err(Error::new(ErrorKind::Memory, "cannot allocate an inflater")),
        }
    }

    pub fn reset(&mut self, wrapper: Wrapper) {
        // SAFETY: the stream is initialised.
        unsafe { inflateReset2(&mut *self.0, wrapper as c_int) };
    }

    /// Starts at a deflate block that comes after `window`. The first `used_bits` of `byte` belong to the block
    /// before it. If that is 0, `byte` is ignored.
    pub fn restart(&mut self, window: &[u8], byte: u8, used_bits: u8) {
        self.reset(Wrapper::None);
        let window = &window[window.len().saturating_sub(WINDOW_LEN)..];
        // SAFETY: the stream is initialised, and the dictionary is copied from a slice of the given length.
        unsafe {
            inflateSetDictionary(&mut *self.0, window.as_ptr(), window.len() as c_uint);
            if used_bits > 0 {
                inflatePrime(&mut *self.0, c_int::from(8 - used_bits), c_int::from(byte >> used_bits));
            }
        }
    }

    /// The latest output that later blocks may refer to.
    pub fn window(&mut self) -> Vec<u8> {
        let (mut window, mut len) = (vec![0; WINDOW_LEN], 0);
        // SAFETY: the stream is initialised, and no window is longer than `WINDOW_LEN`.
        unsafe { inflateGetDictionary(&*self.0, window.as_mut_ptr(), &mut len) };
        window.truncate(len as usize);
        window
    }

    /// With `by_block`, it also stops after a header and after each deflate block.
    pub fn inflate(&mut self, input: &[u8], output: &mut [u8], by_block: bool) -> Step {
        let [input_len, room] = [input.len(), output.len()].map(|len| len.min(1 << 30) as c_uint);
        let stream = &mut *self.0;
        (stream.next_in, stream.avail_in) = (input.as_ptr(), input_len);
        (stream.next_out, stream.avail_out) = (output.as_mut_ptr(), room);
        // SAFETY: the stream is initialised, and both pointers are of slices with at least the given lengths.
        let status = unsafe { inflate(stream, if by_block { Z_BLOCK } else { Z_NO_FLUSH }) };
        // `data_type` has the unused bits, plus 64 in the last block, plus 128 between blocks.
        let stop = match (status, stream.data_type) {
            (Z_STREAM_END, _) => Stop::End,
            (Z_OK | Z_BUF_ERROR, flags @ 128..192) if by_block => {
                Stop::BeforeBlock { unused_bits: flags as u8 & 63 }
            }
            (Z_OK | Z_BUF_ERROR, 192..256) if by_block => Stop::AfterLastBlock,
            (Z_OK | Z_BUF_ERROR, _) => Stop::Inside,
            _ if stream.msg.is_null() => Stop::Failed("it needs a preset dictionary".into()),
            // SAFETY: a message is a static string that ends with a zero.
            _ => Stop::Failed(unsafe { CStr::from_ptr(stream.msg) }.to_string_lossy().into_owned()),
        };
        Step {
            read: (input_len - stream.avail_in) as usize,
            written: (room - stream.avail_out) as usize,
            stop,
        }
    }
}

impl Drop for Zlib {
    fn drop(&mut self) {
        // SAFETY: the stream is initialised, and is not used again.
        unsafe { inflateEnd(&mut *self.0) };
    }
}
