//! Whether the runtime is hooked. Wrappers on any thread ask, while it starts, shuts down or exits.

use rocinstr_core::sync::atomic::AtomicU8;
use rocinstr_core::sync::atomic::Ordering::{AcqRel, Acquire, Release};

/// The runtime's soname, the same in every release.
pub(crate) const RUNTIME: &str = "libhsa-runtime64.so.1";

/// Wrappers only pass calls on.
const IDLE: u8 = 0;
const HOOKED: u8 = 1;
/// Recording has ended, but the program still holds the queues that we gave it.
const EXITING: u8 = 2;

pub(super) struct State(AtomicU8);

#[cfg(not(loom))]
pub(super) static STATE: State = State(AtomicU8::new(IDLE));
#[cfg(loom)]
pub(super) static STATE: std::sync::LazyLock<State> =
    std::sync::LazyLock::new(|| State(AtomicU8::new(IDLE)));

impl State {
    /// Lets wrappers act. They see all that this thread has set up for them.
    pub fn hook(&self) {
        self.0.store(HOOKED, Release);
    }

    /// Whether wrappers do more than pass calls on.
    #[inline]
    pub fn is_hooked(&self) -> bool {
        self.0.load(Acquire) == HOOKED
    }

    /// Whether the wrappers that take back a queue must do so.
    #[inline]
    pub fn has_lent_queues(&self) -> bool {
        self.0.load(Acquire) != IDLE
    }

    /// The runtime is shutting down. Of this and [`State::exit`] only the first says true, and that
    /// caller is to record the last work.
    pub fn shut_down(&self) -> bool {
        self.0.compare_exchange(HOOKED, IDLE, AcqRel, Acquire).is_ok()
    }

    /// The process is exiting.
    pub fn exit(&self) -> bool {
        self.0.compare_exchange(HOOKED, EXITING, AcqRel, Acquire).is_ok()
    }

    /// For a forked child.
    pub fn forget(&self) {
        self.0.store(IDLE, Release);
    }
}

#[cfg(all(test, loom))]
mod tests {
    use std::sync::Arc;

    use loom::cell::UnsafeCell;
    use loom::thread;

    use super::*;

    struct Model {
        state: State,
        /// Stands for all that hooking sets up.
        prepared: UnsafeCell<bool>,
    }

    // SAFETY: loom fails the model if two accesses to the cell are not ordered.
    unsafe impl Sync for Model {}

    impl Model {
        fn new() -> Arc<Self> {
            Arc::new(Self { state: State(AtomicU8::new(IDLE)), prepared: UnsafeCell::new(false) })
        }

        fn hook(&self) {
            // SAFETY: as above.
            self.prepared.with_mut(|prepared| unsafe { *prepared = true });
            self.state.hook();
        }

        fn is_prepared(&self) -> bool {
            // SAFETY: as above.
            self.prepared.with(|prepared| unsafe { *prepared })
        }

        fn spawn(self: &Arc<Self>, run: fn(&Self) -> bool) -> thread::JoinHandle<bool> {
            let model = Arc::clone(self);
            thread::spawn(move || run(&model))
        }
    }

    #[test]
    fn loom_a_wrapper_or_an_exit_that_races_with_hooking_sees_all_of_it_or_none() {
        loom::model(|| {
            let model = Model::new();
            let wrapper = model.spawn(|it| !it.state.is_hooked() || it.is_prepared());
            let exit = model.spawn(|it| !it.state.exit() || it.is_prepared());
            model.hook();
            assert!(wrapper.join().unwrap() && exit.join().unwrap());
        });
    }

    #[test]
    fn loom_the_last_work_is_recorded_once_and_an_exit_leaves_queues_to_be_taken_back() {
        loom::model(|| {
            let model = Model::new();
            model.hook();
            let (exit, shutdown) =
                (model.spawn(|it| it.state.exit()), model.spawn(|it| it.state.shut_down()));
            let takes_back = model.state.has_lent_queues();
            let (exited, shut_down) = (exit.join().unwrap(), shutdown.join().unwrap());
            assert_ne!(exited, shut_down);
            assert!(takes_back || shut_down);
        });
    }
}
