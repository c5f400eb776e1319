//! What launching threads leave for the thread that enters records. They hold its lock for one
//! push, and never wait for records to be written.

use std::mem;
use std::sync::Mutex;

use rocinstr_core::recorder::{Flight, Launch};
use rocinstr_core::sync::lock;

use super::calls::Yields;
use super::pending_launches::Outcome;
use crate::process::prefetch;
use crate::process::system_heap::{self, List};

pub(super) enum Message {
    /// A call has begun, and may have ended too.
    Launch {
        id: u32,
        launch: Launch,
        yields: Yields,
        flight: Option<Flight>,
        outcome: Option<Outcome>,
    },
    Returned {
        id: u32,
        outcome: Outcome,
    },
    /// A call of rocinstr's own has begun.
    Quiet {
        id: u32,
    },
    /// CUPTI has taken a buffer.
    Buffer {
        address: usize,
        bytes: usize,
    },
}

static INBOX: Mutex<List<Message>> = Mutex::new(system_heap::list());

pub(super) fn send(message: Message) {
    let mut inbox = lock(&INBOX);
    match (inbox.last_mut(), message) {
        (
            Some(Message::Launch { id: last, outcome: slot, .. }),
            Message::Returned { id, outcome },
        ) if *last == id => {
            *slot = Some(outcome);
        }
        (_, message) => {
            inbox.push(message);
            prefetch::for_writing(inbox.as_ptr_range().end);
        }
    }
}

/// Takes the messages in exchange for an empty list, so that neither is allocated again.
pub(super) fn take(empty: &mut List<Message>) {
    mem::swap(empty, &mut lock(&INBOX));
}
