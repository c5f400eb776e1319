//! A process's totals, in forms that are easy to compare.

use rocinstr_core::reader::{CallPath, Owner, PathId, Process};

/// Each call path as `outer > inner: calls`, sorted, with the program's name left out.
pub fn call_tree(process: &Process) -> Vec<String> {
    let prefix = format!("{}::", process.info.program);
    let line = |(index, path): (u32, &CallPath)| {
        assert_eq!(path.unfinished, 0, "{}", process.site(path.site).name);
        let callers = process.callers(PathId(index));
        let mut names: Vec<_> = callers.map(|path| &*process.site(path.site).name).collect();
        names.reverse();
        format!("{}: {}", names.join(" > ").replace(&prefix, ""), path.calls)
    };
    let mut lines: Vec<_> = (0..).zip(&process.paths).map(line).collect();
    lines.sort();
    lines
}

/// The sum of a metric over the spans whose name ends in `span`; `None` if they have no value.
pub fn measured(process: &Process, span: &str, metric: &str) -> Option<f64> {
    let is_in_span = |owner| match owner {
        Owner::Path(path) => process.site(process.path(path).site).name.ends_with(span),
        _ => false,
    };
    let totals = process.value_totals.iter();
    let totals =
        totals.filter(|total| is_in_span(total.owner) && process.site(total.site).name == metric);
    totals.map(|total| total.sum).reduce(|sum, more| sum + more)
}
