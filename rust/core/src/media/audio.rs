//! WAV files, converted to samples as libsndfile converts them.

use super::content;
use crate::memory::Buffer;
use crate::simd::Simd;
use crate::{Error, Result};

const PCM: u16 = 1;
const FLOAT: u16 = 3;
/// With this format tag, the real one comes later in the header.
const EXTENSIBLE: u16 = 0xfffe;
/// A writer that cannot seek back, such as sox or ffmpeg on a pipe, gives a length of about 2 or 4 GiB.
const MIN_UNKNOWN_LEN: usize = 0x7ff0_0000;

/// The type of the decoded samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Audio {
    Int16,
    Int32,
    Float32,
    Float64,
}

/// A WAV file whose header has been read.
pub struct Wav<'a> {
    /// The samples in each frame.
    pub channels: usize,
    /// Frames a second.
    pub rate: u32,
    /// The bytes of each stored sample.
    pub sample_len: usize,
    /// Whether the samples are floats, and not integers.
    pub is_float: bool,
    samples: &'a [u8],
}

impl<'a> Wav<'a> {
    /// Reads the chunks up to the samples.
    pub fn open(stored: &'a [u8]) -> Result<Self> {
        if content::format_of(stored) != Some("WAV") {
            let cause = content::explain(stored)
                .unwrap_or_else(|| content::excerpt(stored) + " For raw samples, use Raw.");
            return Err(Error::corrupt(format!("the value is not a WAV file: {cause}")));
        }
        let (mut rest, mut format) = (&stored[12..], None);
        while let Some((header, body)) = rest.split_first_chunk::<8>() {
            let len = long(header, 4) as usize;
            if header.starts_with(b"data") {
                // A writer that was stopped has not filled in either length.
                let is_unfinished = len == 0 && long(stored, 4) as usize <= stored.len() - body.len();
                let samples = match body.get(..len) {
                    _ if is_unfinished || len >= MIN_UNKNOWN_LEN.max(body.len()) => body,
                    Some(samples) => samples,
                    None => return Err(damaged(&format!("it has {} of {len} bytes of samples", body.len()))),
                };
                return Self::new(format.ok_or_else(|| damaged("it has no format chunk"))?, samples);
            }
            if header.starts_with(b"fmt ") {
                format = body.get(..len).filter(|_| len >= 16);
            }
            rest = body.get(len.next_multiple_of(2)..).unwrap_or_default();
        }
        Err(damaged("it has no data chunk"))
    }

    fn new(format: &[u8], samples: &'a [u8]) -> Result<Self> {
        let tag = match short(format, 0) {
            EXTENSIBLE if format.len() >= 26 => short(format, 24),
            tag => tag,
        };
        let (channels, bits) = (usize::from(short(format, 2)), usize::from(short(format, 14)));
        if !matches!((tag, bits), (PCM, 1..=32) | (FLOAT, 32 | 64)) {
            let name = match tag {
                PCM | FLOAT => format!("{bits} bits"),
                2 | 0x11 => "ADPCM".into(),
                6 => "A-law".into(),
                7 => "mu-law".into(),
                0x55 => "MP3".into(),
                _ => format!("format {tag:#x}"),
            };
            return Err(Error::schema(format!(
                "the WAV file's samples are in {name}, which is not supported. Read it as \"bytes\"."
            )));
        }
        let sample_len = bits.div_ceil(8);
        if channels == 0 || usize::from(short(format, 12)) != channels * sample_len {
            return Err(damaged("its frame size does not fit its channels and bits"));
        }
        let samples = &samples[..samples.len() - samples.len() % (channels * sample_len)];
        Ok(Self { channels, rate: long(format, 4), sample_len, is_float: tag == FLOAT, samples })
    }

    /// The number of frames, and of channels.
    pub(super) fn shape(&self) -> [usize; 2] {
        [self.samples.len() / (self.channels * self.sample_len), self.channels]
    }
}

impl Audio {
    pub(super) fn sample_len(self) -> usize {
        match self {
            Self::Int16 => 2,
            Self::Int32 | Self::Float32 => 4,
            Self::Float64 => 8,
        }
    }

    /// Opens `stored`, and checks that its samples can be converted.
    pub(super) fn open(self, stored: &[u8]) -> Result<Wav<'_>> {
        let wav = Wav::open(stored)?;
        if wav.is_float && matches!(self, Self::Int16 | Self::Int32) {
            return Err(Error::schema(
                "the WAV file holds floats, which integers would round to nothing. Use the dtype \"float32\".",
            ));
        }
        Ok(wav)
    }

    /// Appends the samples of `wav` to `values`.
    pub(super) fn decode(self, wav: &Wav, values: &mut Buffer) -> Result<()> {
        let (samples, count) = (wav.samples, wav.samples.len() / wav.sample_len);
        let target = values.append_spare(count * self.sample_len())?;
        Simd::best().vectorized(
            #[inline(always)]
            || match (wav.is_float, wav.sample_len) {
                (true, len) if len == self.sample_len() => target.copy_from_slice(samples),
                (true, 4) => convert(samples, target, |each| f64::from(f32::from_le_bytes(each))),
                (true, _) => convert(samples, target, |each| f64::from_le_bytes(each) as f32),
                (_, 1) => self.scale(samples, target, |[only]| i32::from_le_bytes([0, 0, 0, only ^ 0x80])),
                (_, 2) => self.scale(samples, target, |each| i32::from(i16::from_le_bytes(each)) << 16),
                (_, 3) => self.scale(samples, target, |[a, b, c]| i32::from_le_bytes([0, a, b, c])),
                _ => self.scale(samples, target, i32::from_le_bytes),
            },
        );
        Ok(())
    }

    /// `widen` scales a stored integer to the whole range of `i32`.
    #[inline(always)]
    fn scale<const N: usize>(self, samples: &[u8], target: &mut [u8], widen: impl Fn([u8; N]) -> i32) {
        const FULL_SCALE: f64 = -(i32::MIN as f64);
        match self {
            Self::Int16 => convert(samples, target, |each| (widen(each) >> 16) as i16),
            Self::Int32 => convert(samples, target, widen),
            Self::Float32 => convert(samples, target, |each| widen(each) as f32 / FULL_SCALE as f32),
            Self::Float64 => convert(samples, target, |each| f64::from(widen(each)) / FULL_SCALE),
        }
    }
}

#[inline(always)]
fn convert<const N: usize, T: bytemuck::Pod>(samples: &[u8], target: &mut [u8], one: impl Fn([u8; N]) -> T) {
    for (value, sample) in bytemuck::cast_slice_mut(target).iter_mut().zip(samples.as_chunks().0) {
        *value = one(*sample);
    }
}

fn short(bytes: &[u8], offset: usize) -> u16 {
    u16::from_le_bytes([bytes[offset], bytes[offset + 1]])
}

fn long(bytes: &[u8], offset: usize) -> u32 {
    u32::from(short(bytes, offset)) | u32::from(short(bytes, offset + 2)) << 16
}

fn damaged(cause: &str) -> Error {
    Error::corrupt(format!(
        "the WAV file is truncated or damaged ({cause}). Restore it, or leave it out with on_corrupt=\"skip\"."
    ))
}
