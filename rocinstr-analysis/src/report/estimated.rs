//! Time that mode `light` knows from a sample.

use super::calls::add;
use crate::document::{Column, Unit};
use rocinstr_core::reader::{CallPath, WorkTotal};

/// What is estimated of some host or device time. All is 0 if none of it is.
#[derive(Clone, Copy, Default)]
pub struct Estimated {
    /// The launches that were sampled.
    pub launches: u64,
    /// The calls or launches that were not timed.
    pub untimed: u64,
    /// As in [`WorkTotal`].
    pub error_ns: u64,
    chance_ns: u64,
}

impl Estimated {
    pub fn of(total: &WorkTotal) -> Self {
        let WorkTotal { count, estimated_launches: untimed, error_ns, chance_ns, .. } = *total;
        let launches = if total.is_estimated() { count } else { 0 };
        Self { launches, untimed, error_ns, chance_ns }
    }

    pub fn of_calls(path: &CallPath) -> Self {
        let CallPath { estimated_calls: untimed, error_ns, chance_ns, .. } = *path;
        Self { launches: 0, untimed, error_ns, chance_ns }
    }

    pub fn is_any(&self) -> bool {
        self.error_ns > 0
    }

    /// The bound alone, for a share of the time. A smaller sample is off by more of itself.
    pub fn part(self, share: f64) -> Self {
        let scaled = |ns: u64| (ns as f64 * share.min(1.0).sqrt()).ceil() as u64;
        Self {
            error_ns: scaled(self.error_ns),
            chance_ns: scaled(self.chance_ns),
            ..Self::default()
        }
    }

    /// The bound of the time that was added since `earlier`. It is the variance that adds up, so
    /// the difference of the two bounds would shrink as the process gets older.
    pub fn error_since(&self, earlier: &Self) -> f64 {
        let [now, before] = [self, earlier].map(|it| it.chance_ns as f64);
        let rest = |it: &Self| it.error_ns.saturating_sub(it.chance_ns);
        let chance = ((now - before) * (now + before)).max(0.0).sqrt();
        chance + rest(self).saturating_sub(rest(earlier)) as f64
    }

    /// The same for calls. A bound has [`CallPath::UNSEEN_NS`] only once, so the difference of two
    /// lacks it, though it holds for any stretch in which calls were skipped.
    pub fn host_error_since(&self, earlier: &Self) -> f64 {
        let is_later_part = (1..self.untimed).contains(&earlier.untimed);
        self.error_since(earlier) + if is_later_part { CallPath::UNSEEN_NS as f64 } else { 0.0 }
    }

    /// A share of that time, as a sentence gives it.
    pub fn percent(&self, share: f64) -> String {
        format!("{}{}", if self.is_any() { "an estimated " } else { "" }, Unit::percent(share))
    }

    /// For [`untimed`](Self::untimed).
    pub fn untimed_column() -> Column {
        Column::count("estimated_launches", "estimated launches").data_only()
    }
}

impl std::ops::AddAssign for Estimated {
    fn add_assign(&mut self, more: Self) {
        add(&mut self.launches, more.launches);
        add(&mut self.untimed, more.untimed);
        add(&mut self.error_ns, more.error_ns);
        add(&mut self.chance_ns, more.chance_ns);
    }
}
