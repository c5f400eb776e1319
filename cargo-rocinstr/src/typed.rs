//! Numbers as people type them.

/// The text without its comma, if that may separate thousands, as in `1,500`. To some readers it
/// is a decimal point and to others the comma of a list, so the caller asks which was meant.
pub fn as_thousands(text: &str) -> Option<u32> {
    let (thousands, rest) = text.split_once(',')?;
    let is_grouped = rest.len() == 3 && thousands.trim_start_matches('+').len() <= 3;
    let joined = [thousands, rest].concat().parse().ok()?;
    (is_grouped && joined >= 1000).then_some(joined)
}
