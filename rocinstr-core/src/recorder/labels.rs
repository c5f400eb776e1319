//! The labels that C and libraries give to ranges. Those interfaces have no fields, so a label
//! often carries a counter, and every call would take another of the run-time names.

use std::hash::BuildHasher;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use rustc_hash::FxBuildHasher;

use super::names::{self, LONGEST_NAME, Named};
use crate::writer::{Registry, Slab, leak_str};
use crate::{Site, SiteInfo, Value};

const MOST_FIELDS: usize = 24;
/// How many names may differ in their numbers alone. Layers and ranks are fewer; steps are more.
const MOST_ALIKE: usize = 1024;
/// How many different lists of fields' names are kept.
const MOST_SHAPES: usize = 4096;

/// Values with names that are known only at run time.
pub struct Fields<'a> {
    names: [&'a str; MOST_FIELDS],
    values: [Value<'a>; MOST_FIELDS],
    count: usize,
}

impl Default for Fields<'_> {
    #[inline]
    fn default() -> Self {
        Self { names: [""; MOST_FIELDS], values: [Value::Bool(false); MOST_FIELDS], count: 0 }
    }
}

impl<'a> Fields<'a> {
    /// Adds one, or gives false if there is no room.
    pub fn add(&mut self, name: &'a str, value: Value<'a>) -> bool {
        let has_room = self.count < MOST_FIELDS;
        if has_room {
            (self.names[self.count], self.values[self.count]) = (name, value);
            self.count += 1;
        }
        has_room
    }

    /// In the order of the site's fields.
    pub fn values(&self) -> &[Value<'a>] {
        &self.values[..self.count]
    }

    /// Gives them to the innermost span, whose site came from [`Site::labelled`] with them.
    pub fn attach(&self) {
        if self.count > 0 {
            super::fields(0, self.values());
        }
    }
}

impl Site {
    /// As [`Site::named`], for a site with these fields. What varies in the label joins them.
    #[doc(hidden)]
    pub fn labelled<'a>(&'static self, label: &'a str, fields: &mut Fields<'a>) -> &'static Site {
        if self.is_off() { self } else { find(self, label, fields).map_or(self, |it| &it.site) }
    }
}

pub(super) fn find<'a>(
    template: &'static Site,
    label: &'a str,
    fields: &mut Fields<'a>,
) -> Option<&'static Named> {
    super::thread::session_for(Some(template))?;
    let name = take_fields(label, fields);
    let name = &name[..name.floor_char_boundary(LONGEST_NAME)];
    let shaped = with_fields(template, fields);
    names::known(shaped, name).or_else(|| {
        let mut room = [0; LONGEST_NAME];
        let pattern = without_numbers(name, &mut room);
        if pattern == name || has_room_for_another(template, pattern) {
            return shaped.find_named(name);
        }
        fields.add("label", Value::Text(name));
        with_fields(template, fields).find_named(pattern)
    })
}

/// Splits a label as PyTorch writes them: `aten::mm, seq = 3, op_id = 17, sizes = [[2, 3]]`.
fn take_fields<'a>(label: &'a str, fields: &mut Fields<'a>) -> &'a str {
    let mut commas = label.bytes().enumerate().filter(|(at, byte)| *byte == b',' && *at > 0);
    let Some((end, _)) = commas.find(|(at, _)| first_pair(&label[*at..]).is_some()) else {
        return label;
    };
    let (before, mut rest) = (fields.count, &label[end..]);
    while let Some((key, value, after)) = first_pair(rest) {
        if !fields.add(key, value) {
            break;
        }
        rest = after;
    }
    if !rest.is_empty() {
        fields.count = before;
        return label;
    }
    &label[..end]
}

/// The `, key = value` that `text` starts with, and what follows. A value is a number or a list.
fn first_pair(text: &str) -> Option<(&str, Value<'_>, &str)> {
    let text = text.strip_prefix(", ")?;
    let is_in_key = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let (key, rest) = text.split_at(text.find(|it| !is_in_key(it)).filter(|end| *end > 0)?);
    let rest = rest.strip_prefix(" = ")?;
    if rest.starts_with('[') {
        let mut depth = 0;
        let closes = |byte: u8| {
            depth += i32::from(byte == b'[') - i32::from(byte == b']');
            depth == 0
        };
        // A long label may have been cut inside the list.
        let (list, rest) =
            rest.split_at(rest.bytes().position(closes).map_or(rest.len(), |at| at + 1));
        return Some((key, Value::Text(list), rest));
    }
    let (number, rest) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
    let value = number.parse().map(Value::Int).or_else(|_| number.parse().map(Value::Uint));
    Some((key, value.ok()?, rest))
}

