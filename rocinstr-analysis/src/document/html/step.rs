//! One typical step on a time axis: the host's threads above, the devices under them.

use super::{escaped, tint};
use crate::document::{Document, StepPicture, Unit};
use std::io::{self, Write};

pub fn write(step: &StepPicture, document: &Document, out: &mut impl Write) -> io::Result<()> {
    let whole = step.length_ns.max(1) as f64;
    let length = Unit::Nanoseconds.of(whole);
    writeln!(out, "<section id=\"typical_step\"><h2>A typical step</h2><div class=\"zoom\">")?;
    writeln!(out, "<div class=\"flame axis\" style=\"--rows:1\">")?;
    writeln!(
        out,
        "<button style=\"--depth:0;--left:0;--width:1\">whole step, {length}</button></div>"
    )?;
    for track in &step.tracks {
        let rows = track.bars.iter().map(|bar| bar.row + 1).max().unwrap_or(1);
        let side = if track.is_device { "device" } else { "host" };
        writeln!(
            out,
            "<h3>{}</h3><div class=\"flame {side}\" style=\"--rows:{rows}\">",
            escaped(&track.title)
        )?;
        for bar in &track.bars {
            let (row, tint) = (bar.row, tint(&bar.name));
            let name = escaped(document.readable(&bar.name));
            let [at, time] =
                [bar.start_ns, bar.length_ns].map(|ns| Unit::Nanoseconds.of(ns as f64));
            let [left, width] = [bar.start_ns, bar.length_ns].map(|ns| ns as f64 / whole);
            writeln!(
                out,
                "<button style=\"--depth:{row};--left:{left:.9};--width:{width:.9};--tint:{tint}\" \
                 title=\"{name}: {time}, at {at}\">{name}</button>"
            )?;
        }
        writeln!(out, "</div>")?;
    }
    writeln!(
        out,
        "</div><p>Time runs to the right, and a device is idle where its row is empty. It may be working \
         on an earlier step. Click a bar to zoom in, and <code>whole step</code> to zoom out.</p></section>"
    )
}
