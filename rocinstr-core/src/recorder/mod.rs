//! The process's recorder. It starts at the first event, and every function here may be called
//! from any thread at any time: none fails or panics, and with recording off each does nothing.
//!
//! Events made while the recorder is itself at work on the thread, as from a signal handler,
//! are counted and dropped.

mod ancestry;
mod attribution;
mod c_names;
mod environment;
mod family;
mod guard;
mod headroom;
mod inference;
mod labels;
mod launcher;
mod launches;
mod liveness;
mod message;
mod names;
mod nesting;
mod process;
mod pushed;
#[cfg(feature = "read")]
mod recent;
mod reentry;
mod relay;
mod run_folder;
mod session;
mod switch;
mod tap;
mod thread;

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use crate::clock::{self, Ticks};
use crate::format::{self, Definition, Id, Lost, Mode};
pub use crate::os::{disk::free_space, without_write_signals};
use crate::settings::Settings;
pub use crate::writer::Phase;
pub use crate::writer::{BYTES, Captured, Estimate, FLOPS, Flight, Frame, Launch, Origin, Task};
use crate::writer::{Lane, guard_pointer, stack_pointer};
use crate::{Site, Value};
pub use c_names::{NamedInC, c_name};
pub use environment::set_variable;
pub use guard::guard;
pub use headroom::{has_memory, has_memory_for_chores};
pub use labels::Fields;
pub use launcher::is_launcher;
pub use launches::{capture, is_owned_by_place, land, light_place, take_off};
pub use message::{debug, say, setting};
pub use nesting::nesting;
pub use process::{describe as describe_process, wall_clock};
pub use pushed::{Pushed, Ranges};
#[cfg(feature = "read")]
pub use recent::save_recent;
pub use reentry::{conclude, enter_again, leave_slice, leave_stray, lengthen};
pub use relay::{RELAY, Relay};
pub use run_folder::{Home, create_journal_file, home_of_rank};
pub use session::{Finished, finish, has_disk_for, usage_so_far, watch_forks};
pub use session::{phase, stay_loaded};
pub use switch::{mode, set};
pub use tap::{Tap, tap};
pub use thread::{is_unobserved, unobserved};
use thread::{with_lane, with_lane_for};

/// A kernel, copy or fill, as a back end reports it.
pub type Work = format::Work<Ticks, Launch>;

/// Starts a span. `None` if it is not recorded.
#[inline(always)]
pub fn enter(site: &'static Site) -> Option<Frame> {
    if site.is_off() { None } else { enter_site(site, stack_pointer()) }
}

/// As [`enter`], inlined into a function whose guard ends the span before it returns. In mode
/// `light`, only these spans may be timed by sample.
#[inline(always)]
pub fn enter_guarded(site: &'static Site) -> Option<Frame> {
    if site.is_off() { None } else { enter_annotation(site, guard_pointer()) }
}

#[inline(never)]
fn enter_site(site: &'static Site, pointer: usize) -> Option<Frame> {
    with_lane_for(site, |lane| lane.enter_at(site, clock::now(), pointer))?
}

#[inline(never)]
fn enter_annotation(site: &'static Site, pointer: usize) -> Option<Frame> {
    with_lane_for(
        site,
        #[inline(always)]
        |lane| match lane.may_skip_calls() {
            true => lane.enter_light(site, pointer),
            false => lane.enter_at(site, clock::now(), pointer),
        },
    )?
}

/// Ends a span, on the thread that started it. Spans may end in any order.
#[inline(never)]
pub fn leave(frame: Frame) {
    if frame.is_light() {
        return leave_light(frame);
    }
    let now = clock::now();
    thread::with_lane_if_any(|lane| lane.leave(frame, now));
}

#[inline(never)]
fn leave_light(frame: Frame) {
    thread::with_lane_if_any(|lane| lane.leave_light(frame));
}

/// Gives the innermost span values for its site's fields, from the one at `first`.
pub fn fields(first: usize, values: &[Value]) {
    fields_inlined(first, values);
}

