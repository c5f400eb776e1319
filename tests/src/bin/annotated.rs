//! The programs that `tests/annotations.rs` and `tests/components.rs` run, one for each argument.

use rocinstr::bundle::{Allocations, CpuClock, PeakRss};
use rocinstr::{Component, Context, Site, counter, future, kernel, mark, measure};
use rocinstr::{profile_kernel, register_component, span, trace};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, Waker};
use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(20);

static TRACE_ALLOCATOR: AtomicBool = AtomicBool::new(false);

struct TracedAllocator;

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for TracedAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let _span =
            TRACE_ALLOCATOR.load(Relaxed).then(|| span!("alloc", fields(n = layout.size())));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: TracedAllocator = TracedAllocator;

#[trace(category = "model")]
mod model {
    pub struct Layer<T>(pub T);

    impl<T> Layer<T> {
        pub fn forward(&self) {
            self.skipped();
            self.project(8);
        }

        #[trace(skip)]
        fn skipped(&self) {}

        #[profile_kernel(bytes = 12 * n, flops = n)]
        fn project(&self, n: usize) {}
    }

    impl Default for Layer<u8> {
        #[cfg_attr(all(), trace(name = "fresh", category = "set-up"))]
        fn default() -> Self {
            Self(0)
        }
    }

    pub fn never_called() {}
}

#[trace(fields(rows, ratio = 0.5, ok = true, text, shape = ?[2, 3], at = 16 as *const u8))]
fn with_fields(rows: i32, text: &str) {}

fn forms() {
    model::Layer::default().forward();
    black_box(model::never_called as fn());
    with_fields(-3, "a \"b\"");
    for layer in [0, 1, 1] {
        let _span = span!(format!("layer {layer}"));
        assert_eq!(kernel!("gemm", flops = 10, 2 + 2), 4);
        measure!("tokens", 16);
        counter!("depth", layer);
    }
    mark!("checkpoint", fields(step = 7));
}

fn evaluated(what: &str) -> u8 {
    println!("{what}");
    1
}

fn side_effects() {
    #[profile_kernel(name = "site", fields(a = evaluated("field")), bytes = evaluated("bytes"))]
    fn plain() {}
    #[trace(name = "site", fields(a = evaluated("async field")))]
    async fn later() {}

    plain();
    assert!(poll(pin!(later())).is_ready());
    drop(span!("site", fields(a = evaluated("span field"))));
    drop(future!("site", fields(a = evaluated("future field")), async {}));
    counter!("site", evaluated("counter"));
    mark!("site", fields(a = evaluated("mark")));
}

fn poll<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut std::task::Context::from_waker(Waker::noop()))
}

#[trace]
fn step() {}

#[trace(fields(id))]
async fn request(id: u8) {
    for _ in 0..2 {
        step();
        tokio::task::yield_now().await;
    }
}

#[profile_kernel(bytes = 64)]
async fn lazy_kernel() {
    tokio::task::yield_now().await;
}

/// Two futures take turns and end on another thread; a third is dropped half way.
fn futures() {
    let mut requests = [1, 2, 3].map(|id| Box::pin(request(id)));
    requests.iter_mut().for_each(|request| assert!(poll(request.as_mut()).is_pending()));
    std::thread::sleep(PAUSE);
    let [mut first, mut second, cancelled] = requests;
    drop(cancelled);
    let finish = move || {
        assert!(poll(first.as_mut()).is_pending() && poll(second.as_mut()).is_pending());
        assert!(poll(first.as_mut()).is_ready() && poll(second.as_mut()).is_ready());
    };
    std::thread::spawn(finish).join().unwrap();
    drop(request(4));
    let mut lazy = pin!(future!("adapted", fields(n = 1), lazy_kernel()));
    while poll(lazy.as_mut()).is_pending() {}
}

/// Sleeps for [`PAUSE`] in a span when it is dropped.
struct Slow;

impl Drop for Slow {
    #[trace(name = "clean up")]
    fn drop(&mut self) {
        tick(1);
        std::thread::sleep(PAUSE);
    }
}

async fn never_done() {
    let _slow = Slow;
    std::future::pending().await
}

/// Each kind of future is dropped half way.
fn cancelled() {
    #[trace(name = "outer", bundle = Ticks)]
    async fn outer(_argument: Slow) {
        inner().await
    }
    #[trace(name = "inner")]
    async fn inner() {
        never_done().await
    }
    #[trace(name = "boxed")]
    fn boxed() -> BoxFuture {
        Box::pin(async { never_done().await })
    }

    let context = kernel!("origin", Context::current());
    let mut futures: [BoxFuture; _] = [
        Box::pin(outer(Slow)),
        boxed(),
        Box::pin(future!("adapted", never_done())),
        Box::pin(context.wrap(never_done())),
    ];
    futures.iter_mut().for_each(|future| assert!(poll(future.as_mut()).is_pending()));
    let _span = span!("canceller");
    drop(futures);
}

type BoxFuture = Pin<Box<dyn Future<Output = ()> + Send>>;

#[trace]
mod prepare {
    use super::{BoxFuture, step};
    use std::future::{Ready, ready};

    pub fn opaque() -> impl Future<Output = ()> {
        step();
        async { step() }
    }

    pub fn early(at_once: bool) -> BoxFuture {
        if at_once {
            return Box::pin(opaque());
        }
        Box::pin(async { step() })
    }

