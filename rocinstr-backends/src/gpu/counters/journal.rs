//! Counted launches in the journal, and messages about those that are not.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock, Mutex};

use rocinstr_core::format::Lost;
use rocinstr_core::format::{CountedRecord, Definition, Id, ReadingRecord};
use rocinstr_core::recorder::{self, Work};

use super::{Counter, Reading, lock};

/// Writes a launch's readings as a definition, which every mode keeps.
pub(super) fn write(work: &Work, launch: u64, pass: usize, passes: usize, readings: &[Reading]) {
    let record = |reading: &Reading| {
        let Reading { counter, values, launches } = reading.clone();
        Some(ReadingRecord { counter: define(counter)?, values, launches })
    };
    recorder::define(&Definition::Counted(Box::new(CountedRecord {
        work: work.with(work.start, work.end, work.launch.map(|launch| launch.record())),
        number: launch,
        pass: pass as u32,
        passes: passes as u32,
        readings: readings.iter().filter_map(record).collect(),
    })));
}

fn define(counter: Arc<Counter>) -> Option<Id> {
    static DEFINED: LazyLock<Mutex<HashMap<Arc<Counter>, Option<Id>>>> =
        LazyLock::new(Mutex::default);
    let define = |counter: &Arc<Counter>| {
        recorder::define(&Definition::HardwareCounter(Counter::clone(counter)))
    };
    *lock(&DEFINED).entry(counter).or_insert_with_key(define)
}

pub(super) fn note_absent(counters: &[&str]) {
    recorder::lose(Lost::CounterAbsent, counters.len() as u64);
    for counter in counters {
        warn(format!("the hardware gave no value for {counter}"));
    }
}

/// Says something once, on standard error and in the report.
pub(crate) fn warn(message: impl Into<String>) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let message = message.into();
    if lock(&SAID).insert(message.clone()) {
        recorder::say(format_args!("{message}"));
        if recorder::journal_path().is_some() {
            recorder::note("counters", &message);
        }
    }
}
