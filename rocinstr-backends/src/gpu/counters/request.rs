//! Lists of counters, as people type or paste them.

use std::collections::HashSet;

use super::Error;

const MOST_NAMES: usize = 512;
/// What precedes the names in `rocprofv3`'s input and in its and `ncu`'s command lines.
const LABELS: [&str; 4] = ["pmc", "--pmc", "--metrics", "-"];

/// The distinct names in `text`, in order.
pub(super) fn names(text: &str) -> Result<Vec<&str>, Error> {
    let is_separator = |c: char| c.is_whitespace() || ",;:=\"'{}[]\\\u{feff}".contains(c);
    let words = text
        .lines()
        .flat_map(|line| line.split('#').next().unwrap_or_default().split(is_separator))
        .filter(|word| !LABELS.iter().any(|label| label.eq_ignore_ascii_case(word)))
        // The index of `TCC_HIT[3]`: every instance is read anyway.
        .filter(|word| !word.bytes().all(|byte| byte.is_ascii_digit()));
    let mut seen = HashSet::new();
    let names: Vec<_> = words.filter(|word| seen.insert(*word)).take(MOST_NAMES + 1).collect();
    match names.len() {
        0 => Err(Error::BadRequest(format!("{text:?} names no counter"))),
        1..=MOST_NAMES => Ok(names),
        _ => Err(Error::BadRequest(format!("a list holds at most {MOST_NAMES} counters"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_a_list_gives_the_same_names() {
        for text in [
            "SQ_WAVES,TCC_HIT",
            "  SQ_WAVES   TCC_HIT ",
            "SQ_WAVES, TCC_HIT, SQ_WAVES,",
            "SQ_WAVES;TCC_HIT",
            "pmc: SQ_WAVES TCC_HIT",
            "PMC : SQ_WAVES TCC_HIT[0] TCC_HIT[1]",
            "\u{feff}# waves\r\npmc: SQ_WAVES # first\r\npmc:TCC_HIT\r\n",
            "- pmc: [SQ_WAVES, TCC_HIT]",
            r#"{"pmc": ["SQ_WAVES", "TCC_HIT"]}"#,
            "--pmc SQ_WAVES \\\n TCC_HIT",
            "--metrics=SQ_WAVES,TCC_HIT",
        ] {
            assert_eq!(names(text).unwrap(), ["SQ_WAVES", "TCC_HIT"], "{text:?}");
        }
    }

    #[test]
    fn empty_and_endless_lists_are_refused() {
        assert!(names("pmc: ").unwrap_err().to_string().contains("names no counter"));
        let endless: String = (0..100_000).map(|n| format!("c{n} ")).collect();
        assert!(names(&endless).unwrap_err().to_string().contains("at most 512"));
    }
}
