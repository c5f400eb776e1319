//! Fitting long names into a column, so that different names still look different.

use std::collections::{BTreeMap, BTreeSet};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Each name within its width. Names that would come out the same keep the words that tell them
/// apart, and are numbered where even those do not fit.
pub fn shortened(names: &[(&str, usize)]) -> Vec<String> {
    let mut shown: Vec<_> = names.iter().map(|&(name, room)| without_middle(name, room)).collect();
    for group in confused(names, &shown) {
        let own = own_words(group.iter().map(|&index| names[index].0));
        for (index, words) in group.into_iter().zip(own) {
            let (name, room) = names[index];
            let words = without_middle(&format!("…{words}"), room - room / 4);
            shown[index] = start(name, room.saturating_sub(words.width())).to_owned() + &words;
        }
    }
    let mut numbers = BTreeMap::new();
    for index in confused(names, &shown).into_iter().flatten() {
        let ((name, room), next) = (names[index], numbers.len() + 1);
        let number = format!(" #{}", numbers.entry(name).or_insert(next));
        shown[index] = without_middle(&shown[index], room.saturating_sub(number.len())) + &number;
    }
    shown
}

/// The places of each set of different names that are shown alike.
fn confused(names: &[(&str, usize)], shown: &[String]) -> Vec<Vec<usize>> {
    let mut alike = BTreeMap::<&str, Vec<usize>>::new();
    (0..).zip(shown).for_each(|(index, text)| alike.entry(text).or_default().push(index));
    let differ = |group: &Vec<usize>| group.iter().any(|&it| names[it].0 != names[group[0]].0);
    alike.into_values().filter(differ).collect()
}

/// Of each name, the words that not all the names have in that place, with `…` for the others.
fn own_words<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let split = |name: &'a str| name.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
    let names: Vec<Vec<&str>> = names.map(split).collect();
    let is_shared = |place: &dyn Fn(usize) -> usize| {
        let words: BTreeSet<_> = names.iter().map(|it| it.get(place(it.len()))).collect();
        words.len() == 1
    };
    let lengths = || names.iter().map(Vec::len);
    let shared: Vec<_> = (0..lengths().max().unwrap_or(0)).map(|at| is_shared(&|_| at)).collect();
    // Counted from the end too, since a name with a word more has the rest in other places.
    let shared_end = (1..lengths().min().unwrap_or(0))
        .take_while(|back| is_shared(&|length| length - back))
        .count();
    let own = |words: &Vec<&str>| {
        let mut text = String::new();
        for (at, word) in words.iter().enumerate() {
            if !shared[at] && at < words.len() - shared_end {
                text += word;
            } else if !text.is_empty() && !text.ends_with('…') {
                text.truncate(text.trim_end_matches(['_', ',', ' ', ':']).len());
                text.push('…');
            }
        }
        text
    };
    names.iter().map(own).collect()
}

/// Paths differ at their end, and C++ names near their start.
fn without_middle(text: &str, room: usize) -> String {
    if text.width() <= room {
        return text.to_owned();
    }
    let end = &text[text.len() - bytes_within(text.chars().rev(), room / 2)..];
    format!("{}…{end}", start(text, room.saturating_sub(1) / 2))
}

fn start(text: &str, room: usize) -> &str {
    &text[..bytes_within(text.chars(), room)]
}

fn bytes_within(characters: impl Iterator<Item = char>, room: usize) -> usize {
    let mut width = 0;
    let fits = |character: &char| {
        width += character.width().unwrap_or(0);
        width <= room
    };
    characters.take_while(fits).map(char::len_utf8).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gemm(order: &str, tile: &str) -> String {
        format!(
            "sm80_xmma_gemm_f32f32_f32f32_f32_{order}_n_tilesize{tile}_stage3_warpsize2x2x1_ffma_\
             aligna4_alignc4_execute_kernel__5x_cublas"
        )
    }

    fn within(room: usize, names: &[String]) -> Vec<String> {
        shortened(&names.iter().map(|name| (name.as_str(), room)).collect::<Vec<_>>())
    }

    #[test]
    fn names_keep_the_words_that_tell_them_apart() {
        let names = [gemm("nn", "64x64x8"), gemm("tn", "64x64x8"), gemm("nn", "128x64x8")];
        assert_eq!(
            within(36, &names),
            [
                "sm80_xmma_gemm_f…nn…tilesize64x64x8…",
                "sm80_xmma_gemm_f…tn…tilesize64x64x8…",
                "sm80_xmma_gemm_…nn…tilesize128x64x8…"
            ]
        );
        let twice = [names[0].clone(), names[0].clone()];
        assert_eq!(within(36, &twice), ["sm80_xmma_gemm_f3…_kernel__5x_cublas"; 2]);
    }

    #[test]
    fn different_names_differ_at_any_width() {
        let mut names = vec![gemm("nn_x", "1"), gemm("", "1"), "很".repeat(90), "很".repeat(91)];
        names.extend((0..30).map(|at| gemm(["nn", "tn"][at % 2], &"1".repeat(at + 1))));
        for room in 6..140 {
            let shown = within(room, &names);
            assert_eq!(shown.iter().collect::<BTreeSet<_>>().len(), names.len(), "{shown:#?}");
            assert!(shown.iter().all(|text| text.width() <= room), "{room}: {shown:#?}");
        }
    }
}
