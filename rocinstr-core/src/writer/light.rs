//! Mode `light`: a call path that is hot and short is counted in full, and timed by sample.
//!
//! A call that is skipped reads no clock. It moves the lane's time on by what such calls have lately
//! taken, and the caller gets what is left at the next real event. So the totals stay consistent, and
//! only grow, with no help from the reader.
//!
//! A mean says little if a few long calls hold much of the time. So a long call, found by a sample or
//! by the [`Beat`](super::beat::Beat), has the calls after it timed for a while. Where such calls
//! hold more than a tenth of the time, that never ends.

use super::lane::{Frame, Lane, SAMPLED, SKIPPED, SLOW, add};
use super::node::{Key, Node, address};
use crate::format::cell::{self, Cell, estimate, node};
use crate::format::{Mode, Ticks, word};
use crate::os::Chore;
use crate::sync::own::Ordering::Relaxed;
use crate::{Site, clock};

/// To time this many calls costs a few milliseconds in all.
const HOT_CALLS: u64 = 1 << 18;
/// Timing adds under 1% to a longer call.
const SHORT_NS: u64 = 1000;
/// The mean number of calls from one sample to the next. Each is drawn anew, to meet every phase
/// of a loop.
const STRIDE: u64 = 128;
/// Samples that are further apart than this save less than the beat's thread costs.
const DENSE_NS: u64 = 400_000;
/// A call that ends this long after a beat is long. The beat's thread alone can hold it up for less.
const PAST_BEAT_NS: u64 = 50_000;
/// The most calls that long ones can have timed in advance.
const MOST_TIMED: u64 = 1 << 24;
/// The bits after the point in [`CREDIT`] and [`MEAN`]. Some machines' ticks are longer than a call.
const FRACTION: u32 = 16;
/// Tells a sampler's key from that of its node.
const SAMPLER: usize = 4;

// The words of an [`estimate`] that only its lane uses.
/// Calls are skipped until their count reaches this.
const UNTIL: usize = 5;
/// The self time that each of them is given.
const CREDIT: usize = 6;
/// That many calls are to be timed before the next sample.
const TO_TIME: usize = 7;
/// In the second cell: a moving mean of the samples' self times.
const MEAN: usize = 0;
/// At the latest sample: the time, the count of skipped calls, and the node's self time.
const SAMPLED_AT: usize = 1;
const SKIPPED_BEFORE: usize = 2;
const SELF_BEFORE: usize = 3;
/// When the sample that is open began.
const BEGAN_AT: usize = 4;

/// What a lane knows of one node's samples. It is kept in the index, as a node below that one.
#[derive(Clone, Copy)]
struct Sampler(&'static Node);

impl Sampler {
    #[inline(always)]
    fn get(self, word: usize) -> u64 {
        self.0.cell[word].load(Relaxed)
    }

    fn set(self, word: usize, value: u64) {
        self.0.cell[word].store(value, Relaxed);
    }

    fn second_cell(self) -> &'static Cell {
        self.0.second_cell.unwrap_or(self.0.cell)
    }

    /// Skips no more calls until `count` more have been timed.
    fn time_next(self, count: u64) {
        self.set(UNTIL, self.get(estimate::SKIPPED));
        self.set(TO_TIME, self.get(TO_TIME).saturating_add(count).min(MOST_TIMED));
    }
}

/// All that a skipped call writes to. Through the index, it would wait for a hash and a chain of
/// loads before it could start.
#[derive(Clone, Copy)]
struct Shortcut {
    /// The caller's node, and the site.
    key: Key,
    estimate: &'static Cell,
    node: &'static Node,
    totals: &'static Cell,
}

/// Those of a lane's latest skipped calls.
#[derive(Default)]
pub(super) struct Shortcuts([Option<Shortcut>; 32]);

impl Shortcuts {
    #[inline(always)]
    fn slot(&mut self, (caller, site): Key) -> &mut Option<Shortcut> {
        &mut self.0[((caller >> 7) ^ (site >> 6)) % self.0.len()]
    }
}

