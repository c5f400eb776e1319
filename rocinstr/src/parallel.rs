//! Carrying a context through rayon's parallel iterators.

use crate::Context;
use rayon::iter::plumbing::{Consumer, Folder, Reducer, UnindexedConsumer};
use rayon::iter::plumbing::{Producer, ProducerCallback};
use rayon::iter::{IndexedParallelIterator, ParallelIterator};

/// Adds [`in_context`](ParallelContext::in_context) to rayon's parallel iterators.
pub trait ParallelContext: ParallelIterator {
    /// Runs the closures of the steps that follow as [`Context::run`] does: under the spans that
    /// are open here, whichever thread takes them.
    ///
    /// ```
    /// use rayon::prelude::*;
    /// use rocinstr::ParallelContext;
    ///
    /// let sum: u64 = (0..100_u64).into_par_iter().in_context().map(|n| n * n).sum();
    /// ```
    #[inline]
    fn in_context(self) -> InContext<Self> {
        InContext { inner: self, context: Context::current() }
    }
}

impl<I: ParallelIterator> ParallelContext for I {}

/// A parallel iterator whose work is done in a [`Context`].
#[derive(Clone, Debug)]
#[must_use = "a parallel iterator does nothing until it is consumed"]
pub struct InContext<I> {
    inner: I,
    context: Context,
}

/// One of the parts that rayon splits an iterator's work into.
struct Part<T>(T, Context);

impl<I: ParallelIterator> ParallelIterator for InContext<I> {
    type Item = I::Item;

    fn drive_unindexed<C: UnindexedConsumer<I::Item>>(self, consumer: C) -> C::Result {
        self.inner.drive_unindexed(Part(consumer, self.context))
    }

    fn opt_len(&self) -> Option<usize> {
        self.inner.opt_len()
    }
}

impl<I: IndexedParallelIterator> IndexedParallelIterator for InContext<I> {
    fn len(&self) -> usize {
        self.inner.len()
    }

    fn drive<C: Consumer<I::Item>>(self, consumer: C) -> C::Result {
        self.inner.drive(Part(consumer, self.context))
    }

    fn with_producer<C: ProducerCallback<I::Item>>(self, callback: C) -> C::Output {
        self.inner.with_producer(Part(callback, self.context))
    }
}

impl<T, C: ProducerCallback<T>> ProducerCallback<T> for Part<C> {
    type Output = C::Output;

    fn callback<P: Producer<Item = T>>(self, producer: P) -> C::Output {
        self.0.callback(Part(producer, self.1))
    }
}

impl<P: Producer> Producer for Part<P> {
    type Item = P::Item;
    type IntoIter = Items<P::IntoIter>;

    fn into_iter(self) -> Self::IntoIter {
        Items { items: self.0.into_iter(), _entered: self.1.take_over() }
    }

    fn min_len(&self) -> usize {
        self.0.min_len()
    }

    fn max_len(&self) -> usize {
        self.0.max_len()
    }

    fn split_at(self, index: usize) -> (Self, Self) {
        let (left, right) = self.0.split_at(index);
        (Part(left, self.1), Part(right, self.1))
    }

    fn fold_with<F: Folder<P::Item>>(self, folder: F) -> F {
        self.1.run(|| self.0.fold_with(folder))
    }
}

/// A part's items, for steps such as `zip` and `enumerate` that take them one by one. The context
/// is entered for as long as they do.
struct Items<I> {
    items: I,
    _entered: crate::Entered,
}

impl<I: Iterator> Iterator for Items<I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        self.items.next()
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.items.size_hint()
    }

    #[inline]
    fn nth(&mut self, index: usize) -> Option<I::Item> {
        self.items.nth(index)
    }
}

impl<I: DoubleEndedIterator> DoubleEndedIterator for Items<I> {
    #[inline]
    fn next_back(&mut self) -> Option<I::Item> {
        self.items.next_back()
    }
}

impl<I: ExactSizeIterator> ExactSizeIterator for Items<I> {}

impl<T, C: Consumer<T>> Consumer<T> for Part<C> {
    type Folder = Part<C::Folder>;
    type Reducer = Part<C::Reducer>;
    type Result = C::Result;

    fn split_at(self, index: usize) -> (Self, Self, Self::Reducer) {
        let (left, right, reducer) = self.0.split_at(index);
        (Part(left, self.1), Part(right, self.1), Part(reducer, self.1))
    }

    fn into_folder(self) -> Self::Folder {
        Part(self.1.run(|| self.0.into_folder()), self.1)
    }

    fn full(&self) -> bool {
        self.0.full()
    }
}

impl<T, C: UnindexedConsumer<T>> UnindexedConsumer<T> for Part<C> {
    fn split_off_left(&self) -> Self {
        Part(self.0.split_off_left(), self.1)
    }

    fn to_reducer(&self) -> Self::Reducer {
        Part(self.0.to_reducer(), self.1)
    }
}

impl<T, F: Folder<T>> Folder<T> for Part<F> {
    type Result = F::Result;

    fn consume(self, item: T) -> Self {
        Part(self.1.run(|| self.0.consume(item)), self.1)
    }

    fn consume_iter<I: IntoIterator<Item = T>>(self, items: I) -> Self {
        Part(self.1.run(|| self.0.consume_iter(items)), self.1)
    }

    fn complete(self) -> F::Result {
        self.1.run(|| self.0.complete())
    }

    fn full(&self) -> bool {
        self.0.full()
    }
}

impl<T, R: Reducer<T>> Reducer<T> for Part<R> {
    fn reduce(self, left: T, right: T) -> T {
        self.1.run(|| self.0.reduce(left, right))
    }
}
