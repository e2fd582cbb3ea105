//! Splits CSV text into rows or columns of cells.
//!
//! CSV libraries guess in silence where quotes are misplaced or a row has surplus separators, and so lose
//! characters and rows. This splitter keeps every character, and reports each doubtful line.

mod numbers;

pub use numbers::{plain_floats, plain_integers};

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2};

/// How cells are written.
#[derive(Clone, Copy)]
pub struct Dialect {
    /// The character between cells.
    pub delimiter: u8,
    /// The character around a cell that holds special characters, if there is one.
    pub quote: Option<u8>,
    /// Whether spaces before a cell are not part of it.
    pub is_spaced: bool,
}

struct Cell {
    /// Without the quotes around it.
    text: Range<usize>,
    is_quoted: bool,
}

/// One row of the text.
#[derive(Default)]
struct Row {
    cells: Vec<Cell>,
    /// Without the line end.
    text: Range<usize>,
    /// The line ends within its cells.
    inner_lines: u64,
    /// Whether a cell starts with a quote but does not end at the next one. It is then taken as it is.
    has_stray_quote: bool,
}

/// Why there is no further row.
#[derive(PartialEq)]
enum Stop {
    End,
    OpenQuote,
}

struct Rows<'a> {
    text: &'a [u8],
    dialect: Dialect,
    /// Whether `text` reaches the end of the file. If not, its last row may be incomplete.
    is_last: bool,
    position: usize,
    ends_cell: [bool; 256],
}

impl<'a> Rows<'a> {
    fn new(text: &'a [u8], dialect: Dialect, is_last: bool) -> Self {
        let mut ends_cell = [false; 256];
        for byte in [dialect.delimiter, b'\r', b'\n'] {
            ends_cell[usize::from(byte)] = true;
        }
        Self { text, dialect, is_last, position: 0, ends_cell }
    }

    fn read(&mut self, row: &mut Row) -> Result<(), Stop> {
        let (text, mut at) = (self.text, self.position);
        if at == text.len() {
            return Err(Stop::End);
        }
        row.cells.clear();
        (row.inner_lines, row.has_stray_quote) = (0, false);
        loop {
            at = self.read_cell(at, row)?;
            if text.get(at) != Some(&self.dialect.delimiter) {
                break;
            }
            at += 1;
        }
        let line_end = match text[at..] {
            [] | [b'\r'] if !self.is_last => return Err(Stop::End),
            [] => 0,
            [b'\r', b'\n', ..] => 2,
            _ => 1,
        };
        (row.text, self.position) = (self.position..at, at + line_end);
        Ok(())
    }

    /// Adds the cell at `start`, and returns the position after it.
    #[inline]
    fn read_cell(&self, start: usize, row: &mut Row) -> Result<usize, Stop> {
        let start = if self.dialect.is_spaced { self.after_spaces(start) } else { start };
        let rest = &self.text[start..];
        if let Some(quote) = self.dialect.quote
            && rest.first() == Some(&quote)
        {
            let close = self.closing_quote(start + 1, quote)?;
            let end = self.after_spaces(close + 1);
            if self.text.get(end).is_none_or(|byte| self.ends_cell[usize::from(*byte)]) {
                row.inner_lines += lines(&self.text[start..close]).count() as u64 - 1;
                row.cells.push(Cell { text: start + 1..close, is_quoted: true });
                return Ok(end);
            }
            row.has_stray_quote = true;
        }
        let end =
            start + rest.iter().position(|byte| self.ends_cell[usize::from(*byte)]).unwrap_or(rest.len());
        row.cells.push(Cell { text: start..end, is_quoted: false });
        Ok(end)
    }

    fn after_spaces(&self, start: usize) -> usize {
        let is_padding = |byte: &&u8| **byte == b' ' && self.dialect.delimiter != b' ';
        start + self.text[start..].iter().take_while(is_padding).count()
    }

    fn closing_quote(&self, mut at: usize, quote: u8) -> Result<usize, Stop> {
        let missing = if self.is_last { Stop::OpenQuote } else { Stop::End };
        while let Some(distance) = memchr(quote, &self.text[at..]) {
            at += distance;
            if self.text.get(at + 1) != Some(&quote) {
                return Ok(at);
            }
            at += 2;
        }
        Err(missing)
    }

    /// The cell's text, with each doubled quote made single.
    #[inline]
    fn content(&self, cell: &Cell) -> Cow<'a, [u8]> {
        let text = &self.text[cell.text.clone()];
        let Some(quote) = self.dialect.quote.filter(|quote| cell.is_quoted && text.contains(quote)) else {
            return text.into();
        };
        let mut is_second = true;
        let is_kept = |byte: &u8| {
            is_second ^= *byte == quote;
            *byte != quote || is_second
        };
        text.iter().copied().filter(is_kept).collect()
    }
}

