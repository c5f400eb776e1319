//! A table as lines of aligned text.

use super::{Column, Excerpt, Shown, Unit, printable, shortened};
use unicode_width::UnicodeWidthStr;

/// Optional columns give way until names have this much room.
const ROOM_FOR_NAMES: usize = 36;
const NARROWEST_COLUMN: usize = 4;
const GAP: &str = "  ";

impl Excerpt<'_> {
    /// The headings and then each row, none wider than `width`.
    pub fn lines(&self, width: usize) -> impl Iterator<Item = String> {
        let places = self.columns.iter().enumerate();
        let mut columns: Vec<_> =
            places.map(|(place, &(index, column))| self.lay_out(place, index, column)).collect();
        fit(&mut columns, width);
        let columns: Vec<_> = columns.iter().map(Laid::padded).collect();
        (0..=self.rows.len()).map(move |line| {
            let cells: Vec<_> = columns.iter().map(|column| column[line].as_str()).collect();
            cells.join(GAP).trim_end().to_owned()
        })
    }

    fn lay_out(&self, place: usize, index: usize, column: &Column) -> Laid {
        let mut lines = vec![(0, printable(&column.heading).into_owned())];
        lines.extend(self.rows.iter().map(|row| {
            (if place == 0 { 2 * self.table.depth(row) } else { 0 }, column.unit.show(&row[index]))
        }));
        let width = lines.iter().map(|(indent, text)| indent + text.width()).max();
        Laid { width: width.unwrap_or(0), lines, unit: column.unit, shown: column.shown }
    }
}

/// A column's heading and values, each with its indentation.
struct Laid {
    lines: Vec<(usize, String)>,
    width: usize,
    unit: Unit,
    shown: Shown,
}

impl Laid {
    fn padded(&self) -> Vec<String> {
        // A very deep call keeps half of the column for its name.
        let with_room = self.lines.iter().map(|(indent, text)| {
            let most = if indent + text.width() > self.width { self.width / 2 } else { *indent };
            (text.as_str(), self.width - most.min(*indent))
        });
        let with_room: Vec<_> = with_room.collect();
        let pad = |(text, (_, room)): (String, &(_, usize))| {
            let padding = " ".repeat(room.saturating_sub(text.width()));
            let indent = " ".repeat(self.width - room);
            if self.unit.is_text() { indent + &text + &padding } else { padding + &indent + &text }
        };
        shortened(&with_room).into_iter().zip(&with_room).map(pad).collect()
    }
}

/// Drops optional columns, then shortens names, then drops any column from the right.
fn fit(columns: &mut Vec<Laid>, width: usize) {
    let needed = |columns: &[Laid], name_limit: usize| {
        let limited = |column: &Laid| match column.unit {
            Unit::Name => column.width.min(name_limit),
            _ => column.width,
        };
        columns
            .iter()
            .map(|column| limited(column) + GAP.len())
            .sum::<usize>()
            .saturating_sub(GAP.len())
    };
    while needed(columns, ROOM_FOR_NAMES) > width
        && let Some(last) = columns.iter().rposition(|column| column.shown == Shown::IfRoom)
    {
        columns.remove(last);
    }
    while needed(columns, 3 * NARROWEST_COLUMN) > width && columns.len() > 1 {
        columns.pop();
    }
    let limit = (NARROWEST_COLUMN..=width).rfind(|&limit| needed(columns, limit) <= width);
    for column in columns {
        let limit = limit.filter(|_| column.unit == Unit::Name).unwrap_or(width);
        column.width = column.width.min(limit);
    }
}
