//! The thread that runs one device's counted kernels, one at a time, on a side queue.
//!
//! In the program's queue the kernel is replaced by barriers:
//!
//! | packet | waits for | then |
//! |---|---|---|
//! | 1 | all before it | fires `ready`, and the thread submits the kernel |
//! | 2 | `done`, which the side queue fires | fires the program's own signal, if the kernel had one |
//! | 3 | all before it | fires `passed`, so no packet names our signals any more |

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rocinstr_core::clock;
use rocinstr_core::format::Lost;
use rocinstr_core::os::signal_mask;
use rocinstr_core::recorder::{self, Work};
use rocinstr_core::sync::lock;

use super::catalog::Catalog;
use super::patience::Watch;
use super::service::{self, Records, Service};
use super::side_queue::{self, Mask, SideQueue, barrier_on};
use super::turns::{Admission, Turn, Turns};
use crate::amd::sys::{Agent, Packet, Signal};
use crate::amd::trace::finished::Launched;
use crate::amd::trace::router::{Dispatch, MOVED};
use crate::amd::trace::{queues, sdk};
use crate::gpu::counters::{Error, Ticket};

/// The SDK's values trail the end of a kernel.
const PATIENCE_FOR_VALUES: Duration = Duration::from_secs(5);

/// False once the process is ending, and the SDK about to be torn down. Held while it is called.
static MAY_COUNT: Mutex<bool> = Mutex::new(true);

pub struct Runner {
    pub turns: Arc<Turns>,
    jobs: Sender<Job>,
}

struct Job {
    kernel: Packet,
    launched: Launched,
    /// The id of the program's queue, and its compute units.
    queue: u64,
    mask: Option<Mask>,
    catalog: &'static Catalog,
    ticket: Ticket,
    turn: Turn,
    signals: Signals,
}

#[derive(Clone, Copy)]
struct Signals {
    ready: Signal,
    done: Signal,
    passed: Signal,
}

struct Worker {
    service: &'static Service,
    turns: Arc<Turns>,
    counted: SideQueue,
    /// For the kernels that are left at exit, which the program may still wait for.
    plain: Option<SideQueue>,
}

/// The kernels that are still queued will run uncounted.
pub fn stop_counting() {
    *lock(&MAY_COUNT) = false;
}

impl Runner {
    pub fn start(service: &'static Service, agent: Agent) -> Result<Self, Error> {
        service.start()?;
        let turns = Arc::new(Turns::new(agent)?);
        let ((jobs, taken), (tell, told)) = (mpsc::channel(), mpsc::channel());
        let workers_turns = Arc::clone(&turns);
        // The queue is made on that thread too. The SDK waits for a packet as it makes one, and the
        // runtime would hold that packet back if it came from inside a launch.
        let work = move || {
            sdk::claim_thread();
            let made = SideQueue::counted(agent, service.queues);
            let _ = tell.send(made.as_ref().err().copied());
            if let Ok(counted) = made {
                Worker { service, turns: workers_turns, counted, plain: None }.serve(&taken);
            }
        };
        let thread = thread::Builder::new().name("rocinstr count".into());
        signal_mask::blocked(|| thread.spawn(move || recorder::guard(work)))
            .map_err(|error| format!("no thread can be started: {error}"))?;
        match told.recv() {
            Ok(None) => Ok(Self { turns, jobs }),
            failure => Err(format!("no queue can be made for counting ({failure:x?})").into()),
        }
    }

