//! Text that is cut anywhere must give the same rows as the whole text.
#![no_main]

use rapidrec_core::csv::{Dialect, Shape, Table, sample};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let &[options, cut, ref text @ ..] = input else { return };
    let delimiter = b",\t; "[usize::from(options & 3)];
    let dialect =
        Dialect { delimiter, quote: (options & 4 == 0).then_some(b'"'), is_spaced: options & 8 != 0 };
    let columns = usize::from(options >> 5) + 1;
    let shape = Shape { columns, min_cells: 1, usual_cells: columns, has_empty_text: options & 16 != 0 };
    sample(text, dialect, true, 100);
    let whole = Table::split(text, 1, true, dialect, shape);
    let first = Table::split(&text[..text.len().min(cut.into())], 1, false, dialect, shape);
    let second = Table::split(&text[first.len..], first.next_line, true, dialect, shape);
    assert_eq!((first.rows + second.rows, second.next_line), (whole.rows, whole.next_line));
    for ((first, second), whole) in first.columns.iter().zip(&second.columns).zip(&whole.columns) {
        assert_eq!([&first.data[..], &second.data].concat(), whole.data);
    }
});
