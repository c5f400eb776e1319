//! Programs that send work through CubeCL's real runner threads, to services like CubeCL's and Burn's.
//! Each kernel is named after the span that should get it.

use std::sync::{Arc, mpsc};
use std::time::Instant;
use std::{env, fs, thread};

use cubecl_common::device::{DeviceId, DeviceService, DeviceServiceStage, ServerUtilitiesHandle};
use cubecl_common::device_handle::DeviceHandle;
use rocinstr::device::{Device, Operation, Queue};
use rocinstr::{Context, future, span};
use rocinstr_tests::in_child;

/// Launches, as CubeCL's `CudaServer` does.
struct Server(Queue);

impl DeviceService for Server {
    fn init(id: DeviceId) -> Self {
        Self(Device::new("Acme", id.index_id.into(), "Rocket").queue("main"))
    }

    fn utilities(&self) -> ServerUtilitiesHandle {
        Arc::new(())
    }
}

/// Passes work on, and asks for the server's handle each time, as Burn's `FusionServer` does.
struct Fusion;

impl DeviceService for Fusion {
    fn init(_: DeviceId) -> Self {
        Self
    }

    fn utilities(&self) -> ServerUtilitiesHandle {
        Arc::new(())
    }

    fn stage() -> DeviceServiceStage {
        DeviceServiceStage::Upstream
    }
}

#[derive(Clone, Copy)]
struct Client {
    id: DeviceId,
    is_fused: bool,
}

impl Client {
    fn launch(self, kernel: &'static str) {
        if self.is_fused {
            let plain = Self { is_fused: false, ..self };
            return DeviceHandle::<Fusion>::new(self.id).submit(move |_| plain.launch(kernel));
        }
        DeviceHandle::<Server>::new(self.id).submit(move |server| {
            let launch = server.0.launch(Operation::kernel(kernel));
            let start = Instant::now();
            thread::yield_now();
            launch.finish(start, Instant::now());
        });
    }

    fn launch_in(self, name: &'static str) {
        let _span = span!(name);
        self.launch(name);
    }

    fn sync(self) {
        if self.is_fused {
            DeviceHandle::<Fusion>::new(self.id).exclusive(|| {}).unwrap();
        }
        DeviceHandle::<Server>::new(self.id).exclusive(|| {}).unwrap();
    }
}

fn steps(client: Client) {
    client.launch("nobody");
    for _ in 0..100 {
        let _step = span!("step");
        client.launch_in("encode");
        client.launch("step");
        client.launch_in("backward");
    }
    client.launch("nobody");
    let _span = span!("read");
    client.sync();
}

fn threads(client: Client) {
    thread::scope(|scope| {
        for name in ["a", "b", "c"] {
            scope.spawn(move || (0..50).for_each(|_| client.launch_in(name)));
        }
    });
}

fn tasks(client: Client) {
    let task = |name: &'static str| {
        future!(name, async move {
            for _ in 0..10 {
                client.launch(name);
                tokio::task::yield_now().await;
            }
        })
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async { tokio::join!(task("a"), task("b")) });
    let context = {
        let _span = span!("c");
        Context::current()
    };
    thread::spawn(move || context.run(|| client.launch("c"))).join().unwrap();
}

/// The runner waits for a thread that opens spans, which would fill its queue.
fn stuck(client: Client) {
    client.launch_in("before");
    client.sync();
    let (tell, done) = mpsc::channel();
    let work = move || {
        thread::spawn(move || {
            (0..1000).for_each(|_| drop(span!("load")));
            tell.send(()).unwrap();
        });
        done.recv().unwrap();
        client.launch_in("inside");
    };
    DeviceHandle::<Server>::new(client.id).exclusive(work).unwrap();
    client.launch_in("after");
}

/// A hot function stops sending markers, and starts again once it launches.
fn hot(client: Client) {
    let _outer = span!("outer");
    let call = |launches: bool| {
        let _span = span!("hot");
        launches.then(|| client.launch("hot"));
    };
    client.launch("outer");
    client.sync();
    (0..2000).for_each(|_| call(false));
    // With the runner held, one more marker would never return.
    let (release, held) = mpsc::channel::<()>();
    let server = DeviceHandle::<Server>::new(client.id);
    server.submit(move |_| held.recv().unwrap());
    (0..100_000).for_each(|_| call(false));
    release.send(()).unwrap();
    client.launch_in("cold");
    client.launch("outer");
    client.sync();
    (0..10).for_each(|_| call(true));
}

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let has = |word: &str| arguments.iter().any(|it| it == word);
    let client = Client { id: DeviceId::new(0, has("second").into()), is_fused: has("fused") };
    match &*arguments[0] {
        "steps" => steps(client),
        "in_main" => {
            let _span = span!("main");
            client.launch("main");
            client.launch_in("encode");
        }
        "threads" => threads(client),
        "tasks" => tasks(client),
        "stuck" => stuck(client),
        "hot" => hot(client),
        "fork" => {
            client.launch_in("before");
            client.sync();
            in_child(|| (0..1000).for_each(|_| drop(span!("child"))));
        }
        "fork_first" => in_child(|| {
            client.launch_in("child");
            client.sync();
            println!("the child's runners answered");
        }),
        "count_threads" => return println!("{}", fs::read_dir("/proc/self/task").unwrap().count()),
        other => panic!("no scenario is named {other}"),
    }
    client.sync();
}
