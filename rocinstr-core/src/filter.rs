//! Choosing sites and kernels by name.

use wildmatch::WildMatch;

const QUOTES: [char; 2] = ['"', '\''];
/// The minus sign, what word processors make of it, and what other tools use.
const DROPS: [char; 3] = ['-', '–', '!'];

/// Names or categories to keep; one that starts with `-` is dropped, and `*` matches anything.
///
/// Commas, semicolons or line ends separate the patterns; a list with none of those is split at
/// spaces. Letter case is ignored. A pattern matches any run of whole path segments, so `decode`
/// and `app::model` both match `app::model::decode`.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    patterns: Vec<Pattern>,
}

#[derive(Clone, Debug)]
struct Pattern {
    text: String,
    drops: bool,
    /// The text as a whole name, and as its start, end or middle. Trying each run of segments
    /// instead would take minutes on the name of a C++ template.
    globs: [WildMatch; 4],
}

impl Filter {
    /// Reads a list of patterns. An empty one keeps everything.
    pub fn new(list: &str) -> Self {
        const SEPARATORS: [char; 4] = [',', ';', '\n', '\r'];
        let list = list.trim_start_matches('\u{feff}').trim();
        // An array from a JSON or TOML file. Other brackets may be part of a name.
        let array = list.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let list = array.map(str::trim).filter(|items| items.starts_with(QUOTES)).unwrap_or(list);
        let mut patterns: Vec<_> = if list.contains(SEPARATORS) {
            list.split(SEPARATORS).filter_map(Pattern::new).collect()
        } else {
            let mut words = list.split_whitespace();
            // `- io` drops `io`, as it does between commas.
            let next = || match words.next()? {
                sign if sign.strip_prefix(DROPS) == Some("") => Some(format!("-{}", words.next()?)),
                word => Some(word.to_owned()),
            };
            std::iter::from_fn(next).filter_map(|word| Pattern::new(&word)).collect()
        };
        // `load model` may be two names or one; keeping both readings loses nothing.
        if patterns.len() > 1 && !list.contains(SEPARATORS) && !patterns.iter().any(|p| p.drops) {
            let whole = Pattern::new(list).map(|whole| Pattern { text: String::new(), ..whole });
            patterns.extend(whole);
        }
        Self { patterns }
    }

    /// Whether the list has no pattern.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Whether something with this name and category is kept.
    pub fn keeps(&self, name: &str, category: &str) -> bool {
        let keeps_all = self.patterns.iter().all(|pattern| pattern.drops);
        (keeps_all || self.asks_for(name, category)) && !self.drops(name, category)
    }

    /// Whether something that goes by several names and categories is kept: by one of them, and
    /// dropped by none.
    pub fn keeps_any(&self, names: &[(&str, &str)]) -> bool {
        names.iter().any(|(name, category)| self.keeps(name, category))
            && !names.iter().any(|(name, category)| self.drops(name, category))
    }

    /// Whether a pattern without `-` matches.
    pub fn asks_for(&self, name: &str, category: &str) -> bool {
        self.patterns.iter().any(|pattern| !pattern.drops && pattern.matches(name, category))
    }

    /// Whether a pattern with `-` matches.
    pub fn drops(&self, name: &str, category: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.drops && pattern.matches(name, category))
    }

    /// The patterns that match none of these names and categories, and so are probably misspelt.
    pub fn unmatched(&self, known: &[(&str, &str)]) -> Vec<&str> {
        let matched = |pattern: &Pattern| known.iter().any(|(n, c)| pattern.matches(n, c));
        if self.patterns.iter().any(|whole| whole.text.is_empty() && matched(whole)) {
            return Vec::new();
        }
        let typed = self.patterns.iter().filter(|pattern| !pattern.text.is_empty());
        typed.filter(|pattern| !matched(pattern)).map(|pattern| pattern.text.as_str()).collect()
    }
}

impl Pattern {
    fn new(word: &str) -> Option<Self> {
        let word = word.trim().trim_matches(QUOTES);
        let text = word.strip_prefix(DROPS).unwrap_or(word).trim().trim_matches(QUOTES);
        (!text.is_empty()).then(|| Self {
            text: text.to_owned(),
            drops: word.starts_with(DROPS),
            globs: [("", ""), ("", "::*"), ("*::", ""), ("*::", "::*")].map(|(before, after)| {
                WildMatch::new_case_insensitive(&format!("{before}{text}{after}"))
            }),
        })
    }

