//! The findings about where the time went. They are drawn from the profile of the steady state, or
//! of the whole process if it has no loop.

mod device;
mod host;
mod latency;
mod phases;

use super::section::Totals;
use super::timeline::{Phases, Profile, Steady};
use crate::document::{Document, Unit};
use crate::results::Limit;

/// The weight of the finding that says what limits the step. Missing data, a straggler and a
/// start-up that is most of the run come before it, and the other findings after.
const LIMIT_WEIGHT: f64 = 0.9;
/// A share of the time that is worth a finding.
const NOTABLE: f64 = 0.25;

/// What the rules look at.
pub struct Subject<'a> {
    totals: &'a Totals,
    phases: &'a Phases,
    profile: &'a Profile,
    steady: Option<&'a Steady>,
    report: &'a Document,
}

/// A finding, and what it would mean as the limit of a step.
pub struct Claim {
    kind: &'static str,
    text: String,
    /// The share of the time that is at stake.
    weight: f64,
    /// The limit, and the time that the whole window would save at most without it.
    pub limit: Option<(Limit, u64)>,
}

impl Claim {
    fn new(kind: &'static str, weight: f64, text: String) -> Self {
        Self { kind, text, weight, limit: None }
    }

    fn limiting(self, limit: Limit, gain_ns: u64) -> Self {
        Self { limit: Some((limit, gain_ns)), ..self }
    }
}

impl<'a> Subject<'a> {
    /// `report` gives the kernels' labels.
    pub fn new(totals: &'a Totals, phases: &'a Phases, report: &'a Document) -> Self {
        Self { totals, phases, profile: &phases.main, steady: phases.steady.as_ref(), report }
    }

    /// Heaviest first. With a steady state, one at most has a limit.
    pub fn claims(&self) -> Vec<Claim> {
        let latency = latency::claim(self);
        let mut claims = device::claims(self);
        claims.extend(host::claims(self, &claims, latency.is_some()));
        claims.extend(latency);
        claims.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        if self.steady.is_some() {
            let limit = claims.iter().position(|claim| claim.limit.is_some());
            for (index, claim) in claims.iter_mut().enumerate() {
                if Some(index) == limit {
                    claim.weight = LIMIT_WEIGHT;
                } else {
                    (claim.weight, claim.limit) = (claim.weight.min(1.0) * 0.85, None);
                }
            }
        }
        claims.extend(phases::claims(self));
        claims
    }

    fn name(&self, function: usize) -> &str {
        &self.totals.calls.functions[function].name
    }

    /// A time in the window, as a share of it.
    fn share(&self, ns: u64) -> f64 {
        (ns as f64 / self.profile.length_ns.max(1) as f64).min(1.0)
    }

    /// A time in the window, as a sentence gives it for one step.
    fn per_step(&self, ns: u64) -> String {
        time(ns / self.steady.map_or(1, |it| it.repeats.steps))
    }

    /// How the sentence about a step's limit begins.
    fn step_limited_by(&self, limit: Limit) -> String {
        let cause = match limit {
            Limit::Gpu => "the GPU limits",
            Limit::Launching => "launching limits",
            Limit::Copies => "copies limit",
            Limit::HostWork => "host work limits",
            Limit::Waiting => "waiting limits",
        };
        format!("A step takes {}, and {cause} it", self.per_step(self.profile.length_ns))
    }
}

pub fn add(claims: Vec<Claim>, report: &mut Document) {
    for Claim { kind, text, weight, .. } in claims {
        report.finding(kind, weight.min(0.98), text);
    }
}

fn time(ns: u64) -> String {
    Unit::Nanoseconds.of(ns as f64)
}

/// A share that may be small, so that it needs a decimal.
fn fine_percent(share: f64) -> String {
    if share < 0.0995 { Unit::Share.of(share) } else { Unit::percent(share) }
}
