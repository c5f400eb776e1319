//! Joins a database's rows into whole events, and puts those in order of process and time.
//!
//! The tables have no indexes, so each join is a sort by its key. One that has nothing to join is
//! left out:
//!
//! 1. by event, for the arguments and counter values;
//! 2. by stack id, for the launch of each piece of device work;
//! 3. by process and time.

use super::sorter::Sorter;
use super::source::{Attachment, Event, Link, What};
use crate::rocpd::Error;
use crate::rocpd::v3::reader::TableSet;

type Result<T = ()> = std::result::Result<T, Error>;

/// The most bytes that the joined events of a sound file take, for each of its own. More means
/// that many rows share an event with many arguments.
const MOST_GROWTH: u64 = 4;

/// A database's events, sorted.
pub struct Ordered {
    /// The times of the regions and samples, and then the work, that share each stack id. `None`
    /// if there is no work.
    by_stack: Option<Sorter<2>>,
    by_time: Sorter<4>,
}

impl Ordered {
    /// Reads all the events. `glance` sees each as it is read, without what is joined to it later.
    pub fn read(tables: &TableSet, mut glance: impl FnMut(&Event)) -> Result<Self> {
        let by_stack = tables.has_device_work()?.then(Sorter::new);
        let mut ordered = Self { by_stack, by_time: Sorter::new() };
        // An event's attachments come first, in order of position, and then its rows.
        const ROW: u64 = u64::MAX;
        let (mut by_event, mut has_attachments) = (Sorter::new(), false);
        tables.attachments(|event, position, attachment| {
            has_attachments = true;
            let key = [event as u64, position.min(ROW - 1)];
            by_event.push(key, |out| attachment.write(out)).map_err(Error::temporary)
        })?;
        tables.events(|id, event| {
            glance(event);
            match id.filter(|_| has_attachments) {
                Some(id) => by_event.push([id as u64, ROW], |out| event.code(out)),
                None => ordered.add(event, |event, out| event.code(out)),
            }
            .map_err(Error::temporary)
        })?;
        let (mut latest, mut attachments) = (0, Vec::new());
        let mut allowance = MOST_GROWTH * tables.file_bytes()?;
        by_event.for_each(Error::temporary, |[id, position], record| {
            if std::mem::replace(&mut latest, id) != id {
                attachments.clear();
            }
            if position != ROW {
                attachments.extend_from_slice(record);
                return Ok(());
            }
            let Some(left) = allowance.checked_sub(attachments.len() as u64) else {
                return Err(Error::Multiplying);
            };
            allowance = left;
            let mut event = Event::default();
            event.code(&mut { record });
            let write = |_: &mut Event, out: &mut Vec<u8>| {
                out.extend_from_slice(record);
                out.extend_from_slice(&attachments);
            };
            ordered.add(&mut event, write).map_err(Error::temporary)
        })?;
        ordered.join_launches()?;
        Ok(ordered)
    }

    /// `write` appends the event and its attachments.
    #[inline]
    fn add(
        &mut self,
        event: &mut Event,
        write: impl FnOnce(&mut Event, &mut Vec<u8>),
    ) -> std::io::Result<()> {
        if let Some(by_stack) = self.by_stack.as_mut().filter(|_| event.stack != 0) {
            match event.what {
                What::Region { .. } | What::Sample { .. } => {
                    by_stack.push([event.stack, event.start], |_| {})?;
                }
                What::Dispatch { .. } | What::Copy { .. } => {
                    return by_stack.push([event.stack, u64::MAX], |out| write(event, out));
                }
                What::Memory { .. } | What::Malformed => {}
            }
        }
        self.by_time.push(time_key(event), |out| write(event, out))
    }

    /// Device work takes its place at its launch: the first region or sample with its stack id.
    fn join_launches(&mut self) -> Result {
        let Some(by_stack) = self.by_stack.take() else { return Ok(()) };
        let mut first = (0, 0);
        by_stack.for_each(Error::temporary, |[stack, at], record| {
            if record.is_empty() {
                if first.0 != stack {
                    first = (stack, at);
                }
                return Ok(());
            }
            let (mut event, mut attachments) = (Event::default(), record);
            event.code(&mut attachments);
            if first.0 == stack {
                (event.at, event.is_launch_known) = (first.1, true);
            }
            let key = time_key(&event);
            let write = |out: &mut Vec<u8>| {
                event.code(out);
                out.extend_from_slice(attachments);
            };
            self.by_time.push(key, write).map_err(Error::temporary)
        })
    }

    /// Shows `visit` each event, whole.
    pub fn for_each(self, mut visit: impl FnMut(&mut Event) -> Result) -> Result {
        self.by_time.for_each(Error::temporary, |_, record| {
            let (mut event, mut rest) = (Event::default(), record);
            event.code(&mut rest);
            while !rest.is_empty() {
                match Attachment::read(&mut rest) {
                    Attachment::Argument(argument) => event.arguments.push(argument),
                    Attachment::Reading(counter, value) => event.readings.push((counter, value)),
                }
            }
            if !event.extdata.is_empty() {
                event.flags = serde_json::from_str(event.extdata).unwrap_or_default();
            }
            visit(&mut event)
        })
    }
}

/// Of two regions that start at one time, the outer one has the
/// lower stack id, or else the later end.
#[inline]
fn time_key(event: &Event) -> [u64; 4] {
    [
        ordinal(event.process),
        event.at,
        event.what.rank() << 61 | event.stack.min((1 << 61) - 1),
        !event.end,
    ]
}

/// A number that sorts as the link does.
fn ordinal(link: Link) -> u64 {
    link.map_or(0, |id| id.abs_diff(i64::MIN))
}
