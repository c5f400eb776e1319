//! Rows of values under typed columns, as text and as CSV. The commands and the tuner share them.

mod csv;
mod shorten;
mod text;
mod unit;

pub use self::csv::write_csv;
pub use shorten::shortened;
pub use unit::{Unit, printable, steers};

use std::borrow::Cow;
use std::cmp::Reverse;

const BRIEF_ROWS: usize = 15;

/// One value.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// Not known, which is never shown as zero.
    Empty,
    /// Words or a name.
    Text(String),
    /// A whole number.
    Integer(u64),
    /// A whole number that the truth may exceed by any amount.
    AtLeast(u64),
    /// A finite number.
    Real(f64),
    /// A number with a unit of its own, in a column whose rows differ in that.
    Quantity(f64, Unit),
}

impl Cell {
    /// `part / whole`, or nothing if there is no whole.
    pub fn ratio(part: f64, whole: f64) -> Self {
        (part / whole).into()
    }

    /// Its value, if it is a number.
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Integer(value) | Self::AtLeast(value) => Some(value as f64),
            Self::Real(value) | Self::Quantity(value, _) => Some(value),
            Self::Empty | Self::Text(_) => None,
        }
    }
}

impl From<u64> for Cell {
    fn from(value: u64) -> Self {
        Self::Integer(value)
    }
}

impl From<usize> for Cell {
    fn from(value: usize) -> Self {
        Self::Integer(value as u64)
    }
}

impl From<f64> for Cell {
    fn from(value: f64) -> Self {
        if value.is_finite() { Self::Real(value) } else { Self::Empty }
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Empty, Into::into)
    }
}

/// When a column is shown to people. JSON and CSV always have it.
#[derive(Clone, Copy, PartialEq)]
enum Shown {
    Always,
    IfRoom,
    Never,
}

/// What the values of a column, or one fact, mean.
#[derive(Clone)]
pub struct Column {
    /// Its name in JSON and CSV. It ends in the unit, as `total_ns` does.
    pub key: Cow<'static, str>,
    /// Its name for people.
    pub heading: Cow<'static, str>,
    /// How its values are shown.
    pub unit: Unit,
    shown: Shown,
}

impl Column {
    /// A column that is always shown.
    pub fn new(
        key: impl Into<Cow<'static, str>>,
        heading: impl Into<Cow<'static, str>>,
        unit: Unit,
    ) -> Self {
        Self { key: key.into(), heading: heading.into(), unit, shown: Shown::Always }
    }

    /// Of text that may be shortened.
    pub fn name(key: &'static str, heading: &'static str) -> Self {
        Self::new(key, heading, Unit::Name)
    }

    /// Of a word or two.
    pub fn text(key: &'static str, heading: &'static str) -> Self {
        Self::new(key, heading, Unit::Text)
    }

    /// Of counts.
    pub fn count(key: &'static str, heading: &'static str) -> Self {
        Self::new(key, heading, Unit::Count)
    }

    /// Of nanoseconds.
    pub fn time(key: &'static str, heading: &'static str) -> Self {
        Self::new(key, heading, Unit::Nanoseconds)
    }

    /// Lets a narrow terminal leave the column out, starting from the right.
    pub fn if_room(self) -> Self {
        Self { shown: Shown::IfRoom, ..self }
    }

    /// Keeps the column for JSON and CSV alone.
    pub fn data_only(self) -> Self {
        Self { shown: Shown::Never, ..self }
    }

    /// Whether people are shown it.
    pub fn is_shown(&self) -> bool {
        self.shown != Shown::Never
    }
}

/// A table, with its most important rows first. People are not shown one that has no rows.
#[derive(Clone)]
pub struct Table {
    /// Its name in JSON, in CSV and after `--table`.
    pub key: &'static str,
    /// Its name for people.
    pub title: &'static str,
    /// A sentence on how to read it.
    pub note: Option<String>,
    /// What each row's cells mean.
    pub columns: Vec<Column>,
    /// Each has a cell for every column.
    pub rows: Vec<Vec<Cell>>,
    /// The rows that text and Markdown show, unless `--top` or `--table` asks for more.
    pub brief_rows: usize,
    /// For a tree, whose rows come depth first: the columns of each row's depth and weight.
    tree: Option<(usize, Vec<usize>)>,
}

