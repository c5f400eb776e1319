//! Sites for `tracing`'s call sites, and for those of `log` that are bridged to it.

use rocinstr_core::format::Lost;
use rocinstr_core::writer::Registry;
use rocinstr_core::{Site, SiteInfo, SiteKind, recorder};
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tracing_core::field::{Field, Visit};
use tracing_core::{Event, Level, Metadata};

/// A target of `log` may be made at run time, and each site stays in memory.
const MOST_LOG_SITES: usize = 1 << 16;

pub struct Sites {
    /// By the address of their metadata.
    by_metadata: Option<Registry<(usize, Site)>>,
    /// The names of spans in crates' roots, each with the first crate that used it.
    bare_names: Option<Registry<(&'static str, &'static str)>>,
    logs: Option<Registry<(Level, Site)>>,
    log_count: AtomicUsize,
}

impl Sites {
    /// Those of all the process's layers.
    pub fn shared() -> &'static Self {
        static SITES: OnceLock<Sites> = OnceLock::new();
        SITES.get_or_init(|| Self {
            by_metadata: Registry::new(1024),
            bare_names: Registry::new(64),
            logs: Registry::new(256),
            log_count: AtomicUsize::new(0),
        })
    }

    /// `None` if it does not record.
    #[inline(always)]
    pub fn find(&self, metadata: &'static Metadata<'static>) -> Option<&'static Site> {
        let (sites, key) = (self.by_metadata.as_ref()?, std::ptr::from_ref(metadata).addr());
        let (hash, is) = (key as u64 / 8, move |known: &(usize, Site)| known.0 == key);
        let (_, site) = sites.get(hash, is).or_else(|| {
            std::hint::cold_path();
            sites.get_or_insert(hash, is, move || Some((key, Site::new(self.describe(metadata)))))
        })?;
        (!site.is_off()).then_some(site)
    }

    pub fn find_event(&self, event: &Event) -> Option<&'static Site> {
        let metadata = event.metadata();
        // `tracing-log` gives all records of a level one call site, and puts their target in a field.
        if metadata.name() == "log event" && metadata.target() == "log" {
            let mut record = LogRecord { sites: self, level: *metadata.level(), site: None };
            event.record(&mut record);
            if record.site.is_some() {
                return record.site;
            }
        }
        self.find(metadata)
    }

    fn find_log(&self, level: Level, target: &str) -> Option<&'static Site> {
        let is = |(known, site): &(Level, Site)| *known == level && site.info().category == target;
        let make = || {
            if self.log_count.load(Relaxed) >= MOST_LOG_SITES {
                recorder::lose(Lost::TooManyLogTargets, 1);
                return None;
            }
            self.log_count.fetch_add(1, Relaxed);
            let info = SiteInfo {
                category: target.to_owned().leak(),
                fields: &["message"],
                ..SiteInfo::new(SiteKind::Mark, event_name(level, target))
            };
            Some((level, Site::new(info)))
        };
        Some(&self.logs.as_ref()?.get_or_insert(hash(target), is, make)?.1)
    }

    #[cold]
    fn describe(&self, metadata: &'static Metadata<'static>) -> SiteInfo {
        let (kind, name) = match metadata.name() {
            _ if metadata.is_span() => (SiteKind::Span, self.span_name(metadata)),
            // An event with no name of its own is called after its file and line.
            name if name.starts_with("event ") || name == "log event" => {
                (SiteKind::Mark, event_name(*metadata.level(), metadata.target()))
            }
            name => (SiteKind::Mark, name),
        };
        SiteInfo {
            category: metadata.target(),
            file: metadata.file().unwrap_or_default(),
            line: metadata.line().unwrap_or_default(),
            fields: Vec::from_iter(metadata.fields().iter().map(|field| field.name())).leak(),
            ..SiteInfo::new(kind, name)
        }
    }

    /// The name under its module's path, as for `#[trace]`. In a crate's root it stays bare, unless
    /// another crate has taken it.
    fn span_name(&self, metadata: &'static Metadata<'static>) -> &'static str {
        let (name, module) = (metadata.name(), metadata.module_path().unwrap_or(metadata.target()));
        let first_user = || {
            let names = self.bare_names.as_ref()?;
            Some(
                names
                    .get_or_insert(hash(name), |known| known.0 == name, || Some((name, module)))?
                    .1,
            )
        };
        if !module.contains("::") && first_user() == Some(module) {
            return name;
        }
        format!("{module}::{name}").leak()
    }
}

fn event_name(level: Level, target: &str) -> &'static str {
    format!("{level} {target}").leak()
}

fn hash(text: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(text)
}

/// Finds the site of a bridged record, and formats nothing.
struct LogRecord<'a> {
    sites: &'a Sites,
    level: Level,
    site: Option<&'static Site>,
}

impl Visit for LogRecord<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "log.target" {
            self.site = self.sites.find_log(self.level, value);
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {}
}
