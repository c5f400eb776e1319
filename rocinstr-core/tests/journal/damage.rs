//! Journals that are cut, damaged, foreign or from another release.

use std::fs;

use rocinstr_core::format::Mode;
use rocinstr_core::reader::{Cut, Error};

use crate::program::{self, Expected};
use crate::seen::{self, Seen};

fn sample(steps: usize) -> (Expected, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.journal");
    let expected = program::write(program::journal(&file, Mode::Timeline, 4 << 20), 5, steps);
    (expected, fs::read(file).unwrap())
}

fn read(bytes: &[u8]) -> Result<Seen, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    seen::read(file.path(), &Cut::default())
}

#[test]
fn a_cut_journal_gives_what_is_whole_and_states_the_loss() {
    let (expected, bytes) = sample(60_000);
    let mut most = 0;
    for length in (0..bytes.len()).step_by(bytes.len() / 40 + 1) {
        let Ok(seen) = read(&bytes[..length]) else {
            assert!(length < 4200);
            continue;
        };
        assert_eq!(seen.lost("bytes cut"), (bytes.len() - length) as u64);
        assert!(seen.spans.len() >= most && seen.spans.len() <= expected.spans.len());
        most = seen.spans.len();
    }
    assert!(most > expected.spans.len() / 10);
}

#[test]
fn a_damaged_block_costs_only_its_own_events() {
    let (expected, mut bytes) = sample(5000);
    let block = bytes.windows(4).position(|window| window == b"\x89Blk").unwrap();
    bytes[block + 100] ^= 1;
    let seen = read(&bytes).unwrap();
    assert_eq!((seen.lost("damaged blocks"), seen.totals()), (1, expected.totals));
    assert!((1..300).contains(&seen.lost("spans in missing parts")));
}

#[test]
fn no_damage_makes_the_reader_panic_or_unpair_slices() {
    let (_, bytes) = sample(2000);
    let used: Vec<usize> = (0..bytes.len()).filter(|at| bytes[*at] != 0).collect();
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(400, |rounds| rounds.parse().unwrap());
    let mut readable = 0;
    for seed in 0..rounds {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), bytes.clone());
        for _ in 0..random.usize(1..30) {
            let most = *random.choice(&[40, 2000, used.len()]).unwrap();
            let at = used[random.usize(..most.min(used.len()))];
            let end = (at + *random.choice(&[1, 1, 1, 8, 64]).unwrap()).min(bytes.len());
            let fill = [0, 0xff, random.u8(..)];
            bytes[at..end].fill(*random.choice(&fill).unwrap());
        }
        readable += u64::from(read(&bytes).is_ok());
    }
    assert!(readable > rounds / 20, "{readable}");
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let (_, mut bytes) = sample(10);
    bytes[8] = 7;
    let message = |bytes: &[u8]| read(bytes).err().unwrap().to_string();
    assert!(
        message(&bytes).contains("has format version 7, and this release reads up to version 4")
    );
    assert!(message(b"name,calls\nload,3\n").contains("is not a rocinstr journal"));
    assert!(message(b"").contains("is cut or damaged at its start"));
}
