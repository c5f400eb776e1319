//! Exported captures whose checksums are true, as docs/replay.md gives the format.

use std::process::Command;

use fastrand::Rng;
use rocinstr_tests::Sandbox;
use serde_json::{Value, json};
use twox_hash::XxHash3_128;

use crate::harness::{capped, cli, edge, fuzz, mutate, pick};

const SOUND: &[u8] = include_bytes!("../replay/version-1.capture");

struct Crafted {
    /// The file up to its descriptor.
    chunks: Vec<u8>,
    capture: Value,
    index: Vec<u8>,
}

impl Crafted {
    fn new() -> Self {
        let word = |at: usize| usize::from_le_bytes(*SOUND[at..].first_chunk().unwrap());
        let (chunks, rest) = SOUND.split_at(word(8));
        let (descriptor, index) = rest.split_at(word(16));
        let capture = serde_json::from_slice::<Value>(descriptor).unwrap()["capture"].take();
        Self { chunks: chunks.into(), capture, index: index.into() }
    }

    fn keep(&mut self, chunk: &[u8]) -> u128 {
        let digest = XxHash3_128::oneshot(chunk);
        self.index.extend(digest.to_be_bytes());
        self.index.extend(self.chunks.len().to_le_bytes());
        self.index.extend((chunk.len() as u32).to_le_bytes());
        self.chunks.extend(chunk);
        digest
    }

    /// Stores up to 64 MiB, and returns the pages of its table.
    fn keep_content(&mut self, content: &[u8]) -> Value {
        let table = content.chunks(64 << 10).flat_map(|chunk| self.keep(chunk).to_be_bytes());
        let table: Vec<u8> = table.collect();
        json!([format!("{:032x}", self.keep(&table))])
    }

    fn module(&self) -> Vec<u8> {
        let start = self.chunks.windows(4).position(|it| it == b"\x7fELF").unwrap();
        self.chunks[start..][..self.capture["image"]["size"].as_u64().unwrap() as usize].into()
    }

    fn bytes(mut self) -> Vec<u8> {
        let mut bare = self.capture.to_string().into_bytes();
        bare.retain(|byte| !byte.is_ascii_whitespace());
        let checksum = format!("{:032x}", XxHash3_128::oneshot(&bare));
        let descriptor = json!({
            "format": "rocinstr-capture", "version": 1, "checksum": checksum, "capture": self.capture
        });
        let descriptor = descriptor.to_string().into_bytes();
        let place = [self.chunks.len(), descriptor.len()].map(usize::to_le_bytes);
        self.chunks[8..24].copy_from_slice(place.as_flattened());
        [self.chunks, descriptor, self.index].concat()
    }
}

fn overwrite(random: &mut Rng, bytes: &mut [u8]) {
    let width = pick(random, &[1, 4, 8]);
    let at = random.usize(..bytes.len() / width) * width;
    bytes[at..at + width].copy_from_slice(&edge(random).to_le_bytes()[..width]);
}

fn prepare(random: &mut Rng, sandbox: &Sandbox) -> Command {
    let mut crafted = Crafted::new();
    match random.u8(..8) {
        0 => {
            let mut module = crafted.module();
            (0..random.u8(1..40)).for_each(|_| overwrite(random, &mut module));
            crafted.capture["image"]["pages"] = crafted.keep_content(&module);
        }
        1 | 2 => {
            let size = pick(random, &[1, 7, 65_535, 65_536, 65_537]);
            let pages = crafted.keep_content(&vec![random.u8(..2); size]);
            let kind = [json!("device"), json!("host"), json!({"global": "counter"})];
            let address = edge(random);
            let regions = crafted.capture["regions"].as_array_mut().unwrap();
            let region = json!({
                "kind": random.choice(kind), "address": format!("{address:#x}"), "size": size,
                "before": pages, "after": random.bool().then_some(&pages),
            });
            regions.insert(if address >> 47 == 0 { 0 } else { regions.len() }, region);
        }
        3 => overwrite(random, &mut crafted.index),
        4 | 5 => mutate(random, &mut crafted.capture["launch"]),
        _ => (0..random.u8(1..3)).for_each(|_| mutate(random, &mut crafted.capture)),
    }
    let mut bytes = crafted.bytes();
    if random.u8(..30) == 0 {
        overwrite(random, &mut bytes[..24]);
    }
    std::fs::write(sandbox.path().join("x.capture"), bytes).unwrap();
    let how = ["--list", "--export o --no-trim", "--export o", "--repeat 1", "--repeat 1"];
    replay(sandbox, pick(random, &how))
}

fn replay(sandbox: &Sandbox, options: &str) -> Command {
    let mut command = cli(sandbox, &format!("replay x.capture {options}"));
    // The rig's device memory counts against the cap, and by default scratch alone is gigabytes.
    rocinstr_rig::attach(&mut command).env("HSA_SCRATCH_MEM", "1");
    command
}

#[test]
fn no_capture_crashes_a_replay() {
    // The caps leave room for a replay, and what is crafted here passes every checksum.
    let (sandbox, mut sound) = (Sandbox::default(), Crafted::new());
    sound.capture["image"]["pages"] = sound.keep_content(&sound.module());
    std::fs::write(sandbox.path().join("x.capture"), sound.bytes()).unwrap();
    let replayed = capped(&mut replay(&sandbox, "--repeat 1"));
    assert!(replayed.unwrap().unwrap().contains("bit-exact"));
    fuzz(40, prepare);
}
