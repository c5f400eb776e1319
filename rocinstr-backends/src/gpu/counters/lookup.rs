//! From a typed name to a chip's counter.

use super::Error;
use super::chip::Chip;

/// Longer than any counter's name; bounds the cost of comparing.
pub(super) const LONGEST_NAME: usize = 200;

/// The chip's own spelling of `typed`, completed with the default variant if it has none.
pub(super) fn spelling(chip: &dyn Chip, typed: &str) -> Result<Option<String>, Error> {
    let Some((name, suffix)) = split(chip, typed)? else { return Ok(None) };
    let mut variants = chip.variants(name).into_iter();
    let variant =
        variants.find(|variant| suffix.is_empty() || variant.eq_ignore_ascii_case(suffix));
    Ok(variant.map(|variant| format!("{name}{variant}")))
}

/// The longest start of `typed` that is one of the chip's names, and the rest.
pub(super) fn split<'c, 't>(
    chip: &'c dyn Chip,
    typed: &'t str,
) -> Result<Option<(&'c str, &'t str)>, Error> {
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
