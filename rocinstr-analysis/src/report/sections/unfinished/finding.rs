//! The words for how processes ended, and for where they were.

use super::places::Place;
use crate::document::Unit;
use rocinstr_core::reader::{Exit, Process};
use std::collections::HashMap;

/// Different stacks of threads, and of tasks, that a finding spells out. The table has them all.
const MOST_STACKS: usize = 20;
const MOST_NAMES: usize = 3;

/// A process at the end of its recording.
pub struct Ended {
    pub name: String,
    /// The kind of finding that it calls for, and what happened to it.
    pub trouble: Option<(&'static str, String)>,
    pub length_ns: u64,
    pub is_end_known: bool,
    pub places: Vec<Place>,
}

pub fn trouble(process: &Process) -> Option<(&'static str, String)> {
    Some(match (process.exit, process.signal(), process.status()) {
        (Exit::Normal, _, None | Some(0)) => return None,
        (Exit::Normal, _, Some(101)) => {
            ("failed_exit", "exited with status 101, as a panic does,".into())
        }
        (Exit::Normal, _, Some(status)) => ("failed_exit", format!("exited with status {status}")),
        (Exit::Running, ..) => ("still_running", "had not exited".into()),
        (Exit::Abrupt, Some(signal), _) => {
            ("abrupt_exit", format!("died of {}", signal_name(signal)))
        }
        _ if process.may_be_running() && !process.is_end_known() => {
            ("abrupt_exit", "is still running or was killed".into())
        }
        _ => ("abrupt_exit", "did not exit normally".into()),
    })
}

/// By Linux's numbers, whichever system reads the journal.
fn signal_name(signal: u8) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM";
    let name = NAMES.split(' ').nth(usize::from(signal).wrapping_sub(1));
    name.map_or_else(|| format!("signal {signal}"), |name| format!("SIG{name}"))
}

/// One finding's text, and whether it names every place. Like processes and like stacks are grouped.
pub fn text(processes: &[&Ended], is_one_of_many: bool) -> (String, bool) {
    let (mut sentences, mut is_whole) = (Vec::new(), true);
    for (what, alike) in
        grouped(processes.iter().filter_map(|it| Some((&it.trouble.as_ref()?.1, it))))
    {
        let names = listed(alike.iter().map(|it| format!("`{}`", it.name)));
        let length = time(alike.iter().map(|it| (Some(it.length_ns), it.is_end_known)));
        sentences.push(format!("{names} {what} after {}.", length.unwrap_or_default()));
    }
    let places = || processes.iter().flat_map(|it| it.places.iter().map(move |place| (*it, place)));
    for are_threads in [true, false] {
        let places = places().filter(|(_, place)| place.thread.is_some() == are_threads);
        let mut stacks = grouped(places.map(|it| (it.1.stack("`"), it)));
        // The odd one out is the likeliest cause of a hang.
        stacks.sort_by_key(|(_, alike)| alike.len());
        let shown = stacks.iter().take(MOST_STACKS);
        sentences.extend(shown.map(|(stack, alike)| sentence(stack, alike, is_one_of_many)));
        if let more @ 1.. = stacks.len().saturating_sub(MOST_STACKS) {
            sentences.push(format!("The table `unfinished` has {more} more."));
            is_whole = false;
        }
    }
    if places().next().is_none() {
        sentences.push("No span was open.".into());
    }
    if processes.iter().any(|it| !it.is_end_known) {
        sentences.push("The time of death is not known; `cargo rocinstr run` records it.".into());
    }
    (sentences.join(" "), is_whole)
}

fn sentence(stack: &str, alike: &[(&Ended, &Place)], is_one_of_many: bool) -> String {
    let of = |process: &Ended| {
        if is_one_of_many { format!(" of `{}`", process.name) } else { String::new() }
    };
    let count = alike.iter().map(|(_, place)| place.count).fold(0, u64::saturating_add);
    let are_threads = alike.iter().all(|(_, place)| place.thread.is_some());
    let subject = if are_threads {
        let names = listed(alike.iter().map(|(process, place)| {
            format!("`{}`{}", place.thread.as_deref().unwrap_or_default(), of(process))
        }));
        if count == 1 { format!("Thread {names} was") } else { format!("Threads {names} were") }
    } else {
        let names = listed(alike.iter().map(|(process, _)| format!("`{}`", process.name)));
        let of = if is_one_of_many { format!(" of {names}") } else { String::new() };
        match count {
            1 => format!("A task{of} was pending"),
            _ => format!("{} tasks{of} were pending", Unit::Count.of(count as f64)),
        }
    };
    let length = time(alike.iter().map(|(process, place)| (place.open_ns, process.is_end_known)));
    let average = if count > 1 && !are_threads { " on average" } else { "" };
    let length = length.map(|length| format!(" for {length}{average}"));
    format!("{subject} in {stack}{}.", length.unwrap_or_default())
}

/// The range of some times, each with whether it is all that there was.
fn time(times: impl Iterator<Item = (Option<u64>, bool)> + Clone) -> Option<String> {
    let known = || times.clone().filter_map(|(ns, _)| ns);
    let [least, most] = [known().min()?, known().max()?].map(|ns| Unit::Nanoseconds.of(ns as f64));
    let bound = if times.clone().all(|(_, is_all)| is_all) { "" } else { "at least " };
    Some(if least == most {
        format!("{bound}{least}")
    } else {
        format!("{bound}{least} to {most}")
    })
}

/// `a`, `a and b`, or `a, b, c and 5 more`.
pub fn listed(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().saturating_sub(MOST_NAMES);
    let mut names: Vec<_> = names.take(MOST_NAMES).collect();
    let last = if more > 0 { format!("{more} more") } else { names.pop().unwrap_or_default() };
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}

/// The values of each key, in the order that the keys first come.
pub fn grouped<Key: Clone + Eq + std::hash::Hash, Value>(
    pairs: impl Iterator<Item = (Key, Value)>,
) -> Vec<(Key, Vec<Value>)> {
    let (mut groups, mut indices) = (Vec::new(), HashMap::new());
    for (key, value) in pairs {
        let index = *indices.entry(key.clone()).or_insert(groups.len());
        if index == groups.len() {
            groups.push((key, Vec::new()));
        }
        groups[index].1.push(value);
    }
    groups
}