/// As [`fields`], for values whose count and kinds the compiler knows: quicker, but more code.
#[inline(always)]
pub fn fields_inlined(first: usize, values: &[Value]) {
    let written = with_lane(
        #[inline(always)]
        |lane| lane.fields(first, values),
    );
    if written.is_some() {
        tap::tell(|tap| tap.fields(first, values));
    }
}

/// Gives the innermost span a value of a metric, such as [`BYTES`].
pub fn measure(metric: &'static Site, value: f64) {
    with_lane(|lane| lane.measure(None, metric, value));
}

/// As [`measure`], for an open span that may not be the innermost.
pub fn measure_in(frame: Frame, metric: &'static Site, value: f64) {
    with_lane(|lane| lane.measure(Some(frame), metric, value));
}

/// Whether the site records. Ask before working out a counter's value or a mark's fields.
#[inline]
pub fn is_on(site: &'static Site) -> bool {
    !site.is_off() && (site.kept.load(Relaxed) || thread::decide(site))
}

/// Sets a counter.
pub fn counter(site: &'static Site, value: f64) {
    // The first use may turn the site off.
    if !site.is_off()
        && with_lane_for(site, |lane| lane.counter(site, value, clock::now())).is_some()
        && !site.is_off()
    {
        tap::tell(|tap| tap.counter(site, value));
    }
}

/// Marks a moment.
pub fn mark(site: &'static Site, values: &[Value]) {
    // The first use may turn the site off.
    if !site.is_off()
        && with_lane_for(site, |lane| lane.mark(site, values, clock::now())).is_some()
        && !site.is_off()
    {
        tap::tell(|tap| tap.mark(site, values));
    }
}

impl Task {
    /// Starts a poll. The site is of kind `Async` or `Kernel`.
    #[inline]
    pub fn resume(&mut self, site: &'static Site) -> Option<Frame> {
        if site.is_off() { None } else { self.resume_site(site) }
    }

    fn resume_site(&mut self, site: &'static Site) -> Option<Frame> {
        with_lane_for(site, |lane| lane.resume_at(self, site, clock::now(), stack_pointer()))?
    }

    /// Ends a poll.
    pub fn pause(&mut self, frame: Frame) {
        let now = clock::now();
        thread::with_lane_if_any(|lane| lane.pause(self, frame, now));
    }

    /// Ends the call, after its last poll or when it is dropped. Only the first time counts.
    #[inline]
    pub fn finish(&mut self, cancelled: bool) {
        if self.is_running() {
            self.finish_running(cancelled);
        }
    }

    /// As [`Task::finish`], straight after the last poll's pause, whose time it takes.
    pub fn complete(&mut self) {
        thread::with_lane_if_any(|lane| lane.finish(self, false, Ticks::default()));
    }

    fn finish_running(&mut self, cancelled: bool) {
        with_lane(|lane| lane.finish(self, cancelled, clock::now()));
    }
}

impl Origin {
    /// This thread's open spans.
    pub fn current() -> Self {
        thread::with_lane_if_any(|lane| lane.origin()).unwrap_or_default()
    }

    /// Until the frame is given to [`leave`], this thread's spans and launches belong under
    /// these. `None` if that changes nothing.
    pub fn enter(&self) -> Option<Frame> {
        if self.is_empty() {
            return None;
        }
        with_lane(|lane| lane.enter_origin_at(self, clock::now(), stack_pointer()))?
    }

    /// As [`Origin::enter`]; but the spans that are open on this thread pause meanwhile, unless
    /// they are these.
    pub fn take_over(&self) -> Option<Frame> {
        let enter = |lane: &mut Lane| lane.take_over_at(self, clock::now(), stack_pointer());
        // An empty stack is no reason to start the recorder.
        if self.is_empty() { thread::with_lane_if_any(enter)? } else { with_lane(enter)? }
    }
}

/// Notes that this thread is launching device work now.
pub fn launch() -> Launch {
    let Some(mut launch) = with_lane(|lane| lane.launch(clock::now())) else {
        return Launch::default();
    };
    attribution::find_owner(&mut launch);
    if let Some(stacks) = session::started().and_then(|session| session.stacks.as_ref()) {
        stacks.attach(&mut launch);
    }
    launch
}