impl Table {
    /// A table with no rows.
    pub fn new(
        key: &'static str,
        title: &'static str,
        columns: impl IntoIterator<Item = Column>,
    ) -> Self {
        let columns = columns.into_iter().collect();
        Self {
            key,
            title,
            note: None,
            columns,
            rows: Vec::new(),
            brief_rows: BRIEF_ROWS,
            tree: None,
        }
    }

    /// Sets how many rows text and Markdown show by default. With none, it is shown only on request.
    pub fn showing(self, brief_rows: usize) -> Self {
        Self { brief_rows, ..self }
    }

    /// Makes it a tree, by its column `depth`. Where not all rows fit, those with the most in any
    /// of the `weights` columns are shown.
    pub fn into_tree(self, weights: &[&str]) -> Self {
        let weights = weights.iter().map(|key| self.index(key)).collect();
        Self { tree: Some((self.index("depth"), weights)), ..self }
    }

    /// Adds a row, which must have a cell for every column.
    pub fn push(&mut self, row: impl IntoIterator<Item = Cell>) {
        let row: Vec<_> = row.into_iter().collect();
        assert_eq!(row.len(), self.columns.len(), "a row of {}", self.key);
        self.rows.push(row);
    }

    /// Adds a sentence to its note.
    pub fn add_note(&mut self, sentence: &str) {
        let earlier = self.note.take().map(|note| note + " ");
        self.note = Some(earlier.unwrap_or_default() + sentence);
    }

    /// Puts the rows with the most in a column first. Equal rows keep their order.
    pub fn sorted_by(mut self, key: &str) -> Self {
        let column = self.index(key);
        let value = |row: &[Cell]| row[column].number().unwrap_or(f64::MIN);
        self.rows.sort_by(|a, b| value(b).total_cmp(&value(a)));
        self
    }

    fn index(&self, key: &str) -> usize {
        let found = self.columns.iter().position(|column| column.key == key);
        found.unwrap_or_else(|| panic!("{} has no column {key}", self.key))
    }

    /// Whether it is a [tree](Self::into_tree).
    pub fn is_tree(&self) -> bool {
        self.tree.is_some()
    }

    /// A row's depth in a tree, and else 0.
    pub fn depth(&self, row: &[Cell]) -> usize {
        self.tree.as_ref().and_then(|(depth, _)| row[*depth].number()).unwrap_or(0.0) as usize
    }

    /// The part of the table that people are shown: `top` rows, or all if it is zero.
    pub fn excerpt(&self, top: Option<usize>) -> Excerpt<'_> {
        let limit = match top {
            Some(0) => usize::MAX,
            Some(rows) => rows,
            None => self.brief_rows,
        };
        let mut chosen: Vec<_> = (0..self.rows.len()).collect();
        if let Some((_, weights)) = &self.tree {
            // A row weighs as much as its heaviest descendant, so none is shown without its callers.
            let mut heaviest_at: Vec<u64> = Vec::new();
            let mut weight = vec![0; self.rows.len()];
            for (index, row) in self.rows.iter().enumerate().rev() {
                let depth = self.depth(row);
                heaviest_at.resize(heaviest_at.len().max(depth + 2), 0);
                let own =
                    weights.iter().filter_map(|&column| row[column].number()).fold(0.0, f64::max);
                weight[index] = (own as u64).max(std::mem::take(&mut heaviest_at[depth + 1]));
                heaviest_at[depth] = heaviest_at[depth].max(weight[index]);
            }
            chosen.sort_by_key(|&index| Reverse(weight[index]));
        }
        chosen.truncate(limit);
        chosen.sort_unstable();
        let rows: Vec<&[Cell]> = chosen.iter().map(|&index| &self.rows[index][..]).collect();
        let says_nothing = |index: usize| {
            // As a name, such as a rank's, 0 says as much as any other number.
            let zero =
                if self.columns[index].unit.is_text() { Cell::Empty } else { Cell::Integer(0) };
            rows.iter().all(|row| row[index] == Cell::Empty || row[index] == zero)
        };
        let columns = (self.columns.iter().enumerate())
            .filter(|(index, column)| column.is_shown() && !says_nothing(*index))
            .collect();
        Excerpt { table: self, columns, left_out: self.rows.len() - rows.len(), rows }
    }
}

/// The rows and columns of a table that people are shown.
pub struct Excerpt<'a> {
    table: &'a Table,
    /// Each with its index in a row.
    pub columns: Vec<(usize, &'a Column)>,
    /// In the table's order.
    pub rows: Vec<&'a [Cell]>,
    /// How many other rows the table has.
    pub left_out: usize,
}
