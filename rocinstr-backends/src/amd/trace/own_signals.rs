//! A queue's completion signals, each either free or lent to one piece of work.
//!
//! The launching thread takes one short lock. The collector holds that lock only to move whole
//! batches, and looks at the signals outside it.

use rocinstr_core::sync::Mutex;

use super::held;
use crate::process::prefetch;

pub(super) struct Pool<S, W> {
    shared: Mutex<Shared<S, W>>,
    /// The collector's side: work not yet seen to finish, oldest first.
    waiting: Mutex<Vec<(S, W)>>,
}

struct Shared<S, W> {
    free: Vec<S>,
    lent: Vec<(S, W)>,
}

impl<S: Copy, W> Pool<S, W> {
    pub fn new() -> Self {
        let shared = Shared { free: Vec::new(), lent: Vec::new() };
        Self { shared: Mutex::new(shared), waiting: Mutex::new(Vec::new()) }
    }

    /// Lends `work` a free signal, or else a new one. Also says how much work the collector has
    /// yet to look at.
    pub fn lend(&self, work: W, create: impl FnOnce() -> Option<S>) -> Option<(S, usize)> {
        let mut shared = held(self.shared.lock());
        let signal = shared.free.pop().or_else(create)?;
        shared.lent.push((signal, work));
        prefetch::for_writing(shared.lent.as_ptr_range().end);
        Some((signal, shared.lent.len()))
    }

    /// Offers lent signals to `finish`, oldest first, and frees those for which it returns true.
    /// Stops offering after `patience` refusals. Returns how many are still lent.
    pub fn collect(&self, mut patience: usize, mut finish: impl FnMut(S, &W) -> bool) -> usize {
        let mut waiting = held(self.waiting.lock());
        waiting.append(&mut held(self.shared.lock()).lent);
        let mut finished = Vec::new();
        waiting.retain(|(signal, work)| {
            let done = patience > 0 && finish(*signal, work);
            match done {
                true => finished.push(*signal),
                false => patience = patience.saturating_sub(1),
            }
            !done
        });
        held(self.shared.lock()).free.append(&mut finished);
        waiting.len()
    }

    /// Shows the oldest work that was unfinished when last offered. Nothing is offered meanwhile.
    pub fn with_oldest<R>(&self, look: impl FnOnce(Option<&W>) -> R) -> R {
        look(held(self.waiting.lock()).first().map(|entry| &entry.1))
    }

    /// Takes every signal out, with its work if it is lent.
    pub fn empty(&self) -> Vec<(S, Option<W>)> {
        let mut waiting = held(self.waiting.lock());
        let shared = &mut *held(self.shared.lock());
        let lent = waiting.drain(..).chain(shared.lent.drain(..)).map(|it| (it.0, Some(it.1)));
        lent.chain(shared.free.drain(..).map(|signal| (signal, None))).collect()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn work_that_finishes_passes_work_that_does_not_and_signals_are_reused() {
        let (pool, mut made) = (Pool::new(), 0..);
        pool.lend("stuck", || made.next());
        for _ in 0..100 {
            assert_eq!(pool.lend("quick", || made.next()).unwrap().0, 1);
            assert_eq!(pool.collect(2, |_, &work| work == "quick"), 1);
        }
        assert_eq!(pool.empty(), [(0, Some("stuck")), (1, None)]);
    }
}

#[cfg(all(test, loom))]
mod tests {
    use std::sync::Arc;

    use loom::thread;
    use rocinstr_core::sync::atomic::{AtomicUsize, Ordering::*};

    use super::*;

    /// A signal is zero while armed, and then holds the number of the work that finished it.
    struct Model {
        pool: Pool<usize, usize>,
        signals: [AtomicUsize; 2],
    }

    impl Model {
        fn collect(&self) -> Vec<usize> {
            let mut recorded = Vec::new();
            self.pool.collect(usize::MAX, |signal, &work| {
                let stamp = self.signals[signal].load(Acquire);
                if stamp != 0 {
                    assert_eq!(stamp, work, "a stamp from other work");
                    self.signals[signal].store(0, Relaxed);
                    recorded.push(work);
                }
                stamp != 0
            });
            recorded
        }
    }

    #[test]
    fn loom_each_launch_is_recorded_once_and_no_signal_is_lent_twice() {
        loom::model(|| {
            let model = Arc::new(Model { pool: Pool::new(), signals: Default::default() });
            let collectors = [(); 2].map(|()| {
                let model = Arc::clone(&model);
                thread::spawn(move || model.collect())
            });
            let mut made = 0..2;
            for work in [1, 2] {
                let (signal, _) = model.pool.lend(work, || made.next()).unwrap();
                assert_eq!(model.signals[signal].load(Relaxed), 0, "lent before it was rearmed");
                model.signals[signal].store(work, Release);
            }
            let mut recorded = collectors.map(|it| it.join().unwrap()).concat();
            recorded.extend(model.collect());
            recorded.sort_unstable();
            assert_eq!(recorded, [1, 2]);
        });
    }
}
