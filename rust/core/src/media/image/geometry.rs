//! Cropping, padding and mirroring.
//!
//! Only operations that IEEE 754 defines exactly are used, so that every machine picks the same crop.

use std::ops::Range;

use crate::random::hash;
use crate::simd::Simd;

/// The default range of a random crop's aspect ratio, which is standard for ImageNet.
const IMAGENET_ASPECT: (f64, f64) = (3.0 / 4.0, 4.0 / 3.0);
const ATTEMPTS: u64 = 10;

/// How an image is resized to the wanted size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    /// The whole image is scaled, and its aspect ratio may change.
    Stretch,
    /// A centred region with the wanted aspect ratio is scaled.
    CenterCrop {
        /// The region's sides, as a fraction of those of the largest such region. It is in (0, 1].
        fraction: f64,
    },
    /// A random region is scaled.
    RandomCrop {
        /// The range of its area, as a fraction of the image's.
        area: (f64, f64),
        /// The range of its width divided by its height.
        aspect: (f64, f64),
    },
    /// The whole image is scaled with its aspect ratio, and centred between zeros.
    Pad,
}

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

/// A rectangle of whole pixels.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Bounds {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Bounds {
    pub fn whole(size: Size) -> Self {
        Self { rows: 0..size.height, columns: 0..size.width }
    }

    pub fn size(&self) -> Size {
        Size { height: self.rows.len(), width: self.columns.len() }
    }
}

/// Which region of an image is scaled, and where the result is in the output.
pub(super) struct Placement {
    pub region: Region,
    pub bounds: Bounds,
    /// The size of the output. What is outside `bounds` is padding.
    pub canvas: Size,
}

impl Placement {
    pub fn new(fit: Fit, stored: Size, canvas: Size, seed: u64) -> Self {
        let (whole, wanted) = (Region::whole(stored), Region::whole(canvas));
        let region = match fit {
            Fit::Stretch | Fit::Pad => whole,
            Fit::CenterCrop { fraction: 1.0 } => whole.centre(wanted.width / wanted.height),
            Fit::CenterCrop { fraction } => whole.centre_after_scaling(wanted, fraction),
            Fit::RandomCrop { area, aspect } => (0..ATTEMPTS)
                .find_map(|attempt| whole.random_crop(area, aspect, hash(seed, 1 + attempt)))
                .unwrap_or_else(|| whole.centre((whole.width / whole.height).clamp(aspect.0, aspect.1))),
        };
        let bounds = if fit == Fit::Pad { whole.fitted_in(wanted) } else { Bounds::whole(canvas) };
        Self { region, bounds, canvas }
    }

    /// Whether the output is the image as it is stored.
    pub fn is_identity(&self, stored: Size) -> bool {
        self.canvas == stored && self.region == Region::whole(stored)
    }

    /// The region that the whole output shows. With padding, it reaches past the image.
    pub fn with_padding(&self) -> Region {
        let extend = |start: f64, len: f64, filled: &Range<usize>, total: usize| {
            let scale = len / filled.len() as f64;
            (start - filled.start as f64 * scale, len + (total - filled.len()) as f64 * scale)
        };
        let (left, width) =
            extend(self.region.left, self.region.width, &self.bounds.columns, self.canvas.width);
        let (top, height) =
            extend(self.region.top, self.region.height, &self.bounds.rows, self.canvas.height);
        Region { left, top, width, height }
    }
}

/// A rectangle, in pixels and fractions of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Region {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

impl Region {
    fn whole(size: Size) -> Self {
        Self { left: 0.0, top: 0.0, width: size.width as f64, height: size.height as f64 }
    }

    /// The largest centred region whose width is `aspect` times its height.
    fn centre(self, aspect: f64) -> Self {
        let (width, height) = (self.width.min(self.height * aspect), self.height.min(self.width / aspect));
        Self { left: (self.width - width) / 2.0, top: (self.height - height) / 2.0, width, height }
    }

    /// What is kept by scaling to cover `wanted / fraction` and cropping `wanted`, rounded as torchvision does.
    fn centre_after_scaling(self, wanted: Self, fraction: f64) -> Self {
        // Without the addition, 224 / (224 / 232) could round down to 231.
        let [min_width, min_height] =
            [wanted.width, wanted.height].map(|len| (len / fraction + 1e-6).floor());
        let crop = |len: f64, scaled_len: f64, kept: f64| {
            (((scaled_len - kept) / 2.0).round_ties_even() * len / scaled_len, kept * len / scaled_len)
        };
        let (left, width) =
            crop(self.width, min_width.max((min_height * self.width / self.height).floor()), wanted.width);
        let (top, height) =
            crop(self.height, min_height.max((min_width * self.height / self.width).floor()), wanted.height);
        Self { left, top, width, height }
    }

    /// Where the image is after it is scaled to fit in `canvas` and centred, rounded as Pillow does.
    fn fitted_in(self, canvas: Self) -> Bounds {
        let span = |len: f64, available: f64| {
            let len = len.round_ties_even().clamp(1.0, available);
            let start = ((available - len) / 2.0).round_ties_even();
            start as usize..(start + len) as usize
        };
        Bounds {
            rows: span(self.height / self.width * canvas.width, canvas.height),
            columns: span(self.width / self.height * canvas.height, canvas.width),
        }
    }

    fn random_crop(self, area: (f64, f64), aspect: (f64, f64), seed: u64) -> Option<Self> {
        let area = self.width * self.height * (area.0 + (area.1 - area.0) * uniform(seed, 0));
        let aspect = random_aspect(aspect, seed);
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

/// Its logarithm is uniform, as in torchvision.
fn random_aspect(range @ (min, max): (f64, f64), seed: u64) -> f64 {
    // These draws are released. They are nearly uniform in the logarithm only because the range is narrow.
    if range == IMAGENET_ASPECT {
        let stretch = 1.0 + (max - 1.0) * uniform(seed, 1);
        return if uniform(seed, 2) < 0.5 { stretch } else { 1.0 / stretch };
    }
    // `powf` differs between machines, so each bit of the exponent stands for one more square root.
    let (exponent, mut root, mut aspect) = (hash(seed, 1), max / min, min);
    for bit in 0..32 {
        root = root.sqrt();
        if exponent >> bit & 1 == 1 {
            aspect *= root;
        }
    }
    aspect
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
        // As words, they are reversed a vector at a time.
        4 => Simd::best().vectorized(
            #[inline(always)]
            || {
                for row in bytemuck::cast_slice_mut::<u8, u32>(pixels).chunks_exact_mut(width) {
                    row.reverse();
                }
            },
        ),
        6 => reverse::<6>(pixels, width),
        _ => reverse::<8>(pixels, width),
    }
}