    fn matches(&self, name: &str, category: &str) -> bool {
        (!category.is_empty() && self.globs[0].matches(category))
            || self.matches_segments(name)
            || (name.contains('<')
                && without_generics(name, &mut [0; 1024])
                    .is_some_and(|it| self.matches_segments(it)))
    }

    fn matches_segments(&self, name: &str) -> bool {
        self.globs.iter().any(|glob| glob.matches(name))
    }
}

/// `Plate<'_>::diffuse` as people type it: `Plate::diffuse`. It runs inside a span's start, where
/// nothing may be allocated. `None` if the result is longer than `buffer`.
fn without_generics<'a>(name: &str, buffer: &'a mut [u8]) -> Option<&'a str> {
    let (mut depth, mut length) = (0usize, 0);
    for byte in name.bytes() {
        depth += usize::from(byte == b'<');
        if depth == 0 {
            *buffer.get_mut(length)? = byte;
            length += 1;
        }
        depth = depth.saturating_sub(usize::from(byte == b'>'));
    }
    str::from_utf8(&buffer[..length]).ok()
}

#[cfg(test)]
mod tests {
    use super::Filter;

    fn kept(list: &str) -> Vec<&'static str> {
        let sites = [("app::decode", ""), ("app::io::load", "disk"), ("load model", "")];
        let filter = Filter::new(list);
        sites.into_iter().filter(|(n, c)| filter.keeps(n, c)).map(|(name, _)| name).collect()
    }

    #[test]
    fn lists_as_people_type_them_mean_the_same() {
        for list in ["decode,disk", "DECODE disk", " decode ; Disk; ", "\u{feff}decode\r\ndisk\r\n"]
        {
            assert_eq!(kept(list), ["app::decode", "app::io::load"], "{list:?}");
        }
        for list in ["app\r-disk", "app - disk", "app -'disk'", "app !disk", r#"["app", "–disk"]"#]
        {
            assert_eq!(kept(list), ["app::decode"], "{list:?}");
        }
    }

    #[test]
    fn patterns_match_whole_segments_and_drops_win() {
        assert_eq!(kept("").len(), 3);
        assert_eq!(kept("code"), [""; 0]);
        assert_eq!(kept("*code"), ["app::decode"]);
        assert_eq!(kept("app -app::io"), ["app::decode"]);
        assert_eq!(kept("-disk"), ["app::decode", "load model"]);
        assert_eq!(kept("-load model,"), ["app::decode", "app::io::load"]);
        assert_eq!(kept("load model"), ["app::io::load", "load model"]);
    }

    #[test]
    fn generic_arguments_may_be_left_out() {
        let name = "app::Plate<'_, Vec<_>>::diffuse";
        for list in ["Plate::diffuse", "app::Plate", "Plate<*>::diffuse"] {
            assert!(Filter::new(list).keeps(name, ""), "{list}");
        }
        assert!(!Filter::new("Vec").keeps(name, ""));
    }

    #[test]
    fn a_name_of_many_segments_is_matched_at_once() {
        let name = format!("{}gemm::run", "cutlass::".repeat(20_000));
        assert!(Filter::new("*c*u*t*::gemm").keeps(&name, ""));
        assert!(!Filter::new("*c*u*t*::gem").keeps(&name, ""));
    }

    #[test]
    fn a_pattern_matches_exactly_when_some_run_of_segments_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut words = |among: &[&'static str]| -> Vec<&str> {
                (0..random.usize(1..5)).map(|_| *random.choice(among).unwrap()).collect()
            };
            let (pattern, segments) =
                (words(&["a", "b", "*", "::"]).concat(), words(&["a", "b", "ab"]));
            let glob = wildmatch::WildMatch::new(&pattern);
            let mut runs = (1..=segments.len()).flat_map(|length| segments.windows(length));
            let (name, expected) =
                (segments.join("::"), runs.any(|run| glob.matches(&run.join("::"))));
            assert_eq!(Filter::new(&pattern).keeps(&name, ""), expected, "{pattern} on {name}");
        }
    }

    #[test]
    fn a_misspelt_pattern_is_found() {
        let known = [("app::decode", ""), ("load model", "")];
        assert_eq!(Filter::new("decode -lod").unmatched(&known), ["lod"]);
        assert_eq!(Filter::new("load model").unmatched(&known), [""; 0]);
    }
}
