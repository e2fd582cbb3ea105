//! Converts planes of luma and chroma to pixels, with libjpeg's arithmetic.
//!
//! The loops are inlined into a caller that lets the compiler vectorise them.

use std::ops::Range;

use crate::media::image::channels;
use crate::media::image::geometry::{Bounds, Size};
use crate::memory::Buffer;
use crate::simd::{Simd, rgba};

/// One component of an image.
pub(super) struct Plane {
    pub samples: Buffer,
    pub size: Size,
    pub stride: usize,
}

impl Plane {
    pub fn new(size: Size, stride: usize, rows: usize) -> Option<Self> {
        let mut samples = Buffer::with_capacity(stride * rows).ok()?;
        samples.append_spare(stride * rows).ok()?;
        Some(Self { samples, size, stride })
    }

    /// Row `y`, or the last row if `y` is past the end.
    #[inline(always)]
    fn row(&self, y: usize) -> &[u8] {
        &self.samples[y.min(self.size.height - 1) * self.stride..][..self.size.width]
    }

    /// Averages neighbouring samples until the plane is no larger than `size`, which is the image's size
    /// divided by a power of two.
    #[inline(always)]
    pub fn shrink_to(&mut self, size: Size) {
        while self.size.width > size.width || self.size.height > size.height {
            let (narrows, down) =
                (self.size.width > size.width, 1 + usize::from(self.size.height > size.height));
            let (width, height) = (self.size.width, self.size.height.div_ceil(down));
            let mut sums = vec![0_u16; width.next_multiple_of(2)];
            for y in 0..height {
                for ((sum, upper), lower) in
                    sums.iter_mut().zip(self.row(down * y)).zip(self.row(down * (y + 1) - 1))
                {
                    *sum = u16::from(*upper) + u16::from(*lower);
                }
                sums[width.next_multiple_of(2) - 1] = sums[width - 1];
                // Rounding down and up on alternate rows preserves the mean.
                let (target, bias) = (&mut self.samples[y * self.stride..][..width], (y % 2) as u16);
                if narrows {
                    for (sample, [left, right]) in target.iter_mut().zip(sums.as_chunks().0) {
                        *sample = ((left + right + 1 + bias) >> 2) as u8;
                    }
                } else {
                    target
                        .iter_mut()
                        .zip(&sums)
                        .for_each(|(sample, sum)| *sample = ((sum + bias) >> 1) as u8);
                }
            }
            self.size = Size { width: width.div_ceil(1 + usize::from(narrows)), height };
        }
    }

    /// `columns` of row `y`, upsampled to an image of `size`. They start at an even one.
    ///
    /// The nearest sample has weight 3/4, and the next one has 1/4.
    #[inline(always)]
    fn upsampled<'a>(
        &'a self,
        y: usize,
        columns: &Range<usize>,
        size: Size,
        sums: &mut [u16],
        wide: &'a mut [[u8; 2]],
    ) -> &'a [u8] {
        if self.size.width == size.width {
            return &self.row(y)[columns.clone()];
        }
        let (near, far, biases) = match self.size.height < size.height {
            true => (y / 2, if y % 2 == 1 { y / 2 + 1 } else { (y / 2).saturating_sub(1) }, [8, 7]),
            false => (y, y, [4, 8]),
        };
        let (near, far, first, end) =
            (self.row(near), self.row(far), columns.start / 2, columns.end.div_ceil(2));
        let (width, sum_of) = (end - first, |near: u8, far: u8| 3 * u16::from(near) + u16::from(far));
        for ((sum, near), far) in sums[1..].iter_mut().zip(&near[first..end]).zip(&far[first..end]) {
            *sum = sum_of(*near, *far);
        }
        let (before, after) = (first.saturating_sub(1), end.min(near.len() - 1));
        (sums[0], sums[width + 1]) = (sum_of(near[before], far[before]), sum_of(near[after], far[after]));
        for (((pair, left), middle), right) in
            wide.iter_mut().zip(&sums[..width]).zip(&sums[1..]).zip(&sums[2..])
        {
            let (first, second) =
                ((3 * middle + left + biases[0]) >> 4, (3 * middle + right + biases[1]) >> 4);
            *pair = (first | second << 8).to_le_bytes();
        }
        wide.as_flattened()
    }
}

/// Fills `needed` of `target`, which has pixels of 1, 3 or 4 `channels` and the size of the first plane.
#[inline(always)]
pub(super) fn to_pixels(planes: &[Plane], needed: &Bounds, channels: usize, target: &mut [u8], simd: Simd) {
    let (size, start) = (planes[0].size, needed.columns.start & !1);
    // Whole vectors are faster than a loop's last few pixels, so some more columns are converted.
    let columns = start..size.width.min(start + (needed.columns.end - start).next_multiple_of(32));
    let (mut sums, mut line) = (vec![0; size.width + 2], vec![[0; 4]; size.width]);
    let [mut wide_blue, mut wide_red] = [(); 2].map(|()| vec![[0; 2]; size.width.div_ceil(2)]);
    for y in needed.rows.clone() {
        let luma = &planes[0].row(y)[columns.clone()];
        let target = &mut target[(y * size.width + start) * channels..][..luma.len() * channels];
        if channels == 1 {
            target.copy_from_slice(luma);
            continue;
        }
        let pixels = if channels == 4 { target.as_chunks_mut().0 } else { &mut line[..luma.len()] };
        if let [_, blue, red] = planes {
            let blue = blue.upsampled(y, &columns, size, &mut sums, &mut wide_blue);
            let red = red.upsampled(y, &columns, size, &mut sums, &mut wide_red);
            simd.to_rgba([luma, blue, red], pixels);
        } else {
            pixels.iter_mut().zip(luma).for_each(|(pixel, luma)| *pixel = rgba(*luma, 128, 128));
        }
        if channels == 3 {
            channels::drop_alpha(&line, target);
        }
    }
}
