//! Whether anything grows in the modes that are left on, and what a scrape costs the program.
//!
//! AMD's real runtimes run over the stand-in driver.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;
use std::{env, fs, thread};

use rocinstr::trace;
use rocinstr_analysis::live::{Limits, Metrics};
use rocinstr_backends::amd::hip::{Function, Hip, Stream};
use rocinstr_bench::soak::{self, LAUNCHES, SPANS, token};
use rocinstr_bench::{interleaved, measure, median, rank_by_limit, this_program};

const SCRAPED_SPANS: u64 = 20_000_000;

fn call(hip: &Hip, function: &str, arguments: &[usize]) {
    // SAFETY: each caller passes what HIP documents.
    let status = unsafe { rocinstr_rig::c_call(hip.symbol(function).unwrap(), arguments) };
    assert_eq!(status as u32, 0, "{function}");
}

#[trace(fields(id))]
fn request(hip: &Hip, image: &[u8], id: u64) {
    let stream @ Stream(on) = hip.stream(0).unwrap();
    let module =
        rocinstr_rig::out(|it| call(hip, "hipModuleLoadData", &[it, image.as_ptr() as usize]));
    let name = c"tick".as_ptr() as usize;
    let tick =
        Function(rocinstr_rig::out(|it| call(hip, "hipModuleGetFunction", &[it, module, name])));
    // SAFETY: the kernel takes nothing.
    let launch = || unsafe { hip.launch(tick, stream, (1, 1), 0) }.unwrap();

    call(hip, "hipStreamBeginCapture", &[on, 1]);
    rocinstr::kernel!("node", launch());
    let graph = rocinstr_rig::out(|it| call(hip, "hipStreamEndCapture", &[on, it]));
    let instance = rocinstr_rig::out(|it| call(hip, "hipGraphInstantiate", &[it, graph]));
    call(hip, "hipGraphLaunch", &[instance, on]);
    (1..LAUNCHES).for_each(|_| launch());
    (0..SPANS).for_each(black_box(token));

    hip.sync(stream).unwrap();
    call(hip, "hipGraphExecDestroy", &[instance]);
    call(hip, "hipGraphDestroy", &[graph]);
    call(hip, "hipStreamDestroy", &[on]);
    call(hip, "hipModuleUnload", &[module]);
}

fn serve() {
    let hip = &Hip::open().unwrap();
    let image = &fs::read(rocinstr_rig::code_object(rocinstr_rig::KERNELS)).unwrap();
    soak::serve(|id| request(hip, image, id));
}

/// The seconds that a busy program takes, and how often it was scraped meanwhile.
fn scraped(is_scraped: bool) -> (f64, f64) {
    let (out, is_over) = (tempfile::tempdir().unwrap(), AtomicBool::new(!is_scraped));
    thread::scope(|scope| {
        let scraper = scope.spawn(|| {
            let (mut metrics, mut scrapes) = (Metrics::new(out.path(), Limits::default()), 0.0);
            while !is_over.load(Relaxed) {
                let journals = metrics.running();
                scrapes += f64::from(metrics.text(&journals).contains("token"));
            }
            scrapes
        });
        let run = measure(this_program(out.path()).arg("spin").env("ROCINSTR_MODE", "summary"));
        is_over.store(true, Relaxed);
        (run.stdout.trim().parse().unwrap(), scraper.join().unwrap())
    })
}

fn main() {
    match env::args().nth(1).as_deref() {
        Some("serve") => return serve(),
        Some("spin") => {
            let start = Instant::now();
            (0..SCRAPED_SPANS).for_each(black_box(token));
            return println!("{}", start.elapsed().as_secs_f64());
        }
        _ => {}
    }
    // One scrape is lost in the noise, so they come without a pause.
    let rounds = interleaved(&[false, true], 15, |is_scraped| scraped(*is_scraped));
    let pairs = rounds[0].iter().zip(&rounds[1]);
    let each = median(pairs.map(|(alone, (seconds, scrapes))| (seconds - alone.0) / scrapes));
    println!("A scrape holds the program up for {:.1} µs\n", each * 1e6);
    rank_by_limit("a scrape each second", 100.0 * each, 0.1, "%");

    rocinstr_rig::Rig::from_env().code_object(rocinstr_rig::KERNELS);
    soak::compare(1, |command| _ = rocinstr_rig::attach(command));
}