/// The name with `#` for each number: a hexadecimal word, or the digits that end any other word.
fn without_numbers<'r>(name: &str, room: &'r mut [u8; LONGEST_NAME]) -> &'r str {
    let mut length = 0;
    let is_same_run = |a: &u8, b: &u8| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric();
    for run in name.as_bytes().chunk_by(is_same_run) {
        let digits = run.strip_prefix(b"0x").unwrap_or(run);
        let is_number =
            digits.iter().all(u8::is_ascii_hexdigit) && run.iter().any(u8::is_ascii_digit);
        let last_kept = run.iter().rposition(|it| !it.is_ascii_digit()).filter(|_| !is_number);
        let kept = &run[..last_kept.map_or(0, |at| at + 1)];
        for byte in kept.iter().chain((kept.len() < run.len()).then_some(&b'#')) {
            room[length] = *byte;
            length += 1;
        }
    }
    str::from_utf8(&room[..length]).unwrap_or_default()
}

/// Counts a new name of this pattern. Names with numbers never take more than half of the table.
fn has_room_for_another(template: &'static Site, pattern: &str) -> bool {
    static COUNTS: AtomicPtr<Registry<AtomicUsize>> = AtomicPtr::new(ptr::null_mut());
    let hash = FxBuildHasher.hash_one((ptr::from_ref(template).addr(), pattern));
    let count =
        || Registry::shared(&COUNTS, 1024)?.get_or_insert(hash, |_| true, || Some(0.into()));
    !names::are_half_taken() && count().is_some_and(|it| it.fetch_add(1, Relaxed) < MOST_ALIKE)
}

/// The template that is like this one, with these fields. Past the limit, they have no names.
fn with_fields(template: &'static Site, fields: &Fields) -> &'static Site {
    static SHAPES: AtomicPtr<Registry<(&Site, Site)>> = AtomicPtr::new(ptr::null_mut());
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let names = &fields.names[..fields.count];
    if names.is_empty() {
        return template;
    }
    let hash = FxBuildHasher.hash_one((ptr::from_ref(template).addr(), names));
    let is = |(of, site): &(&Site, Site)| ptr::eq(*of, template) && site.info().fields == names;
    let make = || {
        if COUNT.fetch_add(1, Relaxed) >= MOST_SHAPES {
            return None;
        }
        let fields = Slab::new(names.len(), |at| leak_str(names[at]).unwrap_or_default())?.leak();
        Some((template, Site::new(SiteInfo { fields, ..*template.info() })))
    };
    let found = Registry::shared(&SHAPES, 256).and_then(|it| it.get_or_insert(hash, is, make));
    found.map_or(template, |(_, site)| site)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn split(label: &str) -> String {
        let mut fields = Fields::default();
        let name = take_fields(label, &mut fields);
        let pairs = fields.names.iter().zip(fields.values());
        pairs.fold(name.into(), |text, (key, value)| format!("{text}|{key}:{value}"))
    }

    #[test]
    fn pairs_at_the_end_of_a_label_become_fields() {
        assert_eq!(split("aten::add, op_id = 17"), "aten::add|op_id:17");
        assert_eq!(
            split("f<a, b>, seq = -1, sizes = [[2, 3], []], input_op_ids = [(14,0), (0,-1)]"),
            "f<a, b>|seq:-1|sizes:[[2, 3], []]|input_op_ids:[(14,0), (0,-1)]"
        );
        assert_eq!(split("cat, op_id = 1, sizes = [[2], [é"), "cat|op_id:1|sizes:[[2], [é");
        for whole in ["a, b", "a, mode = fast", "a, n = 1, b", ", n = 1", "a,  = 1", "a, n = "] {
            assert_eq!(split(whole), whole);
        }
        let long = format!("a{}", ", n = 1".repeat(MOST_FIELDS + 1));
        assert_eq!(split(&long), long);
    }

    #[test]
    fn a_pattern_keeps_all_but_the_numbers() {
        let pattern = |name| without_numbers(name, &mut [0; LONGEST_NAME]).to_owned();
        assert_eq!(pattern("conv2d step17, é 3.5"), "conv2d step#, é #.#");
        assert_eq!(pattern("add request-9f3a-77b0 at 0xff"), "add request-#-# at #");
        assert_eq!(pattern("plain"), "plain");
    }
}
