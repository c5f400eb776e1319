//! A flame graph, with callers above their callees.

use super::{escaped, tint};
use crate::document::{Document, Flame, Unit};
use std::io::{self, Write};

/// Narrower frames would not be seen even after a zoom or two.
const NARROWEST: f64 = 1e-4;
const DEEPEST: usize = 200;

pub fn write(flame: &Flame, document: &Document, out: &mut impl Write) -> io::Result<()> {
    let roots = flame.frames.iter().filter(|frame| frame.depth == 0);
    let whole: f64 = roots.map(|frame| frame.total_ns as f64).sum();
    if whole == 0.0 {
        return Ok(());
    }
    let mut boxes = vec![(0, 0.0, whole, "all")];
    // Where the next frame of each depth starts.
    let mut next = vec![0.0];
    for frame in &flame.frames {
        let (left, width) = (next[frame.depth], frame.total_ns as f64);
        next.truncate(frame.depth);
        next.extend([left + width, left]);
        if width / whole >= NARROWEST && frame.depth < DEEPEST {
            boxes.push((frame.depth + 1, left, width, document.readable(&frame.name)));
        }
    }
    let rows = boxes.iter().map(|&(depth, ..)| depth + 1).max().unwrap_or(0);
    writeln!(out, "<section id=\"{}\"><h2>{}</h2>", flame.key, flame.title)?;
    writeln!(out, "<div class=\"flame\" style=\"--rows:{rows}\">")?;
    for (depth, left, width, name) in boxes {
        let (time, share) = (Unit::Nanoseconds.of(width), Unit::Share.of(width / whole));
        let tint = tint(name);
        let (name, left, width) = (escaped(name), left / whole, width / whole);
        writeln!(
            out,
            "<button style=\"--depth:{depth};--left:{left:.7};--width:{width:.7};--tint:{tint}\" \
             title=\"{name}: {time}, {share}\">{name}</button>"
        )?;
    }
    writeln!(
        out,
        "</div><p>Click a frame to zoom in, and <code>all</code> to zoom out.</p></section>"
    )
}