    pub fn checked(text: &str) -> Option<impl Future<Output = ()>> {
        text.parse::<u8>().ok()?;
        Some(async { step() })
    }

    #[trace(fields(id))]
    pub fn with_fields(id: u8) -> BoxFuture {
        Box::pin(async { step() })
    }

    pub type NamedFuture = Ready<()>;

    pub fn named() -> NamedFuture {
        ready(())
    }
}

fn prepared() {
    let all = async {
        prepare::opaque().await;
        prepare::early(true).await;
        prepare::early(false).await;
        prepare::checked("1").unwrap().await;
        assert!(prepare::checked("x").is_none());
        prepare::with_fields(7).await;
        prepare::named().await;
    };
    assert!(poll(pin!(all)).is_ready());
}

#[async_trait::async_trait]
trait Engine {
    async fn run(&self, id: u8) -> Box<dyn ToString + Send>;
}

#[trace]
#[async_trait::async_trait]
impl Engine for u8 {
    async fn run(&self, id: u8) -> Box<dyn ToString + Send> {
        request(id).await;
        Box::new(*self)
    }
}

#[async_trait::async_trait]
impl Engine for bool {
    #[trace(fields(id, flag = self))]
    async fn run(&self, id: u8) -> Box<dyn ToString + Send> {
        request(id).await;
        Box::new(*self)
    }
}

#[trace]
#[tokio::main(flavor = "current_thread")]
async fn under_tokio() {
    let spawned = tokio::spawn(Context::current().wrap(async { 7.run(1).await.to_string() }));
    assert_eq!(true.run(2).await.to_string(), "true");
    assert_eq!(spawned.await.unwrap(), "7");
}

#[tokio::main(flavor = "current_thread")]
#[trace]
async fn over_tokio() {
    step();
}

fn context() {
    let context = {
        let _span = span!("submit");
        Context::current()
    };
    let device = move || {
        let entered = context.enter();
        step();
        drop(entered);
        step();
    };
    std::thread::spawn(device).join().unwrap();
}

struct LastWords;

impl Drop for LastWords {
    #[trace(name = "destructor")]
    fn drop(&mut self) {}
}

fn disorder() {
    #[trace(name = "panics")]
    fn panics() {
        std::panic::resume_unwind(Box::new(()));
    }
    #[trace(name = "panics later")]
    async fn panics_later() {
        panics();
    }
    thread_local!(static LAST_WORDS: LastWords = const { LastWords });

    assert!(std::panic::catch_unwind(|| poll(pin!(panics_later()))).is_err());
    let (outer, inner) = (span!("outer"), span!("inner"));
    drop(outer);
    drop(inner);
    let below = span!("below");
    assert!(poll(pin!(future!("drops below", bytes = 1, async { drop(below) }))).is_ready());
    std::thread::spawn(|| LAST_WORDS.with(|_| step())).join().unwrap();
    step();
}

/// The very first span, which starts the recorder, is inside the allocator.
fn allocator() {
    TRACE_ALLOCATOR.store(true, Relaxed);
    drop(black_box(Box::new(1)));
    let _span = span!("allocates");
    drop(black_box(Box::new(2)));
}

thread_local!(static TICKS: Cell<u32> = const { Cell::new(0) });

#[trace]
fn tick(count: u32) {
    TICKS.set(TICKS.get() + count);
}

struct Ticks(u32);

impl Component for Ticks {
    fn start(_: &'static Site) -> Self {
        Self(Self::read())
    }

    fn stop(self) {
        measure!("ticks", Self::read() - self.0);
    }
}

impl Ticks {
    #[trace(name = "read")]
    fn read() -> u32 {
        TICKS.get()
    }
}

register_component!(Ticks);

struct Loud<const ID: u8>;

impl<const ID: u8> Component for Loud<ID> {
    fn start(site: &'static Site) -> Self {
        println!("start {ID} {}", site.name());
        Self
    }

    fn stop(self) {
        println!("stop {ID}");
    }
}

#[trace(bundle = Ticks)]
fn recurse(depth: u8) {
    tick(1);
    std::thread::sleep(PAUSE / 10);
    if depth > 0 {
        recurse(depth - 1);
    }
}

fn bundles() {
    drop(span!("ordered", bundle = (Loud<1>, (Loud<2>, Loud<3>))));
    recurse(3);

    let outer = span!("outer", bundle = Ticks);
    tick(10);
    let inner = span!("inner", bundle = Ticks);
    tick(1);
    drop(outer);
    drop(inner);

    #[trace(name = "polled", bundle = Ticks)]
    async fn polled() {
        tick(2);
        tokio::task::yield_now().await;
        tick(3);
    }
    let mut future = pin!(polled());
    while poll(future.as_mut()).is_pending() {
        tick(100);
    }
}

fn resources() {
    for _ in 0..2 {
        let _span = span!("small", bundle = (PeakRss, Allocations, CpuClock));
        black_box(vec![1_u8; 16 << 20]);
    }
}

fn main() {
    match std::env::args().nth(1).unwrap().as_str() {
        "forms" => forms(),
        "side-effects" => side_effects(),
        "futures" => futures(),
        "cancelled" => cancelled(),
        "prepared" => prepared(),
        "tokio" => {
            under_tokio();
            over_tokio();
        }
        "context" => context(),
        "disorder" => disorder(),
        "allocator" => allocator(),
        "bundles" => bundles(),
        "resources" => resources(),
        other => panic!("no program {other}"),
    }
}
