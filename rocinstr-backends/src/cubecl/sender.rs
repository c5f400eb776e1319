//! Which changes of a thread's spans are worth a marker.
//!
//! A marker costs as much as many spans, and waits when CubeCL's queue is full. So a call path
//! that is visited again and again while nothing is launched for its thread stops sending them, until
//! something is. What it launches meanwhile belongs to its caller.

use std::cell::RefCell;

use cubecl_common::stream_id::StreamId;
use rocinstr_core::recorder::Origin;

use super::devices::MOST_DEVICES;
use super::runner::{Device, spread};

/// A path's first visits always send markers. The queues hold 128 requests, so a path that launches at
/// every visit is seen to do so before it would stop.
const FIRST_VISITS: u16 = 256;
/// How many later visits do after each launch, if the path has ever launched itself.
const LAUNCHERS_VISITS: u16 = 1024;
/// The same if it has not, in case it begins to. They cost about what the launch does.
const TRIAL_VISITS: u16 = 16;
/// Paths that share a place here forget each other's visits, and so send more.
const PATHS: usize = 256;
/// No stack has this key.
const UNKNOWN: usize = 2;

#[derive(Clone, Copy)]
struct Visits {
    path: usize,
    /// The thread's launches, as of the last visit.
    launches: u32,
    since_launch: u16,
    all: u16,
}

struct Sender {
    /// The key of the stack that each device was last told of.
    told: [usize; MOST_DEVICES],
    stream: Option<u64>,
    visits: [Visits; PATHS],
}

thread_local! {
    // All zeros, and with no destructor: it works in a thread's last moments too.
    static SENDER: RefCell<Sender> = const {
        let visits = [Visits { path: 0, launches: 0, since_launch: 0, all: 0 }; PATHS];
        RefCell::new(Sender { told: [0; MOST_DEVICES], stream: None, visits })
    };
}

/// This thread's annotations are now those of `origin`. False if no marker was due.
pub fn moved(devices: &[&'static Device], origin: Origin) -> bool {
    SENDER.with(|sender| sender.try_borrow_mut().is_ok_and(|mut it| it.moved(devices, origin)))
}

impl Sender {
    fn moved(&mut self, devices: &[&'static Device], origin: Origin) -> bool {
        let (key, stream, mut was_due) = (origin.key(), StreamId::current(), false);
        // Nothing that was told under another stream holds for this one.
        if self.stream.replace(stream.value).is_some_and(|before| before != stream.value) {
            self.told.fill(UNKNOWN);
        }
        let launches = devices.iter().fold(0, |sum, it| it.launches(stream).wrapping_add(sum));
        let Visits { since_launch, all, .. } = self.visit(key, launches);
        for (device, told) in devices.iter().zip(&mut self.told).filter(|(_, told)| **told != key) {
            let allowed = || match device.launches(stream) {
                0 => 0,
                _ if device.is_launcher(key) => LAUNCHERS_VISITS,
                _ => TRIAL_VISITS,
            };
            let is_quiet = all > FIRST_VISITS && since_launch > allowed();
            if !(is_quiet && origin.is_within(*told)) {
                // After a lapse, the runner takes no span to be open.
                *told = if device.send(stream, origin) { key } else { 0 };
                was_due = true;
            }
        }
        was_due
    }

    fn visit(&mut self, path: usize, launches: u32) -> Visits {
        let visits = &mut self.visits[spread(path) % PATHS];
        if visits.path != path {
            *visits = Visits { path, launches, since_launch: 0, all: 0 };
        } else if visits.launches != launches {
            (visits.launches, visits.since_launch) = (launches, 0);
        }
        visits.since_launch = visits.since_launch.saturating_add(1);
        visits.all = visits.all.saturating_add(1);
        *visits
    }
}
