//! Sites for `tracing`'s call sites.

use rocinstr_core::writer::Registry;
use rocinstr_core::{Site, SiteInfo, SiteKind};
use tracing_core::Metadata;

/// By the address of their metadata.
pub struct Sites(Option<Registry<(usize, Site)>>);

impl Default for Sites {
    fn default() -> Self {
        Self(Registry::new(1024))
    }
}

impl Sites {
    /// `None` if it does not record.
    #[inline(always)]
    pub fn find(&self, metadata: &'static Metadata<'static>) -> Option<&'static Site> {
        let key = std::ptr::from_ref(metadata).addr();
        let make = || Some((key, Site::new(describe(metadata))));
        let (_, site) =
            self.0.as_ref()?.get_or_insert(key as u64 / 8, |known| known.0 == key, make)?;
        (!site.is_off()).then_some(site)
    }
}

#[cold]
fn describe(metadata: &'static Metadata<'static>) -> SiteInfo {
    let kind = if metadata.is_span() { SiteKind::Span } else { SiteKind::Mark };
    // An event with no name of its own is called after its file and line.
    let name = if metadata.is_event() && metadata.name().starts_with("event ") {
        format!("{} {}", metadata.level(), metadata.target()).leak()
    } else {
        metadata.name()
    };
    SiteInfo {
        category: metadata.target(),
        file: metadata.file().unwrap_or_default(),
        line: metadata.line().unwrap_or_default(),
        fields: Vec::from_iter(metadata.fields().iter().map(|field| field.name())).leak(),
        ..SiteInfo::new(kind, name)
    }
}
