//! A roofline plot: FLOP/s against FLOPs per byte, both on logarithmic axes.

use super::escaped;
use crate::document::{Point, Roofline, Unit};
use rocinstr_formats::table::shortened;
use std::io::{self, Write};

const LABELLED: usize = 12;
const LABEL_LENGTH: usize = 32;

/// Whole decades laid between two coordinates.
struct Axis {
    decades: (i32, i32),
    pixels: (f64, f64),
}

impl Axis {
    fn around(values: impl Iterator<Item = f64>, pixels: (f64, f64)) -> Self {
        let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
        let (low, high) = values.map(f64::log10).fold((f64::MAX, f64::MIN), widen);
        Self { decades: ((low - 0.3).floor() as i32, (high + 0.3).ceil() as i32), pixels }
    }

    fn at(&self, value: f64) -> f64 {
        let (first, last) = (f64::from(self.decades.0), f64::from(self.decades.1));
        self.pixels.0 + (value.log10() - first) / (last - first) * (self.pixels.1 - self.pixels.0)
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (self.decades.0..=self.decades.1).map(|decade| 10f64.powi(decade))
    }
}

fn intensity(point: &Point) -> f64 {
    point.flops_per_second / point.bytes_per_second
}

pub fn write(Roofline { points, peaks }: &Roofline, out: &mut impl Write) -> io::Result<()> {
    if points.is_empty() {
        return Ok(());
    }
    let best = |of: fn(&Point) -> f64| points.iter().map(of).fold(0.0, f64::max);
    let reached = (best(|it| it.bytes_per_second), vec![(None, best(|it| it.flops_per_second))]);
    let (bandwidth, speeds) = peaks.clone().unwrap_or(reached);
    let roofs = || speeds.iter().map(|(_, speed)| *speed);
    let longest = best(|point| point.nanoseconds as f64);
    let ridges = roofs().map(|speed| speed / bandwidth);
    let x = Axis::around(points.iter().map(intensity).chain(ridges), (110.0, 880.0));
    let y = Axis::around(
        points.iter().map(|point| point.flops_per_second).chain(roofs()),
        (380.0, 15.0),
    );
    let ((left, right), (bottom, top)) = (x.pixels, y.pixels);

    writeln!(
        out,
        "<section id=\"roofline\"><h2>Roofline</h2><svg viewBox=\"0 0 900 425\" role=\"img\">"
    )?;
    for tick in x.ticks() {
        let at = x.at(tick);
        writeln!(out, "<path class=\"grid\" d=\"M{at:.1} {top}V{bottom}\"/>")?;
        writeln!(out, "<text x=\"{at:.1}\" y=\"397\" text-anchor=\"middle\">{tick}</text>")?;
    }
    for tick in y.ticks() {
        let (at, label) = (y.at(tick), Unit::FlopsPerSecond.of(tick));
        writeln!(out, "<path class=\"grid\" d=\"M{left} {at:.1}H{right}\"/>")?;
        writeln!(out, "<text x=\"102\" y=\"{at:.1}\" dy=\"4\" text-anchor=\"end\">{label}</text>")?;
    }
    writeln!(out, "<text x=\"495\" y=\"418\" text-anchor=\"middle\">FLOPs per byte</text>")?;

    // The slope enters the plot through its left side or its floor.
    let entry = 10f64.powi(x.decades.0).max(10f64.powi(y.decades.0) / bandwidth);
    let from = (x.at(entry), y.at(entry * bandwidth));
    for speed in roofs() {
        let ridge = (x.at(speed / bandwidth), y.at(speed));
        writeln!(
            out,
            "<path class=\"roof\" d=\"M{:.1} {:.1}L{:.1} {:.1}H{right}\"/>",
            from.0, from.1, ridge.0, ridge.1
        )?;
    }

    let labelled = points.iter().take(LABELLED).map(|point| (point.name.as_str(), LABEL_LENGTH));
    let labels = shortened(&labelled.collect::<Vec<_>>());
    for (rank, point) in points.iter().enumerate() {
        let (cx, cy) = (x.at(intensity(point)), y.at(point.flops_per_second));
        let radius = 3.0 + 7.0 * (point.nanoseconds as f64 / longest).sqrt();
        writeln!(
            out,
            "<circle cx=\"{cx:.1}\" cy=\"{cy:.1}\" r=\"{radius:.1}\"><title>{}: {}, {}, {}</title></circle>",
            escaped(&point.name),
            Unit::FlopsPerSecond.of(point.flops_per_second),
            Unit::GigabytesPerSecond.of(point.bytes_per_second / 1e9),
            Unit::Nanoseconds.of(point.nanoseconds as f64),
        )?;
        if let Some(label) = labels.get(rank).map(|label| escaped(label)) {
            let anchor = if cx > right - 220.0 { "end" } else { "start" };
            let below = cy + radius + 13.0;
            writeln!(
                out,
                "<text class=\"name\" x=\"{cx:.1}\" y=\"{below:.1}\" text-anchor=\"{anchor}\">{label}</text>"
            )?;
        }
    }
    let roof = match peaks {
        Some(_) if speeds.iter().any(|it| it.0.is_some()) => "the device's peak",
        Some(_) => "the peak that was given",
        None => "the best that this run reached, not the device's peak",
    };
    let speeds = speeds.iter().map(|(arithmetic, speed)| {
        Unit::FlopsPerSecond.of(*speed)
            + &arithmetic.map(|it| format!(" for {it}")).unwrap_or_default()
    });
    writeln!(
        out,
        "</svg><p>The roof is {roof}: {} and {}. A larger dot took more time.</p></section>",
        Unit::GigabytesPerSecond.of(bandwidth / 1e9),
        Vec::from_iter(speeds).join(", "),
    )
}
