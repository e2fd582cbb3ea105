//! Cropping and mirroring.

use super::Fit;
use crate::random::hash;

/// A random crop's fraction of the image area, and its maximum aspect ratio. Both are standard for ImageNet.
const AREA: (f64, f64) = (0.08, 1.0);
const MAX_ASPECT: f64 = 4.0 / 3.0;
const ATTEMPTS: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Size {
    pub height: usize,
    pub width: usize,
}

impl Size {
    pub fn pixels(self) -> usize {
        self.height * self.width
    }
}

/// A rectangle, in pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Region {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

impl Region {
    pub fn whole(size: Size) -> Self {
        Self { left: 0.0, top: 0.0, width: size.width as f64, height: size.height as f64 }
    }

    /// The region of an image of size `stored` to resize to `wanted`.
    pub fn chosen(fit: Fit, stored: Size, wanted: Size, seed: u64) -> Self {
        let whole = Self::whole(stored);
        match fit {
            Fit::Stretch => whole,
            Fit::CenterCrop => whole.centre(wanted.width as f64 / wanted.height as f64),
            Fit::RandomCrop => {
                (0..ATTEMPTS).find_map(|attempt| whole.random_crop(hash(seed, 1 + attempt))).unwrap_or_else(
                    || whole.centre((whole.width / whole.height).clamp(1.0 / MAX_ASPECT, MAX_ASPECT)),
                )
            }
        }
    }

    /// The largest centred region whose width is `aspect` times its height.
    fn centre(self, aspect: f64) -> Self {
        let (width, height) = (self.width.min(self.height * aspect), self.height.min(self.width / aspect));
        Self { left: (self.width - width) / 2.0, top: (self.height - height) / 2.0, width, height }
    }

    /// Uses only operations that IEEE 754 defines exactly, so that every machine picks the same crop.
    fn random_crop(self, seed: u64) -> Option<Self> {
        let area = self.width * self.height * (AREA.0 + (AREA.1 - AREA.0) * uniform(seed, 0));
        let stretch = 1.0 + (MAX_ASPECT - 1.0) * uniform(seed, 1);
        let aspect = if uniform(seed, 2) < 0.5 { stretch } else { 1.0 / stretch };
        let (width, height) =
            ((area * aspect).sqrt().round().max(1.0), (area / aspect).sqrt().round().max(1.0));
        (width <= self.width && height <= self.height).then(|| Self {
            left: (uniform(seed, 3) * (self.width - width + 1.0)).floor(),
            top: (uniform(seed, 4) * (self.height - height + 1.0)).floor(),
            width,
            height,
        })
    }

    /// The same region after the image has been shrunk by `factor`, to the size `within`.
    pub fn shrunk(self, factor: usize, within: Size) -> Self {
        let [left, top, width, height] =
            [self.left, self.top, self.width, self.height].map(|edge| edge / factor as f64);
        // Rounding can move the region past an edge, and the resizer would reject it.
        let inside = |start: f64, len: f64, end: usize| {
            if start + len > end as f64 { (end as f64 - start).next_down() } else { len }
        };
        Self {
            left,
            top,
            width: inside(left, width, within.width),
            height: inside(top, height, within.height),
        }
    }
}

fn uniform(seed: u64, draw: u64) -> f64 {
    (hash(seed, draw) >> 11) as f64 / (1_u64 << 53) as f64
}

pub(super) fn is_mirrored(seed: u64) -> bool {
    uniform(seed, 0) < 0.5
}

/// Reverses each row of `width` pixels, of `pixel_len` bytes each.
pub(super) fn mirror(pixels: &mut [u8], width: usize, pixel_len: usize) {
    fn reverse<const N: usize>(pixels: &mut [u8], width: usize) {
        pixels.as_chunks_mut::<N>().0.chunks_exact_mut(width).for_each(<[_]>::reverse);
    }
    match pixel_len {
        1 => reverse::<1>(pixels, width),
        2 => reverse::<2>(pixels, width),
        3 => reverse::<3>(pixels, width),
        4 => reverse::<4>(pixels, width),
        6 => reverse::<6>(pixels, width),
        _ => reverse::<8>(pixels, width),
    }
}
