//! The fast path for common JPEGs: one sequential scan of grey, or of YCbCr at 4:4:4, 4:2:2 or 4:2:0.
//!
//! `None` means that the file is of another type, or is corrupt. The caller then falls back to the library.
//!
//! An MCU (minimum coded unit) holds the blocks of every component for one rectangle of the image. The codes of
//! all the MCUs are read, even below a crop, so that whether a file is corrupt does not depend on the crop.

use std::cell::OnceCell;
use std::ops::Range;

use super::huffman::{self, Bits, Skips, Table, ZIGZAG};
use super::planes::Plane;
use crate::media::image::geometry::{Bounds, Size};
use crate::simd::{Block, Simd};

const END_OF_IMAGE: u8 = 0xd9;
const FIRST_RESTART: u8 = 0xd0;

/// The segments that come before the scan.
#[derive(Default)]
struct Header<'a> {
    frame: Option<&'a [u8]>,
    quant_tables: [Option<Block>; 4],
    /// The tables for DC coefficients, and the tables for AC coefficients.
    huffman_tables: [[Option<Table>; 4]; 2],
    /// For each AC table, made if an MCU is skipped.
    skips: [OnceCell<Skips>; 4],
    restart_interval: usize,
}

struct Component<'a> {
    /// The component's number of blocks in each MCU, across and down.
    across: usize,
    down: usize,
    quant_table: &'a Block,
    dc: &'a Table,
    ac: &'a Table,
    skips: &'a OnceCell<Skips>,
    previous_dc: i16,
    /// The blocks of one row of MCUs.
    blocks: Vec<Block>,
    plane: Plane,
}

/// The luma plane of an image of `size`, then any chroma planes. Only the MCUs that touch `needed` are filled.
pub(super) fn decode(stored: &[u8], size: Size, needed: &Bounds, simd: Simd) -> Option<Vec<Plane>> {
    let (mut header, mut data) = (Header::default(), stored.get(2..)?);
    loop {
        let &[0xff, marker, high, low] = data.split_off(..4)? else { return None };
        let segment = data.split_off(..usize::from(u16::from_be_bytes([high, low])).checked_sub(2)?)?;
        if marker == 0xda {
            let mut components = header.components(segment, size)?;
            read_scan(&mut components, data, header.restart_interval, needed, simd)?;
            return Some(components.into_iter().map(|component| component.plane).collect());
        }
        header.add(marker, segment)?;
    }
}

impl<'a> Header<'a> {
    fn add(&mut self, marker: u8, mut segment: &'a [u8]) -> Option<()> {
        match marker {
            0xc0 | 0xc1 if self.frame.is_none() => self.frame = Some(segment),
            0xc4 => {
                while let Some(table_id) = segment.split_off_first().map(|table_id| usize::from(*table_id)) {
                    let counts: &[u8; 16] = segment.split_off(..16)?.try_into().ok()?;
                    let symbols = segment.split_off(..counts.iter().copied().map(usize::from).sum())?;
                    *self.huffman_tables.get_mut(table_id >> 4)?.get_mut(table_id & 15)? =
                        Table::new(counts, symbols, table_id < 16);
                }
            }
            0xdb => {
                while let Some(table_id) = segment.split_off_first() {
                    let quant_table = self.quant_tables.get_mut(usize::from(*table_id))?.insert([0; 64]);
                    for (quantizer, index) in segment.split_off(..64)?.iter().zip(ZIGZAG) {
                        quant_table[usize::from(index)] = (*quantizer).into();
                    }
                }
            }
            0xdd => self.restart_interval = u16::from_be_bytes(segment.try_into().ok()?).into(),
            // Adobe's segment can say that the colours are not YCbCr.
            0xee if segment.starts_with(b"Adobe") && segment.get(11) != Some(&1) => return None,
            0xe0..=0xef | 0xfe => {}
            _ => return None,
        }
        Some(())
    }

