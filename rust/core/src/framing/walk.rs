//! Walks from one frame header to the next, and searches for a header from any offset.

use std::ops::Range;

use super::{HEADER_LEN, MAX_PAYLOAD, OVERHEAD, declared_len, header_is_valid, payload_is_valid};
use crate::simd::Simd;

/// How many bytes ahead a walk prefetches. This is enough to hide the memory latency.
const PREFETCH_DISTANCE: usize = 6 << 10;

/// Which checksums a walk verifies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Check {
    Nothing,
    Headers,
    /// Headers and payloads. Reading payloads costs little more than skipping them, and caches them.
    Everything,
}

/// Why a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// The next frame starts past the range.
    RangeEnd,
    /// The bytes end inside a header.
    PartialHeader,
    /// The bytes end inside a frame of this many bytes.
    PartialFrame(usize),
    /// A length does not match its checksum.
    BadHeader,
    /// A payload does not match its checksum.
    BadPayload,
    /// A header declares a payload longer than [`MAX_PAYLOAD`].
    TooLong(u64),
}

/// The whole frames that a walk found.
pub(crate) struct Walk {
    /// Where each frame starts, then where the last one ends. Never empty.
    pub bounds: Vec<usize>,
    pub stop: Stop,
}

impl Walk {
    pub fn end(&self) -> usize {
        self.bounds[self.bounds.len() - 1]
    }
}

/// Lists the frames that start within `range`. The first frame must be at `range.start`.
pub(crate) fn walk(bytes: &[u8], range: Range<usize>, check: Check) -> Walk {
    if check != Check::Everything {
        prefetch_headers(bytes, range.clone());
    }
    Simd::best().vectorized(
        #[inline(always)]
        || follow_headers(bytes, range, check),
    )
}

#[inline(always)]
fn follow_headers(bytes: &[u8], range: Range<usize>, check: Check) -> Walk {
    let mut bounds = Vec::with_capacity((range.len() / 256).min(4096) + 2);
    let mut at = range.start;
    let stop = loop {
        bounds.push(at);
        if at >= range.end {
            break Stop::RangeEnd;
        }
        let Some(header) = bytes[at..].first_chunk() else { break Stop::PartialHeader };
        if check != Check::Nothing && !header_is_valid(header) {
            break Stop::BadHeader;
        }
        let len = declared_len(header);
        if len > MAX_PAYLOAD as u64 {
            break Stop::TooLong(len);
        }
        if len as usize + OVERHEAD > bytes.len() - at {
            break Stop::PartialFrame(len as usize + OVERHEAD);
        }
        let upcoming = bytes.get(at + PREFETCH_DISTANCE..).unwrap_or_default();
        if check == Check::Everything && !payload_is_valid(&bytes[at + HEADER_LEN..], len as usize, upcoming)
        {
            break Stop::BadPayload;
        }
        at += len as usize + OVERHEAD;
    };
    Walk { bounds, stop }
}

/// The first offset in `range` that holds a valid header. This is a guess at a frame boundary,
/// since a payload may itself hold frames.
pub(crate) fn find_header(bytes: &[u8], range: Range<usize>) -> Option<usize> {
    // Bytes 4 to 7 of a header are zero. So a header that starts in a block puts a pair of zeros at an odd offset.
    let may_start_in = |block: &usize| {
        let pairs = bytes.get(block + 5..block + 69).map(bytemuck::pod_read_unaligned::<[u16; 32]>);
        pairs.is_none_or(|pairs| pairs.iter().fold(false, |any, pair| any | (*pair == 0)))
    };
    let mut blocks = range.clone().step_by(64).filter(may_start_in);
    blocks.find_map(|block| find_header_in_block(bytes, block..range.end.min(block + 64)))
}

fn find_header_in_block(bytes: &[u8], range: Range<usize>) -> Option<usize> {
    // Testing every fourth byte finds one of the four zeros.
    for group in range.clone().step_by(4) {
        if *bytes.get(group + 7)? != 0 {
            continue;
        }
        for at in group..range.end.min(group + 4) {
            let header: &[u8; HEADER_LEN] = bytes[at..].first_chunk()?;
            if declared_len(header) <= MAX_PAYLOAD as u64 && header[8..] != [0; 4] && header_is_valid(header)
            {
                return Some(at);
            }
        }
    }
    None
}

/// Loads the headers in `range` into the cache.
///
/// A walk waits for memory at every header, because each header gives the position of the next. Walking from
/// several guessed boundaries at once overlaps those waits. A wrong guess costs only time.
fn prefetch_headers(bytes: &[u8], range: Range<usize>) {
    const LANES: usize = 16;
    let frame_len = |at: usize| {
        let len = bytes.get(at..)?.first_chunk().map(declared_len)?;
        (len <= MAX_PAYLOAD as u64).then(|| len as usize + OVERHEAD)
    };
    let lane_len = range.len() / LANES;
    // The processor's own prefetcher keeps up with short frames, and long ones are too few to matter.
    if !frame_len(range.start).is_some_and(|len| len > 96 && len < lane_len / 8) {
        return;
    }
    let mut lanes: [Range<usize>; LANES] = std::array::from_fn(|lane| {
        let (start, end) = (range.start + lane * lane_len, range.start + (lane + 1) * lane_len);
        find_header(bytes, start..end).unwrap_or(end)..end
    });
    while lanes.iter().any(|lane| !lane.is_empty()) {
        for lane in lanes.iter_mut().filter(|lane| lane.start < lane.end) {
            lane.start = frame_len(lane.start).map_or(lane.end, |len| lane.start + len);
        }
    }
    std::hint::black_box(lanes);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::framing::Frames;

    #[test]
    fn a_header_is_found_at_every_offset_and_only_within_the_range() {
        let mut frames = Frames::with_capacity(0).unwrap();
        frames.push(&[1; 70]).unwrap();
        let mut longest = (MAX_PAYLOAD as u64).to_le_bytes().to_vec();
        longest.extend(crate::framing::masked(Simd::best().crc32c_of_word(MAX_PAYLOAD as u64)));
        for frame in [frames.slice(0..1), &longest, &[&longest[..], &[1; 99]].concat()] {
            for at in 0..200 {
                let bytes = [&vec![1; at], frame].concat();
                for start in 0..=at {
                    assert_eq!(find_header(&bytes, start..at + 1), Some(at));
                    assert_eq!(find_header(&bytes, start..at), None);
                }
                assert_eq!(find_header(&bytes, at + 1..bytes.len()), None);
            }
        }
    }
}
