//! The names that were probably meant, when a chip has no counter of the one that was typed.

use super::chip::Chip;
use super::lookup::{LONGEST_NAME, split};
use super::presets;

const SUGGESTIONS: usize = 3;
const LEAST_SIMILARITY: f64 = 0.6;

/// The names most like `typed` that the chip has.
pub(super) fn near(chip: &dyn Chip, typed: &str) -> Vec<String> {
    if typed.len() > LONGEST_NAME {
        return Vec::new();
    }
    if let Ok(Some((name, suffix))) = split(chip, typed) {
        let variants = chip.variants(name);
        let mut near = most_like(suffix, variants.iter().map(String::as_str), 0.0);
        near.iter_mut().for_each(|variant| variant.insert_str(0, name));
        return near;
    }
    let portable = presets::available(chip);
    let names = chip.names().iter().map(String::as_str).chain(portable);
    let mut near = most_like(typed.split('.').next().unwrap_or(typed), names, LEAST_SIMILARITY);
    // Another vendor's or another chip's name for something that this chip counts too.
    let same =
        presets::quantity_read_from(typed).filter(|quantity| quantity.recipe(chip).is_some());
    near.splice(..0, same.map(|quantity| quantity.name.to_owned()));
    near
}

fn most_like<'a>(typed: &str, names: impl Iterator<Item = &'a str>, least: f64) -> Vec<String> {
    let typed = typed.to_lowercase();
    let similarity = |name: &str| strsim::normalized_levenshtein(&typed, &name.to_lowercase());
    let mut scored: Vec<_> =
        names.map(|name| (similarity(name), name)).filter(|(score, _)| *score >= least).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(SUGGESTIONS).map(|(_, name)| name.to_owned()).collect()
}
