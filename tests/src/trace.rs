//! Perfetto's own trace processor.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::Value;

/// A trace loaded in the trace processor.
pub struct Trace {
    processor: Child,
    answers: BufReader<ChildStdout>,
}

impl Trace {
    /// Loads a trace, and panics if the processor reports an error or a loss in it.
    pub fn load(file: &Path) -> Self {
        let root = crate::recorded::root();
        let mut processor = Command::new(root.join("target/python/bin/python"))
            .arg(root.join("tests/perfetto/query.py"))
            .arg(file)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("the trace processor is missing; run `cargo xtask setup`");
        let answers = BufReader::new(processor.stdout.take().unwrap());
        let mut trace = Self { processor, answers };
        let faults =
            "select name, value from stats where severity in ('error', 'data_loss') and value > 0";
        assert_eq!(trace.rows(faults), [""; 0], "in {}", file.display());
        trace
    }

    /// The rows of a query, each with its columns joined by `|`.
    pub fn rows(&mut self, query: &str) -> Vec<String> {
        writeln!(self.processor.stdin.as_ref().unwrap(), "{}", Value::from(query)).unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        let rows: Vec<Vec<Value>> = serde_json::from_str(&line).expect(query);
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        rows.iter().map(|row| row.iter().map(text).collect::<Vec<_>>().join("|")).collect()
    }

    /// The one number that a query gives.
    pub fn number(&mut self, query: &str) -> i64 {
        let rows = self.rows(query);
        rows.concat().parse().unwrap_or_else(|_| panic!("{query} gave {rows:?}"))
    }

    /// Each slice name with its parent's and their count, as `parent > name: count`, sorted.
    pub fn nesting(&mut self) -> Vec<String> {
        self.rows(
            "select ifnull(parent.name || ' > ', '') || slice.name || ': ' || count(*) as line
             from slice left join slice parent on slice.parent_id = parent.id
             group by parent.name, slice.name order by line",
        )
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        drop(self.processor.stdin.take());
        let _ = self.processor.wait();
    }
}
