//! Presets, the portable quantities in them, and the choice of a chip's recipe for each.

use super::chip::Chip;
pub(crate) use super::quantities::{QUANTITIES, Quantity, Recipe};
use super::{Counter, Reduce, lookup};

/// Each preset and its quantities. A chip gives those that it has a recipe for.
pub const PRESETS: [(&str, &[&str]); 4] = [
    ("memory", &["dram_read_bytes", "dram_write_bytes", "l2_hit_rate"]),
    (
        "compute",
        &["instructions", "vector_instructions", "alu_busy", "active_lanes", "matrix_busy"],
    ),
    ("occupancy", &["waves", "achieved_occupancy", "gpu_cycles"]),
    (
        "roofline",
        &["dram_read_bytes", "dram_write_bytes", "fp32_flops", "fp64_flops", "matrix16_flops"],
    ),
];

/// AMD's own names for quantities that we make from raw counters.
const DERIVED: [(&str, &str); 4] = [
    ("FETCH_SIZE", "dram_read_bytes"),
    ("VALUBusy", "alu_busy"),
    ("VALUUtilization", "active_lanes"),
    ("MfmaUtil", "matrix_busy"),
];

impl Recipe {
    fn counters(&self) -> impl Iterator<Item = &'static str> {
        self.sum.iter().chain(self.over).map(|(_, name)| *name)
    }

    fn suits(&self, chip: &dyn Chip) -> bool {
        let has = |name| matches!(lookup::spelling(chip, name), Ok(Some(_)));
        let is_this = |start: &&str| chip.architecture().starts_with(start);
        (self.chips.is_empty() || self.chips.iter().any(is_this))
            && (!self.is_per_unit || chip.compute_units() > 0)
            && self.counters().all(|name| has(name) && !is_read_in_part(chip, name))
    }
}

/// Until February 2026, AMD's libraries read four of the eight cache channels of a gfx1151.
fn is_read_in_part(chip: &dyn Chip, name: &str) -> bool {
    chip.architecture() == "gfx1151"
        && name.starts_with("GL2C_EA_")
        && chip.describe(name).is_ok_and(|counter| counter.units() < 8)
}

impl Quantity {
    /// How `chip` counts this, if it can.
    pub fn recipe(&self, chip: &dyn Chip) -> Option<&'static Recipe> {
        self.recipes.iter().find(|recipe| recipe.suits(chip))
    }

    /// This as a counter, whose description ends with what it is made from.
    pub fn counter(&self, recipe: &Recipe) -> Counter {
        let mut sources: Vec<_> = recipe.counters().collect();
        sources.dedup();
        Counter {
            name: self.name.into(),
            description: format!("{}. From {}", self.description, sources.join(", ")),
            unit: self.unit.into(),
            reduce: if self.unit == "percent" { Reduce::Mean } else { Reduce::Sum },
            dimensions: Vec::new(),
        }
    }
}

/// The quantities of a preset, or the one quantity of that name.
pub(super) fn named(typed: &str) -> Vec<&'static Quantity> {
    let is_typed = |name: &str| name.eq_ignore_ascii_case(typed);
    match PRESETS.iter().find(|(preset, _)| is_typed(preset)) {
        Some((_, members)) => members.iter().flat_map(|member| named(member)).collect(),
        None => QUANTITIES.iter().filter(|quantity| is_typed(quantity.name)).collect(),
    }
}

/// The presets and quantities that `chip` can count.
pub(super) fn available<'a>(chip: &dyn Chip) -> impl Iterator<Item = &'a str> {
    let names = PRESETS.iter().map(|(name, _)| *name).chain(QUANTITIES.iter().map(|q| q.name));
    names.filter(|name| named(name).iter().any(|quantity| quantity.recipe(chip).is_some()))
}

/// The quantity that some chip reads from the counter `typed` alone.
pub(super) fn quantity_read_from(typed: &str) -> Option<&'static Quantity> {
    let is_it = |recipe: &Recipe| recipe.counters().all(|name| name.eq_ignore_ascii_case(typed));
    let derived = DERIVED.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(typed));
    let is_derived = |name| derived.is_some_and(|(_, ours)| *ours == name);
    QUANTITIES.iter().find(|it| is_derived(it.name) || it.recipes.iter().any(is_it))
}
