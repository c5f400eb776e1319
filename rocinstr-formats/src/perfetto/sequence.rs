//! A sequence of packets: the unit within which Perfetto shares names and counts time.

use rocinstr_core::reader::Nanos;

use super::proto::Proto;
use super::schema::{PACKET, clock, defaults, event, interned, packet};
use crate::timeline::Label;
use crate::timeline::arguments::Common;

#[derive(Default)]
pub struct Sequence {
    id: u64,
    /// With an incremental clock, a timestamp is the time since this.
    previous: Option<Nanos>,
    /// A bit for each label that has been spelt out.
    interned: Vec<u64>,
}

/// Perfetto's ids of interned things start at 1.
#[inline(always)]
fn iid(index: usize) -> u64 {
    index as u64 + 1
}

impl Sequence {
    /// Starts a sequence that takes events in any order.
    pub fn new(out: &mut Proto, id: u64) -> Self {
        let sequence = Self { id, ..Self::default() };
        sequence.packet(out, |out| {
            out.uint(packet::SEQUENCE_FLAGS, packet::STATE_CLEARED);
            out.message(packet::INTERNED, |out| {
                for (index, name) in Common::NAMES.into_iter().enumerate() {
                    out.message(interned::ARGUMENT_NAME, |out| {
                        out.uint(interned::IID, iid(index));
                        out.text(interned::TEXT, name);
                    });
                }
            });
        });
        sequence
    }

    /// Makes its timestamps take a byte or two. Its events must then come in order of time.
    pub fn use_incremental_clock(&mut self, out: &mut Proto) {
        self.previous = Some(Nanos(0));
        self.packet(out, |out| {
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
    }

    /// Sends its later events to `track`.
    pub fn follow(&self, out: &mut Proto, track: u64) {
        self.packet(out, |out| {
            out.message(packet::DEFAULTS, |out| {
                if self.previous.is_some() {
                    out.uint(defaults::CLOCK_ID, clock::PRIVATE);
                }
                out.message(defaults::EVENT, |out| out.uint(event::TRACK_UUID, track));
            });
        });
    }

    pub fn packet(&self, out: &mut Proto, body: impl FnOnce(&mut Proto)) {
        out.message(PACKET, |out| {
            out.uint(packet::SEQUENCE_ID, self.id);
            body(out);
        });
    }

    /// A track event of a `kind`, on a track other than the sequence's if one is given; `rest` adds its other fields.
    #[inline(always)]
    pub fn event<Out: AsMut<Proto>>(
        &mut self,
        out: &mut Out,
        at: Nanos,
        (kind, track): (u64, Option<u64>),
        label: Option<Label>,
        rest: impl FnOnce(&mut Out),
    ) {
        let proto = out.as_mut();
        if let Some(label) = label.filter(|label| !self.knows(label.number)) {
            self.intern(proto, label);
        }
        let timestamp = match &mut self.previous {
            Some(previous) => at.since(std::mem::replace(previous, at.max(*previous))),
            None => at.0,
        };
        let (packet, event) = proto.short(
            #[inline(always)]
            |proto| {
                let packet = proto.open(PACKET);
                proto.uint(packet::SEQUENCE_ID, self.id);
                proto.uint(packet::TIMESTAMP, timestamp);
                let event = proto.open(packet::EVENT);
                proto.uint(event::TYPE, kind);
                if let Some(label) = label {
                    proto.uint(event::NAME_IID, iid(label.number));
                    if !label.category.is_empty() {
                        proto.uint(event::CATEGORY_IID, iid(label.number));
                    }
                    if !label.file.is_empty() {
                        proto.uint(event::LOCATION_IID, iid(label.number));
                    }
                }
                if let Some(track) = track {
                    proto.uint(event::TRACK_UUID, track);
                }
                (packet, event)
            },
        );
        rest(out);
        out.as_mut().close(event);
        out.as_mut().close(packet);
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
                        out.uint(interned::IID, iid(label.number));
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
