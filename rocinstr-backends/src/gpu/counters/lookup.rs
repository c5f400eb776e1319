//! From a typed name to a chip's counter, or to the names that were probably meant.

use super::chip::Chip;
use super::{Error, presets};

const SUGGESTIONS: usize = 3;
const LEAST_SIMILARITY: f64 = 0.6;
/// Longer than any counter's name; bounds the cost of comparing.
const LONGEST_NAME: usize = 200;

/// The chip's own spelling of `typed`, completed with the default variant if it has none.
pub(super) fn spelling(chip: &dyn Chip, typed: &str) -> Result<Option<String>, Error> {
    let Some((name, suffix)) = split(chip, typed)? else { return Ok(None) };
    let mut variants = chip.variants(name).into_iter();
    let variant =
        variants.find(|variant| suffix.is_empty() || variant.eq_ignore_ascii_case(suffix));
    Ok(variant.map(|variant| format!("{name}{variant}")))
}

/// The longest start of `typed` that is one of the chip's names, and the rest.
fn split<'c, 't>(chip: &'c dyn Chip, typed: &'t str) -> Result<Option<(&'c str, &'t str)>, Error> {
    let dots = typed.rmatch_indices('.').map(|(at, _)| at);
    for end in [typed.len()].into_iter().chain(dots).filter(|&end| end <= LONGEST_NAME) {
        let (start, rest) = typed.split_at(end);
        let alike: Vec<_> = chip.names().iter().filter(|n| n.eq_ignore_ascii_case(start)).collect();
        match (alike.iter().find(|name| **name == start), &alike[..]) {
            (Some(name), _) | (None, [name]) => return Ok(Some((name, rest))),
            (None, [first, second, ..]) => {
                let choice = format!("{typed:?} could be {first} or {second}; match its case");
                return Err(Error::BadRequest(choice));
            }
            (None, []) => {}
        }
    }
    Ok(None)
}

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