/// The lines of `text`, which end in LF, CR or both.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = memchr2(b'\r', b'\n', text);
        rest = end.map(|end| &text[end + 1 + usize::from(text[end..].starts_with(b"\r\n"))..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
}

/// A row from the start of a file.
#[derive(Debug, PartialEq)]
pub struct SampleRow {
    /// Its cells.
    pub cells: Vec<Vec<u8>>,
    /// The line on which it starts, from 1.
    pub line: u64,
    /// The position after its line end.
    pub end: usize,
    /// The line that starts at `end`.
    pub next_line: u64,
    /// Whether all its cells are in quotes.
    pub is_quoted: bool,
    /// Whether it has a quote that starts a cell but does not enclose it.
    pub has_stray_quote: bool,
}

/// The first `limit` rows that are not blank, and whether a quote that is never closed ended them.
pub fn sample(text: &[u8], dialect: Dialect, is_last: bool, limit: usize) -> (Vec<SampleRow>, bool) {
    let (mut rows, mut row, mut found, mut line) =
        (Rows::new(text, dialect, is_last), Row::default(), vec![], 1);
    while found.len() < limit {
        if let Err(stop) = rows.read(&mut row) {
            return (found, stop == Stop::OpenQuote);
        }
        let next_line = line + row.inner_lines + 1;
        if row.cells.iter().any(|cell| !text[cell.text.clone()].trim_ascii().is_empty()) {
            found.push(SampleRow {
                cells: row.cells.iter().map(|cell| rows.content(cell).into_owned()).collect(),
                line,
                end: rows.position,
                next_line,
                is_quoted: row.cells.iter().all(|cell| cell.is_quoted),
                has_stray_quote: row.has_stray_quote,
            });
        }
        line = next_line;
    }
    (found, false)
}

/// What the rows of a table look like.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The number of columns. A row may have more cells if they are empty.
    pub columns: usize,
    /// The cells that a row must have, which is those up to the last column that has a name.
    pub min_cells: usize,
    /// The cells that most rows have.
    pub usual_cells: usize,
    /// Whether two quotes are an empty text, and not a missing value.
    pub has_empty_text: bool,
}

/// A column of text, in Arrow's layout.
#[derive(Default)]
pub struct TextColumn {
    /// Where each cell starts in `data`, and then where the last one ends.
    pub offsets: Vec<i32>,
    /// The text of the cells.
    pub data: Vec<u8>,
    /// A bit for each cell, which is set unless the cell is missing.
    pub validity: Vec<u8>,
}

/// Something about one row that the user must be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remark {
    /// It has too few cells, or values beyond the last column. This ends the splitting.
    WrongWidth,
    /// It has a quote that is never closed. This ends the splitting.
    OpenQuote,
    /// It has a quote that does not enclose its cell, and was kept as text.
    StrayQuote,
    /// It ends in more separators than most rows. One of them may belong inside a value.
    SurplusSeparator,
    /// Its quotes enclose line ends, but each of its lines would be a whole row.
    MergedLines,
    /// It follows a blank line in a table of one column, where that could be a missing value.
    AfterBlankLine,
}

/// The first row to which a [`Remark`] applies.
#[derive(Debug)]
pub struct Finding {
    /// What was found.
    pub remark: Remark,
    /// The line on which the row starts.
    pub line: u64,
    /// The row's number of cells.
    pub cells: usize,
    /// Where the row starts in the text.
    pub start: usize,
}

/// The whole rows of some text, without the blank ones.
pub struct Table {
    /// The columns.
    pub columns: Vec<TextColumn>,
    /// The number of rows.
    pub rows: usize,
    /// How much of the text they take.
    pub len: usize,
    /// The line that starts at `len`.
    pub next_line: u64,
    /// At most one for each remark.
    pub findings: Vec<Finding>,
}

