//! Notices a device's fault in what the driver returns to the program.

use rocinstr_core::recorder::guard;

use super::driver::Driver;
use super::{collector, meter};
use crate::nvidia::sys::{self, Status};
use crate::nvidia::trace::subscriber::quiet;

/// The program may end as soon as it hears of a fault, so the suspects are marked first.
#[inline(always)]
pub(super) fn check_for_fault(status: Status) -> Status {
    #[cold]
    #[inline(never)]
    fn mark_suspects(status: Status) {
        let current = Driver::get().current();
        for meter in meter::all() {
            let is_current = meter.books().context == current;
            collector::collect(meter, is_current.then_some(status));
        }
    }
    if status != sys::SUCCESS && sys::FAULTS.contains(&status) {
        guard(|| quiet(|| mark_suspects(status)));
    }
    status
}