impl Lane {
    #[inline(always)]
    pub(super) fn is_light(&self) -> bool {
        self.events.stretch.is(Mode::Light)
    }

    #[inline(always)]
    #[cfg_attr(all(loom, test), allow(dead_code))]
    pub(crate) fn may_skip_calls(&self) -> bool {
        self.has_samplers && self.is_light()
    }

    /// As [`Lane::enter_at`], reading the clock only if need be. End it with [`Lane::leave_light`]
    /// if its frame [is light](Frame::is_light).
    #[inline(always)]
    pub(crate) fn enter_light(&mut self, site: &'static Site, pointer: usize) -> Option<Frame> {
        let key = (address(self.top), address(site));
        let shortcut = self.shortcuts.slot(key).filter(|it| it.key == key);
        shortcut.and_then(|it| self.skip(it, pointer)).or_else(|| self.time(site, pointer))
    }

    #[inline(always)]
    fn skip(&mut self, to: Shortcut, pointer: usize) -> Option<Frame> {
        let [skipped, until, credit] =
            [estimate::SKIPPED, UNTIL, CREDIT].map(|word| to.estimate[word].load(Relaxed));
        if skipped >= until || self.has_missed_a_beat() || !self.has_room() {
            return None;
        }
        to.estimate[estimate::SKIPPED].store(skipped + 1, Relaxed);
        // The fractions of ticks add up from call to call.
        let ticks = (skipped.wrapping_mul(credit) % (1 << FRACTION) + credit) >> FRACTION;
        let (frame, start) = (self.new_frame(SKIPPED), self.last);
        self.push(self.depth + 1, to.node, frame.token(), pointer, start);
        add(&to.totals[node::CALLS], 1);
        self.spend_until(start + ticks, ticks, self.cell, to.totals);
        Some(frame)
    }

    /// As [`Lane::skip`], for a call that has no shortcut yet, or has lost it to another.
    #[inline(always)]
    fn skip_by(&mut self, sampler: Sampler, site: &Site, pointer: usize) -> Option<Frame> {
        let (key, node) = ((address(self.top), address(site)), sampler.0.parent?);
        let shortcut = Shortcut { key, estimate: sampler.0.cell, node, totals: node.cell };
        *self.shortcuts.slot(key) = Some(shortcut);
        self.skip(shortcut, pointer)
    }

    #[inline(always)]
    fn has_missed_a_beat(&self) -> bool {
        self.journal.beat.latest() > self.last
    }

    #[inline(never)]
    fn time(&mut self, site: &'static Site, pointer: usize) -> Option<Frame> {
        let sampler = self.index.get((self.top.scope, address(site) | SAMPLER)).map(Sampler);
        if let frame @ Some(_) = sampler.and_then(|it| self.skip_by(it, site, pointer)) {
            return frame;
        }
        match sampler {
            Some(it) if it.get(TO_TIME) == 0 => return self.sample(it, site, pointer),
            Some(it) => it.set(TO_TIME, it.get(TO_TIME) - 1),
            None => {}
        }
        self.enter_timed(site, pointer)
    }

    /// Keeps off the slow path, whose time would be this call's.
    #[inline(always)]
    fn enter_timed(&mut self, site: &'static Site, pointer: usize) -> Option<Frame> {
        let now = clock::now().0.max(self.last);
        if self.is_in_skipped_call() && now - self.last < word::SHORT_TICKS {
            self.spend_in_timed_caller(now - self.last);
        }
        self.enter_at(site, Ticks(now), pointer)
    }

