//! A `tracing` span under rocinstr's layer, beside tracing-chrome and a layer that does nothing.

use std::hint::black_box;

use rocinstr_bench::{interleaved, measure, median, rank, this_program, thread_cpu_ns};
use tracing_subscriber::layer::Identity;
use tracing_subscriber::prelude::*;

const SPANS: u64 = 500_000;
const ROUNDS: usize = 7;
const LAYERS: [&str; 3] = ["empty", "rocinstr", "tracing-chrome"];

#[tracing::instrument(skip_all)]
fn plain(_: u64) {}

#[tracing::instrument(fields(phase = "decode"))]
fn with_fields(index: u64) {}

/// Prints the CPU time of a span on its thread, in nanoseconds.
fn run(layer: &str, form: &str) {
    let registry = tracing_subscriber::registry();
    let mut _flushes = None;
    match layer {
        "empty" => registry.with(Identity::new()).init(),
        "rocinstr" => registry.with(rocinstr::TracingLayer::new()).init(),
        _ => {
            let file =
                std::path::Path::new(&std::env::var_os("ROCINSTR_OUT").unwrap()).join("json");
            let chrome = tracing_chrome::ChromeLayerBuilder::new().include_args(form != "plain");
            let (chrome, guard) = chrome.file(file).build();
            _flushes = Some(guard);
            registry.with(chrome).init();
        }
    }
    let function: fn(u64) = if form == "plain" { plain } else { with_fields };
    let start = thread_cpu_ns();
    (0..SPANS).for_each(black_box(function));
    println!("{}", (thread_cpu_ns() - start) / SPANS as f64);
}

fn main() {
    if let [layer, form] = &Vec::from_iter(std::env::args().skip(1))[..] {
        return run(layer, form);
    }
    println!("| span | layer | thread CPU ns | × rocinstr | process CPU ns | × rocinstr |");
    println!("|---|---|--:|--:|--:|--:|");
    for form in ["plain", "two fields"] {
        let results = interleaved(&LAYERS, ROUNDS, |layer| {
            let out = tempfile::tempdir().unwrap();
            let run = measure(this_program(out.path()).args([layer, form]));
            [run.stdout.trim().parse().unwrap(), run.cpu.as_nanos() as f64 / SPANS as f64]
        });
        let medians = |layer: usize| [0, 1].map(|at| median(results[layer].iter().map(|r| r[at])));
        let ([empty, _], ours, chrome) = (medians(0), medians(1), medians(2));
        let what = format!("`tracing` span, {form}");
        rank(&format!("{what}, on its thread"), ours[0] / empty, "an empty layer", None);
        rank(&format!("{what}, on all threads"), ours[1] / chrome[1], "tracing-chrome", Some(0.2));
        for (index, layer) in LAYERS.iter().enumerate() {
            let [thread, cpu] = medians(index);
            let (thread_ratio, cpu_ratio) = (thread / ours[0], cpu / ours[1]);
            println!(
                "| {form} | {layer} | {thread:.0} | {thread_ratio:.1} | {cpu:.0} | {cpu_ratio:.1} |"
            );
        }
    }
}