    /// Has the kernel counted, and writes the packets that stand in for it. If that cannot be, it
    /// gives the reason to the ticket, and the caller must send the kernel on.
    pub fn take(
        &self,
        admission: &Admission,
        dispatch: &Dispatch,
        (catalog, ticket): (&'static Catalog, Ticket),
        out: &mut Vec<Packet>,
    ) -> bool {
        let refuse = |ticket: Ticket, reason| ticket.finish(Err(Error::NotCounted(reason)), None);
        let Some(signals) = Signals::new() else {
            refuse(ticket, "the runtime makes no more signals");
            return false;
        };
        let Some(turn) = admission.take_turn() else {
            signals.destroy();
            refuse(ticket, "a kernel of another stream did not end, so it could not run alone");
            return false;
        };
        let kernel = *dispatch.packet;
        out.extend([
            Packet::barrier(Packet::FENCED, signals.ready),
            barrier_on(signals.done, kernel.completion_signal),
            Packet::barrier(Packet::IN_ORDER, signals.passed),
        ]);
        let launched = *dispatch.launched;
        // SAFETY: the queue is calling us.
        let (queue, mask) = (dispatch.queue_id, unsafe { side_queue::mask_of(dispatch.queue) });
        // The thread never ends, so it takes the job.
        let _ =
            self.jobs.send(Job { kernel, launched, queue, mask, catalog, ticket, turn, signals });
        true
    }
}

impl Signals {
    fn new() -> Option<Self> {
        Some(Self { ready: Signal::new()?, done: Signal::new()?, passed: Signal::new()? })
    }

    fn destroy(self) {
        [self.ready, self.done, self.passed].into_iter().for_each(Signal::destroy);
    }
}

impl Worker {
    fn serve(&mut self, jobs: &Receiver<Job>) {
        for job in jobs {
            let outcome = recorder::guard(|| self.run(&job));
            let Job { catalog, ticket, turn, launched, .. } = job;
            recorder::guard(|| {
                let (records, work) = outcome.unwrap_or((Err("rocinstr failed"), None));
                let decode = |it: Records| catalog.decode(ticket.schedule(), it.values.into_iter());
                let samples = records.map(decode).map_err(Error::NotCounted);
                ticket.finish(samples, work);
                recorder::land(launched.flight);
            });
            self.turns.end(turn);
        }
    }

    /// Gives the kernel's values, and its times if it ran.
    fn run(&mut self, job: &Job) -> (Result<Records, &'static str>, Option<Work>) {
        let Signals { ready, done, passed } = job.signals;
        if !self.wait(ready, Some(job.queue)) {
            recorder::lose(Lost::QueueDestroyed, 1);
            return (Err("its queue was destroyed"), None);
        }
        let submitted = clock::now();
        let records = self.submit(job);
        lock(&MOVED).insert(job.queue, job.launched);
        self.wait(done, None);
        lock(&MOVED).remove(&job.queue);
        let seen_done = clock::now();
        let is_alone = self.turns.is_alone(&job.turn);
        if self.wait(passed, Some(job.queue)) {
            job.signals.destroy();
        }
        let Some(records) = records else {
            recorder::lose(Lost::WorkUnfinished, 1);
            return (Err("the process ended first"), None);
        };
        let records = records.recv_timeout(PATIENCE_FOR_VALUES).ok();
        let times = records.as_ref().and_then(|it| self.service.api.to_ticks(it.times?));
        let (start, end) = times.unwrap_or((submitted, seen_done));
        let records = match records {
            Some(records) if is_alone => Ok(records),
            Some(_) => Err("it did not end while other streams waited, so they were let run"),
            None => Err("rocprofiler-sdk gave no values"),
        };
        (records, recorder::settings().map(|_| Work { start, end, ..job.launched.work }))
    }

    /// `None` if the kernel runs uncounted.
    fn submit(&mut self, job: &Job) -> Option<Receiver<Records>> {
        let run = |queue: &mut SideQueue| queue.run(&job.kernel, job.mask, job.signals.done);
        let may_count = lock(&MAY_COUNT);
        if *may_count {
            let config = job.catalog.passes(job.ticket.schedule()).configs[job.ticket.pass()];
            return Some(service::count(config, || run(&mut self.counted)));
        }
        if self.plain.is_none() {
            self.plain = SideQueue::plain(self.turns.agent, self.service.queues).ok();
        }
        run(self.plain.as_mut().unwrap_or(&mut self.counted));
        None
    }

    /// Waits for a signal. False if the queue that would fire it has been destroyed.
    fn wait(&self, signal: Signal, queue: Option<u64>) -> bool {
        let mut watch = Watch::new();
        while !signal.is_done() {
            if queue.is_some_and(|queue| !queues::follows(queue)) {
                return signal.is_done();
            }
            self.turns.relieve(&mut watch);
            watch.pause();
        }
        true
    }
}