    #[inline(never)]
    fn sample(&mut self, sampler: Sampler, site: &'static Site, pointer: usize) -> Option<Frame> {
        if sampler.get(estimate::SKIPPED) < sampler.get(UNTIL) {
            // Only the beat held it up. As a sample, it would stand for calls after a pause.
            self.advance(clock::now());
            if self.is_light()
                && let Some(frame) = self.skip_by(sampler, site, pointer)
            {
                return Some(frame);
            }
        }
        let before = sampler.0.parent?.cell[node::SELF_TICKS].load(Relaxed);
        sampler.second_cell()[SELF_BEFORE].store(before, Relaxed);
        let frame = self.enter_timed(site, pointer)?;
        self.innermost().token |= SAMPLED;
        // This path is cold, so the sample starts after it.
        sampler.second_cell()[BEGAN_AT].store(clock::now().0, Relaxed);
        Some(frame.marked(SAMPLED))
    }

    #[inline(always)]
    pub(crate) fn leave_light(&mut self, frame: Frame) {
        let (depth, last, totals, open) = (self.depth, self.last, self.top.cell, *self.innermost());
        if open.token == frame.token()
            && open.token & SKIPPED != 0
            && !self.has_missed_a_beat()
            && self.is_light()
        {
            add(&totals[node::ENDED], 1);
            self.drop_innermost(depth, open.slot, totals, last);
        } else {
            self.leave_by_clock(frame);
        }
    }

    #[inline(never)]
    fn leave_by_clock(&mut self, frame: Frame) {
        let (now, open) = (clock::now(), *self.innermost());
        let is_sample = open.token == frame.token() && open.token & SAMPLED != 0;
        let Some(sampler) = self.sampler_of(open.node).filter(|_| is_sample) else {
            self.advance(now);
            return self.leave(frame, now);
        };
        let (start, began) = (open.start(), sampler.second_cell()[BEGAN_AT].load(Relaxed));
        self.close(frame, now, word::END);
        let whole = self.last.saturating_sub(start);
        let in_callees = whole.saturating_sub(
            open.node.cell[node::SELF_TICKS]
                .load(Relaxed)
                .wrapping_sub(sampler.second_cell()[SELF_BEFORE].load(Relaxed)),
        );
        self.learn(sampler, open.node, now.0.saturating_sub(began), in_callees);
        // The lane's time has run ahead of the clock, which must catch up.
        if start > began {
            sampler.set(CREDIT, 0);
        }
    }

    fn sampler_of(&self, node: &Node) -> Option<Sampler> {
        self.has_samplers.then(|| self.index.get((node.key.0, node.key.1 | SAMPLER)))?.map(Sampler)
    }

    /// Takes in a sample that has just ended, and plans the calls up to the next.
    fn learn(&mut self, sampler: Sampler, node: &'static Node, length: u64, in_callees: u64) {
        let (words, skipped) = (sampler.second_cell(), sampler.get(estimate::SKIPPED));
        let replace = |word: usize, value: u64| {
            let before = words[word].load(Relaxed);
            words[word].store(value, Relaxed);
            value.wrapping_sub(before)
        };
        let (stood_for, elapsed) =
            (replace(SKIPPED_BEFORE, skipped), replace(SAMPLED_AT, self.last));
        if self.is_long(length) {
            self.doubt(sampler, stood_for.saturating_mul(length));
            return self.offer_call(node, length);
        }
        let clock = sampler.get(estimate::CLOCK_TICKS);
        self.count_sample(node, length.saturating_sub(clock), stood_for + 1);
        let mean = words[MEAN].load(Relaxed) as i64;
        let surprise = (length.saturating_sub(clock + in_callees) << FRACTION) as i64 - mean;
        let mean = (mean + surprise / 16) as u64;
        words[MEAN].store(mean, Relaxed);
        let error = surprise as f64 * (stood_for as f64 / f64::from(1 << FRACTION));
        let variance = f64::from_bits(sampler.get(estimate::VARIANCE)) + error * error;
        sampler.set(estimate::VARIANCE, variance.to_bits());

        let beat = &self.journal.beat;
        if self.journal.ns(elapsed) < DENSE_NS && beat.want() {
            beat.start_thread();
        }
        if !beat.is_running() {
            return sampler.time_next(STRIDE);
        }
        let random = (self.last ^ skipped).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        sampler.set(UNTIL, skipped + STRIDE / 2 + random % STRIDE);
        sampler.set(CREDIT, mean);
    }

