//! Annotations that no process reached.

use crate::document::{Column, Document, Table};
use crate::report::section::{Section, Totals};
use rocinstr_core::SiteKind;
use rocinstr_core::reader::{Cut, Process};
use std::collections::{BTreeMap, HashSet};

/// Whether each site was hit, by file, line and name.
#[derive(Default)]
pub struct NeverHit(BTreeMap<(String, u32, String), bool>);

impl Section for NeverHit {
    fn before_cut(&mut self, process: &Process, cut: &Cut) {
        let spans = process.paths.iter().filter(|path| path.calls > 0).map(|path| path.site.0);
        let hit: HashSet<_> =
            spans.chain(process.value_totals.iter().map(|total| total.site.0)).collect();
        for (index, site) in (0..).zip(&process.sites) {
            let is_users = !matches!(site.kind, SiteKind::Api | SiteKind::Wait | SiteKind::Metric);
            if is_users && !site.file.is_empty() && cut.filter.keeps(&site.name, &site.category) {
                let key = (site.file.to_string(), site.line, site.name.to_string());
                *self.0.entry(key).or_default() |= hit.contains(&index);
            }
        }
    }

    fn write(self: Box<Self>, _: &Totals, report: &mut Document) {
        let columns = [Column::name("name", "annotation"), Column::name("source", "source")];
        let mut table = Table::new("never_hit", "Never hit", columns).showing(5);
        for ((file, line, name), _) in self.0.into_iter().filter(|&(_, is_hit)| !is_hit) {
            table.push([name.into(), format!("{file}:{line}").into()]);
        }
        report.tables.push(table);
    }
}
