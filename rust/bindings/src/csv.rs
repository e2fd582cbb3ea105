//! Splits CSV text for `rapidrec.convert`. `rapidrec_core::csv` documents the fields.

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rapidrec_core::csv::{self, Table};

use crate::arrays::borrow_array;

/// `rapidrec.convert._csv_layout.Dialect`.
#[derive(FromPyObject)]
pub struct Dialect(char, Option<char>, bool);

impl Dialect {
    fn to_core(&self) -> csv::Dialect {
        csv::Dialect { delimiter: self.0 as u8, quote: self.1.map(|quote| quote as u8), is_spaced: self.2 }
    }
}

/// The fields of `rapidrec.convert._csv_layout.Row`.
type SampleRow = (Vec<String>, u64, usize, u64, bool, bool);
type TextColumn<'py> = (Bound<'py, PyArray1<i32>>, Bound<'py, PyArray1<u8>>, Bound<'py, PyArray1<u8>>);

/// A `Table`, as a dict.
#[derive(IntoPyObject)]
pub struct CsvTable<'py> {
    columns: Vec<TextColumn<'py>>,
    rows: usize,
    len: usize,
    next_line: u64,
    findings: Vec<(String, u64, usize, usize)>,
}

#[pyfunction]
pub fn sample_csv(text: &[u8], dialect: Dialect, is_last: bool, limit: usize) -> (Vec<SampleRow>, bool) {
    let (rows, has_open_quote) = csv::sample(text, dialect.to_core(), is_last, limit);
    let rows = rows.into_iter().map(|row| {
        let cells = row.cells.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect();
        (cells, row.line, row.end, row.next_line, row.is_quoted, row.has_stray_quote)
    });
    (rows.collect(), has_open_quote)
}

#[pyfunction]
pub fn split_csv<'py>(
    py: Python<'py>,
    text: &[u8],
    line: u64,
    is_last: bool,
    dialect: Dialect,
    shape: (usize, usize, usize, bool),
) -> PyResult<CsvTable<'py>> {
    if i32::try_from(text.len()).is_err() {
        return Err(PyValueError::new_err("the text must be shorter than 2 GiB"));
    }
    let (columns, min_cells, usual_cells, has_empty_text) = shape;
    let shape = csv::Shape { columns, min_cells, usual_cells, has_empty_text };
    let Table { columns, rows, len, next_line, findings } =
        py.detach(|| Table::split(text, line, is_last, dialect.to_core(), shape));
    let columns = columns.into_iter().map(|column| {
        let [data, validity] = [column.data, column.validity].map(|bytes| PyArray1::from_vec(py, bytes));
        (PyArray1::from_vec(py, column.offsets), data, validity)
    });
    let findings =
        findings.iter().map(|each| (format!("{:?}", each.remark), each.line, each.cells, each.start));
    Ok(CsvTable { columns: columns.collect(), rows, len, next_line, findings: findings.collect() })
}

/// The cells as int64 or float64, or `None` unless all are plain numbers.
#[pyfunction]
pub fn plain_numbers<'py>(
    offsets: &Bound<'py, PyAny>,
    data: &Bound<'py, PyAny>,
    are_whole: bool,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let (py, offsets, data) = (offsets.py(), borrow_array::<i32>(offsets)?, borrow_array::<u8>(data)?);
    let (offsets, data) = ((*offsets).as_ref(), (*data).as_ref());
    Ok(if are_whole {
        py.detach(|| csv::plain_integers(offsets, data))
            .map(|values| PyArray1::from_vec(py, values).into_any())
    } else {
        py.detach(|| csv::plain_floats(offsets, data)).map(|values| PyArray1::from_vec(py, values).into_any())
    })
}