    /// A long call was found. Those like it that were not may have taken `ticks`, or else about a beat.
    fn doubt(&self, sampler: Sampler, ticks: u64) {
        let ns = self.journal.ns(ticks).min(estimate::BEAT_NS);
        add(&sampler.0.cell[estimate::DOUBT_NS], 2 * ns);
    }

    /// Looks at a node now and then, and after each of its long calls.
    pub(super) fn consider_sampling(&mut self, node: &'static Node, length: u64) {
        match self.sampler_of(node) {
            Some(sampler) if self.is_long(length) => {
                let [calls, total] =
                    [node::ENDED, node::SLICE_TICKS].map(|it| node.cell[it].load(Relaxed));
                let timed_call = total / calls.max(1) + 2 * sampler.get(estimate::CLOCK_TICKS);
                sampler.time_next(length.saturating_mul(10) / timed_call.max(1));
            }
            Some(_) => {}
            None => drop(self.add_sampler(node)),
        }
    }

    fn add_sampler(&mut self, node: &'static Node) -> Option<()> {
        let [calls, total, own] = [node::ENDED, node::SLICE_TICKS, node::SELF_TICKS]
            .map(|it| node.cell[it].load(Relaxed));
        // A future's polls are not calls, and a recursive or folded node may be open twice.
        let is_plain =
            node.path.is_some() && node.second_cell.is_none() && !node.recursive && !node.is_folded;
        (is_plain && calls >= HOT_CALLS && self.journal.ns(total / calls) <= SHORT_NS)
            .then_some(())?;
        let clock = clock::cost(|| clock::now().0);
        let (key, fields) = ((node.key.0, node.key.1 | SAMPLER), [(estimate::CLOCK_TICKS, clock)]);
        let sampler = self.insert_cells(key, (cell::ESTIMATE, node.id.0), 2, &fields, |it| {
            Node { parent: Some(node), ..it }
        })?;
        let mean = (own / calls).saturating_sub(clock) << FRACTION;
        Sampler(sampler).second_cell()[MEAN].store(mean, Relaxed);
        self.has_samplers = true;
        Some(())
    }

    /// Whether the innermost span is a skipped call that nothing has disturbed.
    #[inline(always)]
    pub(super) fn is_in_skipped_call(&mut self) -> bool {
        self.innermost().token & (SKIPPED | SLOW) == SKIPPED
    }

    /// A real event has come in a skipped call, which has had its time. So the time since the last
    /// event is that of the nearest caller which is timed, unless the beat shows a long call.
    #[cold]
    #[inline(never)]
    pub(super) fn spend_in_skipped_call(&mut self, ticks: u64) {
        let (now, beat) = (self.last.wrapping_add(ticks), self.journal.beat.latest());
        let is_own = self.journal.ns(ticks) > 2 * estimate::BEAT_NS
            || beat > self.last && self.journal.ns(now.saturating_sub(beat)) >= PAST_BEAT_NS;
        let Some(sampler) = self.sampler_of(self.top).filter(|_| is_own) else {
            return self.spend_in_timed_caller(ticks);
        };
        self.doubt(sampler, STRIDE.saturating_mul(ticks));
        self.spend_until(now, ticks, self.cell, self.top.cell);
    }

    #[inline(always)]
    fn spend_in_timed_caller(&mut self, ticks: u64) {
        let mut at = self.depth;
        while self.stack[at].token & (SKIPPED | SLOW) == SKIPPED {
            add(&self.stack[at].slot[cell::stack::START], ticks);
            at -= 1;
        }
        let now = self.last.wrapping_add(ticks);
        self.spend_until(now, ticks, self.cell, self.stack[at].node.cell);
    }
}