impl Table {
    /// Splits `text`, which starts a row on `line`, and must be shorter than 2 GiB.
    pub fn split(text: &[u8], line: u64, is_last: bool, dialect: Dialect, shape: Shape) -> Self {
        let new_column = |_| TextColumn { offsets: vec![0], ..TextColumn::default() };
        let columns = (0..shape.columns).map(new_column).collect();
        let mut table = Self { columns, rows: 0, len: 0, next_line: line, findings: Vec::new() };
        let (mut rows, mut row) = (Rows::new(text, dialect, is_last), Row::default());
        let is_missing = |cell: &Cell| cell.text.is_empty() && !(cell.is_quoted && shape.has_empty_text);
        let is_blank = |cell: &Cell| {
            is_missing(cell) || !cell.is_quoted && text[cell.text.clone()].trim_ascii().is_empty()
        };
        let mut was_blank = false;
        loop {
            if let Err(stop) = rows.read(&mut row) {
                if stop == Stop::OpenQuote {
                    table.note(Remark::OpenQuote, &row);
                }
                return table;
            }
            let follows_blank = std::mem::replace(&mut was_blank, row.cells.iter().all(is_blank));
            if !was_blank {
                if follows_blank && shape.columns == 1 {
                    table.note(Remark::AfterBlankLine, &row);
                }
                let is_empty = |cell: &Cell| cell.text.is_empty() || is_blank(cell);
                if row.cells.len() < shape.min_cells || !row.cells.iter().skip(shape.columns).all(is_empty) {
                    table.note(Remark::WrongWidth, &row);
                    return table;
                }
                table.check(&row, text, dialect, shape);
                let (byte, bit) = (table.rows / 8, table.rows % 8);
                for (place, column) in table.columns.iter_mut().enumerate() {
                    column.validity.resize(byte + 1, 0);
                    if let Some(cell) = row.cells.get(place).filter(|cell| !is_missing(cell)) {
                        column.data.extend_from_slice(&rows.content(cell));
                        column.validity[byte] |= 1 << bit;
                    }
                    column.offsets.push(column.data.len() as i32);
                }
                table.rows += 1;
            }
            (table.len, table.next_line) = (rows.position, table.next_line + row.inner_lines + 1);
        }
    }

    fn check(&mut self, row: &Row, text: &[u8], dialect: Dialect, shape: Shape) {
        if row.has_stray_quote {
            self.note(Remark::StrayQuote, row);
        }
        if row.cells.len() > shape.usual_cells.max(shape.columns) {
            self.note(Remark::SurplusSeparator, row);
        }
        // Text of two lines often has a comma in the right place by chance, but seldom a tab.
        let min_inner_lines = if dialect.delimiter == b'\t' { 1 } else { 2 };
        let is_whole = |line: &[u8]| memchr_iter(dialect.delimiter, line).count() + 1 == shape.usual_cells;
        if row.inner_lines >= min_inner_lines
            && shape.usual_cells > 1
            && lines(&text[row.text.clone()]).all(is_whole)
        {
            self.note(Remark::MergedLines, row);
        }
    }

    fn note(&mut self, remark: Remark, row: &Row) {
        if self.findings.iter().all(|finding| finding.remark != remark) {
            self.findings.push(Finding {
                remark,
                line: self.next_line,
                cells: row.cells.len(),
                start: self.len,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIALECT: Dialect = Dialect { delimiter: b',', quote: Some(b'"'), is_spaced: false };
    const SHAPE: Shape = Shape { columns: 2, min_cells: 1, usual_cells: 2, has_empty_text: true };

    fn cells(table: &Table) -> Vec<Vec<&[u8]>> {
        let row = |row: usize| {
            let columns = table.columns.iter();
            columns
                .map(|each| &each.data[each.offsets[row] as usize..each.offsets[row + 1] as usize])
                .collect()
        };
        (0..table.rows).map(row).collect()
    }

    #[test]
    fn a_cut_anywhere_gives_the_same_rows() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: Vec<u8> = (0..random.usize(..16)).map(|_| b"a,\"\"\r\n "[random.usize(..7)]).collect();
            let whole = Table::split(&text, 1, true, DIALECT, SHAPE);
            let first = Table::split(&text[..random.usize(..=text.len())], 1, false, DIALECT, SHAPE);
            let second = Table::split(&text[first.len..], first.next_line, true, DIALECT, SHAPE);
            assert_eq!([cells(&first), cells(&second)].concat(), cells(&whole), "{text:?}");
            assert_eq!((first.len + second.len, second.next_line), (whole.len, whole.next_line), "{text:?}");
        }
    }

    #[test]
    fn quotes_that_enclose_no_cell_are_kept() {
        let table = Table::split(b"\"a\"\"\r\nb\",1\n\"Hi\" he said,2\n", 1, true, DIALECT, SHAPE);
        assert_eq!(cells(&table), [[&b"a\"\r\nb"[..], b"1"], [b"\"Hi\" he said", b"2"]]);
        assert!(matches!(table.findings[..], [Finding { remark: Remark::StrayQuote, line: 3, .. }]));
    }
}
