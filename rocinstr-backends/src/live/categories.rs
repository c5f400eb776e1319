//! The categories that we offer a session, and those that its configuration asks for.

use std::collections::BTreeSet;

use perfetto_sdk_sys as sdk;
use rocinstr_core::format::OperationKind;
use rocinstr_core::{Site, SiteKind};
use rocinstr_formats::perfetto::proto::Proto;
use rocinstr_formats::timeline::names;

// Field numbers: of `DataSourceDescriptor`, `TrackEventDescriptor` and `TrackEventCategory`,
const NAME: u32 = 1;
const TRACK_EVENT_DESCRIPTOR: u32 = 6;
const AVAILABLE: u32 = 1;
// and of `DataSourceConfig` and `TrackEventConfig`.
const TRACK_EVENT_CONFIG: u32 = 113;
const DISABLED: u32 = 1;
const ENABLED: u32 = 2;

/// A site's category, which Perfetto wants to be something.
pub(super) fn of(site: &Site) -> &'static str {
    Some(site.info().category).filter(|category| !category.is_empty()).unwrap_or("default")
}

/// Our `DataSourceDescriptor`.
pub(super) fn describe(sites: impl Iterator<Item = &'static Site>) -> Vec<u8> {
    let device = [OperationKind::Kernel, OperationKind::Copy, OperationKind::Fill];
    let host = sites.filter(|site| site.info().kind != SiteKind::Metric).map(of);
    let categories: BTreeSet<_> = host.chain(device.map(names::category)).collect();
    let mut out = Proto::default();
    out.text(NAME, "rocinstr");
    out.message(TRACK_EVENT_DESCRIPTOR, |out| {
        categories.iter().for_each(|name| out.message(AVAILABLE, |out| out.text(NAME, name)));
    });
    out.0
}

/// A session's patterns, each with whether it enables.
#[derive(Clone, Default)]
pub(super) struct Categories(Vec<(Vec<u8>, bool)>);

impl Categories {
    /// From a `DataSourceConfig`.
    pub fn parse(config: &[u8]) -> Self {
        let fields = delimited_fields(config).filter(|(id, _)| *id == TRACK_EVENT_CONFIG);
        let lists = fields.flat_map(|(_, config)| delimited_fields(config));
        let patterns = lists.filter(|(id, _)| [ENABLED, DISABLED].contains(id));
        Self(patterns.map(|(id, pattern)| (pattern.to_vec(), id == ENABLED)).collect())
    }

    /// As Perfetto's `track_event` decides: a whole name beats `prefix*`, which beats `*`; among
    /// equals, enabling wins; and what nothing matches is on.
    pub fn wants(&self, category: &str) -> bool {
        let closeness = |pattern: &[u8]| match pattern.strip_suffix(b"*") {
            Some([]) => Some(0),
            Some(prefix) => category.as_bytes().starts_with(prefix).then_some(1),
            None => (pattern == category.as_bytes()).then_some(2),
        };
        let matches = self.0.iter().filter_map(|(pattern, on)| Some((closeness(pattern)?, *on)));
        matches.max().is_none_or(|(_, on)| on)
    }
}

/// A message's strings and nested messages, up to any damage.
fn delimited_fields(message: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    const DELIMITED: u32 = 2;
    let bytes = message.as_ptr_range();
    let mut decoder = sdk::PerfettoPbDecoder { read_ptr: bytes.start, end_ptr: bytes.end };
    // SAFETY: the decoder stays between its two pointers.
    std::iter::repeat_with(move || unsafe { sdk::PerfettoPbDecoderParseField(&mut decoder) })
        .take_while(|field| field.status == sdk::PerfettoPbDecoderStatus_PERFETTO_PB_DECODER_OK)
        .filter(|field| field.wire_type == DELIMITED)
        // SAFETY: a field of that type is a part of the message.
        .map(|field| unsafe {
            (
                field.id,
                std::slice::from_raw_parts(field.value.delimited.start, field.value.delimited.len),
            )
        })
}
