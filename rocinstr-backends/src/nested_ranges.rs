//! Showing our spans on a track whose ranges must end in reverse order, which ours need not.

use std::cell::Cell;
use std::num::NonZeroU64;

use rocinstr_core::recorder::Ranges;
use rocinstr_core::writer::MOST_SPLIT;

/// Names a span among its thread's. Later spans have greater ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Token(NonZeroU64);

impl Token {
    pub fn next() -> Self {
        thread_local!(static NEXT: Cell<NonZeroU64> = const { Cell::new(NonZeroU64::MIN) });
        Self(NEXT.replace(NEXT.get().saturating_add(1)))
    }
}

/// A range that is open on the track.
pub(crate) struct Mirrored<T> {
    token: Token,
    has_ended: bool,
    pub range: T,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Edge {
    Begin,
    End,
}

pub(crate) fn begin<T>(
    open: &mut Ranges<Mirrored<T>>,
    token: Token,
    mut range: T,
    mut show: impl FnMut(Edge, &mut T),
) {
    if open.len() == open.capacity() {
        make_room(open, &mut show);
    }
    show(Edge::Begin, &mut range);
    open.push(Mirrored { token, has_ended: false, range });
}

/// A range whose span has ended stays on the stack until the ranges above it end too. If spans keep
/// ending oldest first, that never happens and the stack grows without bound. So when it is full and
/// half of it has ended, we end those ranges now.
#[cold]
fn make_room<T>(open: &mut Ranges<Mirrored<T>>, show: impl FnMut(Edge, &mut T)) {
    let ended = open.iter().filter(|entry| entry.has_ended).count();
    let first = open.iter().position(|entry| entry.has_ended);
    if let Some(first) = first.filter(|_| 2 * ended >= open.len()) {
        split(open, first, show);
    }
}

/// Ends the ranges from `first` up, and begins again those whose spans go on.
fn split<T>(open: &mut Ranges<Mirrored<T>>, first: usize, mut show: impl FnMut(Edge, &mut T)) {
    open[first..].iter_mut().rev().for_each(|entry| show(Edge::End, &mut entry.range));
    let going_on: Ranges<_> = open.drain(first..).filter(|entry| !entry.has_ended).collect();
    for mut entry in going_on {
        show(Edge::Begin, &mut entry.range);
        open.push(entry);
    }
}

/// Ends the span's range, if it has one. Those above it end too, and begin again.
pub(crate) fn end<T>(
    open: &mut Ranges<Mirrored<T>>,
    token: Token,
    mut show: impl FnMut(Edge, &mut T),
) {
    if let Some(last) = open.last_mut().filter(|last| last.token == token) {
        show(Edge::End, &mut last.range);
        open.pop();
        while let Some(last) = open.last_mut().filter(|last| last.has_ended) {
            show(Edge::End, &mut last.range);
            open.pop();
        }
        return;
    }
    let Ok(at) = open.binary_search_by_key(&token, |entry| entry.token) else { return };
    open[at].has_ended = true;
    if open.len() - at > MOST_SPLIT + 1 {
        return;
    }
    let first = open[..at].iter().rposition(|entry| !entry.has_ended).map_or(0, |live| live + 1);
    split(open, first, show);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Begins `count` ranges and ends them in the order given: the edges after the beginnings.
    fn edges(count: usize, order: impl IntoIterator<Item = usize>) -> Vec<String> {
        let tokens: Vec<_> = (0..=count).map(|_| Token::next()).collect();
        let (mut open, mut edges) = (Ranges::new(), Vec::new());
        (0..count).for_each(|index| begin(&mut open, tokens[index], index, |_, _| {}));
        for index in order {
            end(&mut open, tokens[index], |edge, range| edges.push(format!("{edge:?} {range}")));
        }
        assert!(open.is_empty());
        edges
    }

    #[test]
    fn ranges_above_an_early_end_are_split() {
        assert_eq!(edges(2, [1, 0]), ["End 1", "End 0"]);
        assert_eq!(edges(2, [0, 1]), ["End 1", "End 0", "Begin 1", "End 1"]);
        assert_eq!(edges(1, [1, 0, 0]), ["End 0"]);
    }

    #[test]
    fn a_long_queue_of_ranges_takes_bounded_room() {
        let tokens: Vec<_> = (0..10_000).map(|_| Token::next()).collect();
        let (mut open, mut shown) = (Ranges::new(), Vec::new());
        let mut show = |edge, range: &mut usize| match edge {
            Edge::Begin => shown.push(*range),
            Edge::End => assert_eq!(shown.pop(), Some(*range)),
        };
        for index in 0..tokens.len() {
            begin(&mut open, tokens[index], index, &mut show);
            if let Some(oldest) = index.checked_sub(100) {
                end(&mut open, tokens[oldest], &mut show);
            }
            assert!(open.len() <= 400);
        }
        assert!(shown.ends_with(&Vec::from_iter(9_900..10_000)));
    }

    #[test]
    fn many_ends_in_the_wrong_order_take_linear_work() {
        let edges = edges(10_000, 0..10_000);
        let begins = edges.iter().filter(|edge| edge.starts_with("Begin")).count();
        assert_eq!((begins, edges.len()), (32 * 33 / 2, 10_000 + 32 * 33));
    }
}
