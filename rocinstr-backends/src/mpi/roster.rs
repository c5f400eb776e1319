//! Agreeing on which ranks record, without MPI.
//!
//! A collective call would wait for ever for a rank that does not record, and a message to such
//! a rank could be taken by one of the program's receives. So the ranks agree through files:
//! each says before `MPI_Init` that it is coming, and afterwards gives its true rank. Whoever
//! first sees them all publishes the list. Only one list can be published, and whoever is on it
//! is bound to read it; a rank that comes too late is simply not on it.

use std::ffi::c_int;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How long to wait for a rank that said it was coming. `MPI_Init` ends on all at about once.
const PATIENCE: Duration = Duration::from_secs(3);
const ROSTER: &str = "roster";
const COMING: &str = "coming-";
const HERE: &str = "here-";

/// A rank that has said it is coming.
pub struct Announced {
    folder: PathBuf,
    seat: u32,
}

impl Announced {
    /// `seat` is the launcher's number for this rank, which MPI's need not be. It fails for a
    /// second MPI program in the same launch, which must not read the first one's list.
    pub fn new(meeting: &Path, seat: u32) -> io::Result<Self> {
        let folder = meeting.join("mpi");
        fs::create_dir_all(&folder)?;
        File::create_new(folder.join(format!("{COMING}{seat}")))?;
        Ok(Self { folder, seat })
    }

    /// The ranks that take part, in order. This one may not be among them.
    pub fn agree(self, rank: c_int) -> io::Result<Vec<c_int>> {
        let (roster, own) = (self.folder.join(ROSTER), format!("{HERE}{rank}"));
        File::create_new(self.folder.join(own))?;
        // From here on this rank may be on the list, so it goes on to read it whatever fails.
        let _ = self.publish(&roster);
        let list = fs::read_to_string(roster)?;
        list.lines().map(|rank| rank.parse().map_err(io::Error::other)).collect()
    }

    fn publish(&self, roster: &Path) -> io::Result<()> {
        let (start, mut pause) = (Instant::now(), Duration::from_millis(1));
        while !roster.exists() {
            let (coming, here) = self.count()?;
            if here.len() >= coming || start.elapsed() > PATIENCE {
                let draft = self.folder.join(format!("draft-{}", self.seat));
                fs::write(&draft, here.iter().map(|rank| format!("{rank}\n")).collect::<String>())?;
                // Unlike a rename, a link never replaces a file, on NFS too.
                let _ = fs::hard_link(&draft, roster);
                return fs::remove_file(draft);
            }
            std::thread::sleep(pause);
            pause = (2 * pause).min(Duration::from_millis(100));
        }
        Ok(())
    }

    fn count(&self) -> io::Result<(usize, Vec<c_int>)> {
        let (mut coming, mut here) = (0, Vec::new());
        for entry in fs::read_dir(&self.folder)? {
            let name = entry?.file_name().into_string().unwrap_or_default();
            coming += usize::from(name.starts_with(COMING));
            here.extend(name.strip_prefix(HERE).and_then(|rank| rank.parse::<c_int>().ok()));
        }
        here.sort_unstable();
        here.dedup();
        Ok((coming, here))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_read_one_list_of_true_ranks_and_a_latecomer_is_not_on_it() {
        let meeting = tempfile::tempdir().unwrap();
        let announce = |seat| Announced::new(meeting.path(), seat);
        let early: Vec<_> = (0..8).map(|seat| announce(seat).unwrap()).collect();
        let late = announce(8).unwrap();
        let agree = |(rank, it): (c_int, Announced)| std::thread::spawn(move || it.agree(rank));
        let threads: Vec<_> = (13..=20).rev().zip(early).map(agree).collect();
        let expected: Vec<c_int> = (13..=20).collect();
        threads
            .into_iter()
            .for_each(|thread| assert_eq!(thread.join().unwrap().unwrap(), expected));
        assert_eq!(late.agree(0).unwrap(), expected);
        assert!(announce(3).is_err());
    }
}