    fn components(&self, scan: &[u8], size: Size) -> Option<Vec<Component<'_>>> {
        let (described, []) = self.frame?.get(6..)?.as_chunks::<3>() else { return None };
        let (coded, []) = scan.get(1..)?.strip_suffix(&[0, 63, 0])?.as_chunks::<2>() else { return None };
        let luma = match (described, coded) {
            ([[id, ..]], [[scanned, _]]) if id == scanned => (1, 1),
            ([[1, luma @ (0x11 | 0x21 | 0x22), _], [2, 0x11, _], [3, 0x11, _]], [[1, _], [2, _], [3, _]]) => {
                (usize::from(luma >> 4), usize::from(luma & 15))
            }
            _ => return None,
        };
        let (mcus_across, mcus_down) = (size.width.div_ceil(8 * luma.0), size.height.div_ceil(8 * luma.1));
        let component = |(number, ([.., quant_id], [_, huffman_ids])): (usize, (&[u8; 3], &[u8; 2]))| {
            let (across, down) = if number == 0 { luma } else { (1, 1) };
            let size = Size {
                width: size.width.div_ceil(luma.0 / across),
                height: size.height.div_ceil(luma.1 / down),
            };
            Some(Component {
                across,
                down,
                quant_table: self.quant_tables.get(usize::from(*quant_id))?.as_ref()?,
                dc: self.huffman_tables[0].get(usize::from(huffman_ids >> 4))?.as_ref()?,
                ac: self.huffman_tables[1].get(usize::from(huffman_ids & 15))?.as_ref()?,
                skips: self.skips.get(usize::from(huffman_ids & 15))?,
                previous_dc: 0,
                blocks: vec![[0; 64]; mcus_across * across * down],
                plane: Plane::new(size, 8 * across * mcus_across, 8 * down * mcus_down)?,
            })
        };
        described.iter().zip(coded).enumerate().map(component).collect()
    }
}

fn read_scan(
    components: &mut [Component],
    mut data: &[u8],
    restart_interval: usize,
    needed: &Bounds,
    simd: Simd,
) -> Option<()> {
    let Component { across, down, plane, .. } = &components[0];
    let mcus_across = plane.size.width.div_ceil(8 * across);
    let mcus = mcus_across * plane.size.height.div_ceil(8 * down);
    let mcus_of =
        |pixels: &Range<usize>, blocks: usize| pixels.start / (8 * blocks)..pixels.end.div_ceil(8 * blocks);
    let (rows, columns) = (mcus_of(&needed.rows, *down), mcus_of(&needed.columns, *across));
    let interval = if restart_interval == 0 { mcus } else { restart_interval };
    let mut coded = Vec::with_capacity(data.len() + 16);
    for (number, first) in (0..mcus).step_by(interval).enumerate() {
        let end = mcus.min(first + interval);
        let expected = if end == mcus { END_OF_IMAGE } else { FIRST_RESTART + (number % 8) as u8 };
        // Like the library, accept a missing end marker if every block is present.
        if huffman::unescape(&mut data, &mut coded).unwrap_or(END_OF_IMAGE) != expected {
            return None;
        }
        for component in components.iter_mut() {
            component.previous_dc = 0;
        }
        let mut bits = Bits::new(&coded)?;
        for mcu in first..end {
            let (row, column) = (mcu / mcus_across, mcu % mcus_across);
            if !(rows.contains(&row) && columns.contains(&column)) {
                bits = simd.vectorized(
                    #[inline(always)]
                    || skip_mcu(components, bits),
                )?;
                continue;
            }
            bits = simd.vectorized(
                #[inline(always)]
                || read_mcu(components, column, bits),
            )?;
            if column + 1 == columns.end {
                components.iter_mut().for_each(|component| component.transform_row(row, &columns, simd));
            }
        }
        if !bits.is_at_end() {
            return None;
        }
    }
    Some(())
}

#[inline(always)]
fn read_mcu<'a>(components: &mut [Component], column: usize, mut bits: Bits<'a>) -> Option<Bits<'a>> {
    for Component { across, down, dc, ac, previous_dc, blocks, plane, .. } in components {
        for row in 0..*down {
            for block in &mut blocks[row * plane.stride / 8 + column * *across..][..*across] {
                bits.read_block(dc, ac, previous_dc, block)?;
            }
        }
    }
    Some(bits)
}

#[inline(always)]
fn skip_mcu<'a>(components: &mut [Component], mut bits: Bits<'a>) -> Option<Bits<'a>> {
    for Component { across, down, dc, ac, skips, previous_dc, .. } in components {
        let skips = skips.get_or_init(|| Skips::new(ac));
        for _ in 0..*across * *down {
            bits.skip_block(dc, ac, skips, previous_dc)?;
        }
    }
    Some(bits)
}

impl Component<'_> {
    /// `row` and `columns` count MCUs.
    fn transform_row(&mut self, row: usize, columns: &Range<usize>, simd: Simd) {
        let stride = self.plane.stride;
        let strips = self.plane.samples[8 * self.down * row * stride..].chunks_exact_mut(8 * stride);
        for (blocks, strip) in self.blocks.chunks_exact_mut(stride / 8).zip(strips) {
            let blocks = &mut blocks[columns.start * self.across..columns.end * self.across];
            for (column, block) in (columns.start * self.across..).zip(&*blocks) {
                simd.inverse_dct(block, self.quant_table, &mut strip[8 * column..], stride);
            }
            blocks.fill([0; 64]);
        }
    }
}
