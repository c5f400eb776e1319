//! Measures time as a sketch sees it: by counting ticks, and only inside what a cut asks for.

use super::sketch::Sketch;

pub struct Clock {
    spacing: u64,
    /// If the cut is of some calls: those, and they together with the device work they launched.
    scope: Option<(Union, Union)>,
}

/// Intervals that are apart and in order, each with the ticks in those before it.
struct Union(Vec<(u64, u64, u64)>);

impl Clock {
    pub fn new(sketch: &Sketch, is_of_calls: bool) -> Self {
        let spacing = sketch.spacing;
        let calls = || sketch.spans.iter().chain(&sketch.futures).map(|it| (it.start, it.end));
        let own = sketch.operations.iter().filter(|it| !it.is_set_aside);
        let with_work = calls().chain(own.map(|it| (it.start, it.end)));
        let scope =
            is_of_calls.then(|| (Union::of(calls(), spacing), Union::of(with_work, spacing)));
        Self { spacing, scope }
    }

    /// The nanoseconds from one moment to another; 0 if that is earlier.
    #[inline]
    pub fn between(&self, from: u64, to: u64) -> u64 {
        if self.spacing == 1 && self.scope.is_none() {
            return to.saturating_sub(from);
        }
        let ticks_until = |time: u64| match &self.scope {
            Some((_, scope)) => scope.ticks_until(time / self.spacing),
            None => time / self.spacing,
        };
        ticks_until(to).saturating_sub(ticks_until(from)) * self.spacing
    }

    pub fn in_calls_ns(&self) -> u64 {
        self.scope.as_ref().map_or(0, |(calls, _)| calls.ticks_until(u64::MAX) * self.spacing)
    }
}

impl Union {
    fn of(intervals: impl Iterator<Item = (u64, u64)>, spacing: u64) -> Self {
        let mut intervals: Vec<_> =
            intervals.map(|(from, to)| (from / spacing, to / spacing)).collect();
        intervals.sort_unstable();
        let mut union: Vec<(u64, u64, u64)> = Vec::new();
        for (from, to) in intervals.into_iter().filter(|(from, to)| from < to) {
            match union.last_mut() {
                Some(last) if from <= last.1 => last.1 = last.1.max(to),
                Some(&mut (start, end, before)) => union.push((from, to, before + (end - start))),
                None => union.push((from, to, 0)),
            }
        }
        Self(union)
    }

    fn ticks_until(&self, tick: u64) -> u64 {
        let begun = &self.0[..self.0.partition_point(|it| it.0 <= tick)];
        begun.last().map_or(0, |&(start, end, before)| before + (tick.min(end) - start))
    }
}