/// Records finished device work.
pub fn device_work(work: &Work) {
    with_lane(|lane| lane.device_work(work, clock::now()));
    tap::tell(|tap| tap.device_work(work));
}

/// Counts finished device work whose time is known from a sample. Its own times are not read.
pub fn estimated_work(work: &Work, estimate: &Estimate) {
    with_lane(|lane| lane.estimated_work(work, estimate));
}

/// Records an allocation or a free that this thread is making now. Host memory has no device.
#[inline(always)]
pub fn memory(freed: bool, device: Option<Id>, address: u64, bytes: u64) {
    // A tensor library allocates for every kernel, so `light` has its usual case inline.
    let is_counted = RELAY.get().is_none()
        && thread::with_lane_if_any(|lane| lane.count_memory_here(freed, bytes)) == Some(true);
    if !is_counted {
        memory_of_any_owner(freed, device, address, bytes);
    }
}

#[inline(never)]
fn memory_of_any_owner(freed: bool, device: Option<Id>, address: u64, bytes: u64) {
    with_lane(|lane| {
        // With no event, the time is not needed.
        let is_timed = !lane.is_latest_mode(Mode::Light);
        let at = if is_timed { clock::now() } else { Ticks::default() };
        let mut launch = lane.launch(at);
        attribution::take_relayed(&mut launch);
        if !is_timed {
            lane.count_memory(freed, bytes, Some(launch));
            return;
        }
        let launch = Some(launch);
        lane.memory(&format::Memory { freed, at, launch, device, address, bytes }, at);
    });
}

/// Describes something for events to refer to. A forked child must describe it again.
pub fn define(definition: &Definition) -> Option<Id> {
    thread::session()?
        .journal
        .define(definition)
        .inspect(|id| tap::tell(|tap| tap.define(*id, definition)))
}

/// Adds a fact for the report to show.
pub fn note(topic: &str, text: &str) {
    define(&Definition::Note { topic: topic.into(), text: text.into() });
}

/// Counts things that were not recorded. `reason` names them in the plural, in 120 bytes.
pub fn lose(kind: Lost, count: u64) {
    if let Some(session) = (count > 0).then(thread::session).flatten() {
        session.journal.lose(kind, count);
    }
}

/// Counts one thing that there was no memory for, and the first time says that it ran out.
pub fn lose_to_memory(kind: Lost) {
    thread::session().inspect(|session| session.journal.lose_to_memory(kind));
}

/// Lists the program's sites, so that those never hit can be shown, and warns of filter
/// patterns that match none. It does not start the recorder.
pub fn catalogue(sites: impl IntoIterator<Item = &'static Site>) {
    let Some(session) = session::started() else { return };
    for site in sites {
        session.journal.site(site);
    }
    let mut known = Vec::new();
    if known.try_reserve_exact(session.journal.sites().count()).is_err() {
        return;
    }
    // Other threads may be adding sites.
    let sites = session.journal.sites().take(known.capacity());
    known.extend(sites.map(|site| (site.name(), site.info().category)));
    for pattern in session.settings.filter.unmatched(&known) {
        say(format_args!("ROCINSTR_FILTER: {pattern:?} matches no name or category"));
    }
}

/// The settings in force, starting the recorder if need be; `None` when nothing is recorded.
pub fn settings() -> Option<&'static Settings> {
    Some(thread::session()?.settings)
}

/// The run's folder, starting the recorder if need be; `None` when nothing is recorded.
pub fn run_dir() -> Option<&'static Path> {
    thread::session()?.path.parent()
}

/// This process's journal, if it has started one.
pub fn journal_path() -> Option<&'static Path> {
    Some(&session::started()?.path)
}

/// This process's rank, and a folder that the ranks of its launch alone use. It starts the
/// recorder if need be; `None` when nothing is recorded, or the launcher is not known.
pub fn meeting_place() -> Option<(u32, &'static Path)> {
    let home = &thread::session()?.home;
    home.rank.zip(home.meeting.as_deref())
}
