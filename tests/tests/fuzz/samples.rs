//! Files of samples whose indices, times and names make no sense.

use std::path::Path;

use rocinstr_core::format::Id;
use rocinstr_core::format::samples::*;

use crate::harness::pick;
use crate::values::Values;

const FRAMES: u32 = 12;

/// Writes the file that lies beside a journal.
pub fn write(journal: &Path, v: &mut Values) {
    let origins = [Origin::Program, Origin::Library, Origin::Runtime, Origin::Driver];
    let functions = origins.map(|origin| Function {
        name: v.text(&format!("app::{origin:?}<T>::run")),
        image: v.text("app"),
        file: v.text("src/main.rs"),
        line: v.small(7),
        origin,
    });
    let frames = Vec::from_iter((0..FRAMES).map(|index| Frame {
        caller: index.checked_sub(v.random.u32(1..4)).map(|it| FrameId(v.small(it))),
        function: v.small(index % 4),
        line: v.small(9),
        is_inlined: v.random.bool(),
    }));
    let tables = Tables {
        start_raw_ns: v.number(0),
        threads: [1, 2].map(|tid| (v.small(tid), v.text("worker"))).into(),
        functions: functions.into(),
        frames,
        stacks: (0..FRAMES).map(|frame| FrameId(v.small(frame))).collect(),
        launch_stacks: vec![(v.id(Id(9)), FrameId(v.small(3)))],
        notes: vec![v.text("a note")],
    };
    let mut bytes = tables.file_head();
    for step in 0..100 {
        let sample = StoredSample {
            thread: v.small(step % 2),
            after_us: v.number(u64::from(step % 8 == 0)) as i64,
            length_us: v.number(1000),
            state: pick(v.random, &[State::Running, State::Running, State::Lock, State::Gpu]),
            stack: v.small(step % FRAMES),
        };
        encode(&sample, &mut bytes);
    }
    bytes.truncate(v.number(u64::MAX) as usize);
    std::fs::write(journal.with_extension(EXTENSION), bytes).unwrap();
}
