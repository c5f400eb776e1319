//! A sequence of packets: the unit within which Perfetto shares names and counts time.

use rocinstr_core::format::SiteDefinition;
use rocinstr_core::reader::Nanos;

use super::proto::Proto;
use super::schema::{PACKET, clock, defaults, event, interned, packet};

/// What an event is called, under a number that is the same wherever it is used.
#[derive(Clone, Copy)]
pub struct Label<'a> {
    pub number: usize,
    pub name: &'a str,
    pub category: &'a str,
    pub file: &'a str,
    pub line: u32,
}

impl<'a> Label<'a> {
    #[inline(always)]
    pub fn of(number: usize, site: &'a SiteDefinition) -> Self {
        Self {
            number,
            name: &site.name,
            category: &site.category,
            file: &site.file,
            line: site.line,
        }
    }

    #[inline(always)]
    fn iid(&self) -> u64 {
        self.number as u64 + 1
    }
}

pub struct Sequence {
    id: u64,
    /// On a thread's sequence, timestamps are the time since this.
    previous: Option<Nanos>,
    /// A bit for each label that has been spelt out.
    interned: Vec<u64>,
}

impl Sequence {
    /// A sequence for events in any order, which name their tracks.
    pub fn unordered(out: &mut Proto, id: u64) -> Self {
        let sequence = Self { id, previous: None, interned: Vec::new() };
        sequence.packet(out, |out| out.uint(packet::SEQUENCE_FLAGS, packet::STATE_CLEARED));
        sequence
    }

    /// A sequence for events in order of time, whose timestamps take a byte or two.
    pub fn ordered(out: &mut Proto, id: u64) -> Self {
        let sequence = Self { previous: Some(Nanos(0)), ..Self::unordered(out, id) };
        sequence.packet(out, |out| {
            out.message(packet::CLOCK_SNAPSHOT, |out| {
                for id in [clock::BOOT_TIME, clock::PRIVATE] {
                    out.message(clock::CLOCKS, |out| {
                        out.uint(clock::ID, id);
                        out.uint(clock::TIMESTAMP, 0);
                        out.uint(clock::IS_INCREMENTAL, (id == clock::PRIVATE).into());
                    });
                }
            });
        });
        sequence
    }

    /// Sends an ordered sequence's later events to `track`.
    pub fn follow(&self, out: &mut Proto, track: u64) {
        self.packet(out, |out| {
            out.message(packet::DEFAULTS, |out| {
                out.uint(defaults::CLOCK_ID, clock::PRIVATE);
                out.message(defaults::EVENT, |out| out.uint(event::TRACK_UUID, track));
            });
        });
    }

    #[inline(always)]
    pub fn packet(&self, out: &mut Proto, body: impl FnOnce(&mut Proto)) {
        out.message(
            PACKET,
            #[inline(always)]
            |out| {
                out.uint(packet::SEQUENCE_ID, self.id);
                body(out);
            },
        );
    }

    /// A track event of a `kind`; `rest` adds its other fields.
    #[inline(always)]
    pub fn event(
        &mut self,
        out: &mut Proto,
        at: Nanos,
        kind: u64,
        label: Option<Label>,
        rest: impl FnOnce(&mut Proto),
    ) {
        if let Some(label) = label.filter(|label| !self.knows(label.number)) {
            self.intern(out, label);
        }
        let timestamp = match &mut self.previous {
            Some(previous) => at.since(std::mem::replace(previous, at.max(*previous))),
            None => at.0,
        };
        self.packet(
            out,
            #[inline(always)]
            |out| {
                out.uint(packet::TIMESTAMP, timestamp);
                out.message(
                    packet::EVENT,
                    #[inline(always)]
                    |out| {
                        out.uint(event::TYPE, kind);
                        if let Some(label) = label {
                            out.uint(event::NAME_IID, label.iid());
                            if !label.category.is_empty() {
                                out.uint(event::CATEGORY_IID, label.iid());
                            }
                            if !label.file.is_empty() {
                                out.uint(event::LOCATION_IID, label.iid());
                            }
                        }
                        rest(out);
                    },
                );
            },
        );
    }

    #[inline(always)]
    fn knows(&self, number: usize) -> bool {
        self.interned.get(number / 64).is_some_and(|bits| bits >> (number % 64) & 1 == 1)
    }

    #[cold]
    fn intern(&mut self, out: &mut Proto, label: Label) {
        self.interned.resize(self.interned.len().max(label.number / 64 + 1), 0);
        self.interned[label.number / 64] |= 1 << (label.number % 64);
        let texts = [
            (interned::EVENT_NAME, label.name),
            (interned::CATEGORY, label.category),
            (interned::LOCATION, label.file),
        ];
        let is_used =
            |(field, text): &(u32, &str)| *field == interned::EVENT_NAME || !text.is_empty();
        self.packet(out, |out| {
            out.message(packet::INTERNED, |out| {
                for (field, text) in texts.into_iter().filter(is_used) {
                    out.message(field, |out| {
                        out.uint(interned::IID, label.iid());
                        out.text(interned::TEXT, text);
                        if field == interned::LOCATION {
                            out.text(interned::FUNCTION, label.name);
                            out.uint(interned::LINE, label.line.into());
                        }
                    });
                }
            });
        });
    }
}
