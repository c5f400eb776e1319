//! Rows waiting for one table, and the statements that insert many at a time.
//!
//! Most of the cost of a one-row `INSERT` is in opening and closing its cursors and binding its
//! values. Here a statement takes many rows, and a column that holds one value throughout the
//! batch (the process, the thread, an empty `extdata`) is bound once.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Statement};

const ROWS_PER_BATCH: usize = 4096;
const TEXT_PER_BATCH: usize = 1 << 20;
const ROWS_PER_STATEMENT: usize = 128;

/// One value of a row.
#[derive(Clone, Copy)]
pub(super) enum Cell<'a> {
    Null,
    Int(i64),
    Real(f64),
    Text(&'a str),
    /// `{}`: so common that it is neither copied nor compared.
    EmptyObject,
    Json(&'a serde_json::Value),
}

macro_rules! integer_cells {
    ($($integer:ty)*) => {$(
        impl From<$integer> for Cell<'_> {
            /// Addresses past 2^63 keep their bits, as in AMD's own files.
            fn from(value: $integer) -> Self {
                Self::Int(value as i64)
            }
        }
    )*};
}
integer_cells!(bool u32 u64 usize i64);

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A cell whose text lies in the batch's one string.
#[derive(Clone, Copy, PartialEq)]
enum Stored {
    Null,
    Int(i64),
    Real(f64),
    EmptyObject,
    Text { start: u32, length: u32 },
}

pub(super) struct Batch {
    /// `INSERT INTO table (columns)`.
    insert: String,
    width: usize,
    cells: Vec<Stored>,
    text: String,
    /// Rows pushed so far, which is the last one's id: SQLite numbers them from one, in order.
    rows: i64,
}

impl Batch {
    pub fn new(table: &str, columns: &[&str]) -> Self {
        let insert = format!("INSERT OR FAIL INTO {table} (\"{}\")", columns.join("\",\""));
        Self { insert, width: columns.len(), cells: Vec::new(), text: String::new(), rows: 0 }
    }

    pub fn next_row(&self) -> i64 {
        self.rows + 1
    }

    #[inline(always)]
    pub fn push<const N: usize>(&mut self, row: [Cell; N]) -> i64 {
        debug_assert_eq!(N, self.width, "{}", self.insert);
        let mut stored = [Stored::Null; N];
        for (slot, cell) in stored.iter_mut().zip(row) {
            *slot = match cell {
                Cell::Null => Stored::Null,
                Cell::Int(value) => Stored::Int(value),
                Cell::Real(value) => Stored::Real(value),
                Cell::EmptyObject => Stored::EmptyObject,
                Cell::Text(text) => self.keep(text),
                Cell::Json(json) => self.keep(&json.to_string()),
            };
        }
        self.cells.extend_from_slice(&stored);
        self.rows += 1;
        self.rows
    }

    fn keep(&mut self, text: &str) -> Stored {
        // SQLite holds no value of a gigabyte; the cut also keeps offsets within 32 bits.
        let text = &text[..text.floor_char_boundary(1 << 27)];
        let stored = Stored::Text { start: self.text.len() as u32, length: text.len() as u32 };
        self.text.push_str(text);
        stored
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.cells.len() >= ROWS_PER_BATCH * self.width || self.text.len() >= TEXT_PER_BATCH
    }

    /// Inserts the waiting rows. They are gone afterwards, whether or not that worked.
    pub fn drain(&mut self, db: &Connection) -> rusqlite::Result<()> {
        let result = self.insert_all(db);
        self.cells.clear();
        self.text.clear();
        result
    }

    fn insert_all(&self, db: &Connection) -> rusqlite::Result<()> {
        let Some(first) = self.cells.get(..self.width) else { return Ok(()) };
        // The first column counts as varying so that `VALUES` is never empty.
        let (varying, constant): (Vec<_>, Vec<_>) = (0..self.width).partition(|&column| {
            column == 0 || self.cells.chunks(self.width).any(|row| row[column] != first[column])
        });
        let group = ROWS_PER_STATEMENT * self.width;
        let (whole, rest) = self.cells.split_at(self.cells.len() / group * group);
        for (cells, group) in [(whole, group), (rest, self.width)] {
            if cells.is_empty() {
                continue;
            }
            let mut statement = db.prepare_cached(&self.sql(&varying, group / self.width))?;
            for (index, &column) in constant.iter().enumerate() {
                self.bind(&mut statement, index + 1, first[column])?;
            }
            for rows in cells.chunks(group) {
                let mut index = constant.len();
                for row in rows.chunks(self.width) {
                    for &column in &varying {
                        index += 1;
                        self.bind(&mut statement, index, row[column])?;
                    }
                }
                statement.raw_execute()?;
            }
        }
        Ok(())
    }

    fn sql(&self, varying: &[usize], rows: usize) -> String {
        let source = |column| match varying.binary_search(&column) {
            Ok(index) => format!("column{}", index + 1),
            Err(_) => "?".to_owned(),
        };
        let sources: Vec<_> = (0..self.width).map(source).collect();
        let row = format!("({})", vec!["?"; varying.len()].join(","));
        let values = vec![row.as_str(); rows].join(",");
        format!("{} SELECT {} FROM (VALUES {values})", self.insert, sources.join(","))
    }

    #[inline(always)]
    fn bind(&self, statement: &mut Statement, index: usize, cell: Stored) -> rusqlite::Result<()> {
        let value = match cell {
            Stored::Int(value) => ValueRef::Integer(value),
            Stored::Null => ValueRef::Null,
            Stored::Real(value) => ValueRef::Real(value),
            Stored::EmptyObject => ValueRef::Text(b"{}"),
            Stored::Text { start, length } => {
                ValueRef::Text(&self.text.as_bytes()[start as usize..][..length as usize])
            }
        };
        statement.raw_bind_parameter(index, value)
    }
}
