//! A small data pipeline on the CPU: a loader thread feeds two workers that multiply matrices.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use rocinstr::{Context, trace};

const SIDE: usize = 96;
const BATCHES: usize = 24;

struct Matrix(Vec<f32>);

#[trace(category = "math")]
impl Matrix {
    fn multiply(&self, other: &Self) -> Self {
        let mut product = vec![0.0; SIDE * SIDE];
        for (row, out) in self.0.chunks(SIDE).zip(product.chunks_mut(SIDE)) {
            for (factor, other_row) in row.iter().zip(other.0.chunks(SIDE)) {
                out.iter_mut().zip(other_row).for_each(|(out, value)| *out += factor * value);
            }
        }
        Self(product)
    }

    fn softmax(&mut self) {
        for row in self.0.chunks_mut(SIDE) {
            let largest = row.iter().copied().fold(f32::MIN, f32::max);
            row.iter_mut().for_each(|value| *value = (*value - largest).exp());
            let sum: f32 = row.iter().sum();
            row.iter_mut().for_each(|value| *value /= sum);
        }
    }
}

#[trace(category = "io", fields(batch))]
fn load(batch: usize) -> Matrix {
    Matrix((0..SIDE * SIDE).map(|index| ((index * (batch + 1)) as f32).sin()).collect())
}

#[trace]
fn attend(input: &Matrix) -> f32 {
    let mut scores = input.multiply(input);
    scores.softmax();
    scores.multiply(input).0.iter().map(|value| value.abs()).sum()
}

#[trace]
fn work(batches: &Mutex<Receiver<Matrix>>) -> f32 {
    let next = || {
        let _span = rocinstr::span!("wait for a batch");
        batches.lock().unwrap().recv().ok()
    };
    std::iter::from_fn(next).map(|input| attend(&input)).sum()
}

#[trace]
fn main() {
    let (sender, batches) = sync_channel(4);
    let batches = Mutex::new(batches);
    let context = Context::current();
    let sum: f32 = thread::scope(|scope| {
        let spawn = |name: &str| {
            let worker = || {
                let _entered = context.enter();
                work(&batches)
            };
            thread::Builder::new().name(name.into()).spawn_scoped(scope, worker).unwrap()
        };
        let workers = [spawn("worker 0"), spawn("worker 1")];
        for batch in 0..BATCHES {
            sender.send(load(batch)).unwrap();
            rocinstr::counter!("batches loaded", batch + 1);
        }
        rocinstr::mark!("all loaded");
        drop(sender);
        workers.into_iter().map(|worker| worker.join().unwrap()).sum()
    });
    println!("sum: {sum:.0}");
}
