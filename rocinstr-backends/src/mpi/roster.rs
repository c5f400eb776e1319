//! Agreeing on which ranks record, without MPI.
//!
//! A collective call would wait for ever for a rank that does not record, and a message to such
//! a rank could be taken by one of the program's receives. So the ranks agree through files:
//! each says before `MPI_Init` that it is coming, and afterwards gives its true rank. The first
//! to do so waits for the rest, and publishes the list. Only one list can be published, and whoever is on it
//! is bound to read it; a rank that comes too late is simply not on it.

use std::ffi::c_int;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How long after the latest arrival to wait for a rank that said it was coming. `MPI_Init` ends on
/// all at about once, but a file server takes their files one by one.
const PATIENCE: Duration = Duration::from_secs(3);
const TURN: Duration = PATIENCE.saturating_add(Duration::from_secs(1));
/// How long to keep trying to read a list that is there.
const READING: Duration = Duration::from_secs(60);
const COUNTER: &str = "counter-";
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
        let (roster, own) = (self.folder.join(ROSTER), self.folder.join(format!("{HERE}{rank}")));
        File::create_new(&own)?;
        // From here on this rank may be on the list, and those on it would wait for it for ever.
        // So if it cannot go on, it publishes an empty list, or finds a list there.
        if let Err(cause) = self.await_list(&roster)
            && File::create_new(&roster).is_ok()
        {
            return Err(cause);
        }
        let (start, mut pause) = (Instant::now(), Pause::default());
        loop {
            match fs::read_to_string(&roster) {
                Ok(list) => {
                    return list.lines().map(|it| it.parse().map_err(io::Error::other)).collect();
                }
                // Without our own file, the run has been deleted.
                Err(cause) if start.elapsed() > READING || own.try_exists().is_ok_and(|is| !is) => {
                    return Err(cause);
                }
                Err(_) => pause.sleep(),
            }
        }
    }

    /// One rank counts the others, who each watch for one name. In case that rank has died or
    /// cannot write, another joins it after each further [`TURN`].
    fn await_list(&self, roster: &Path) -> io::Result<()> {
        let (start, mut pause, mut turns) = (Instant::now(), Pause::default(), 0);
        while !self.has(roster)? {
            if start.elapsed() >= turns * TURN {
                match File::create_new(self.folder.join(format!("{COUNTER}{turns}"))) {
                    Ok(_) => return self.publish(roster),
                    Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => turns += 1,
                    Err(cause) => return Err(cause),
                }
            }
            pause.sleep();
        }
        Ok(())
    }

    /// Opening the folder makes an NFS client forget that the file was missing.
    fn has(&self, file: &Path) -> io::Result<bool> {
        File::open(&self.folder)?;
        file.try_exists()
    }

    fn publish(&self, roster: &Path) -> io::Result<()> {
        let (mut last_arrival, mut arrived, mut pause) = (Instant::now(), 0, Pause::default());
        while !self.has(roster)? {
            let (coming, here) = self.count()?;
            if here.len() > arrived {
                (last_arrival, arrived) = (Instant::now(), here.len());
            }
            if here.len() >= coming || last_arrival.elapsed() > PATIENCE {
                let draft = self.folder.join(format!("draft-{}", self.seat));
                fs::write(&draft, here.iter().map(|rank| format!("{rank}\n")).collect::<String>())?;
                // Unlike a rename, a link never replaces a file, on NFS too.
                let linked = fs::hard_link(&draft, roster);
                let _ = fs::remove_file(draft);
                return linked;
            }
            pause.sleep();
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

/// Sleeps that grow longer.
#[derive(Default)]
struct Pause(Duration);

impl Pause {
    fn sleep(&mut self) {
        self.0 = (2 * self.0).clamp(Duration::from_millis(1), Duration::from_millis(100));
        std::thread::sleep(self.0);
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
        // Only the first rank listed the folder, and perhaps one that took a later turn.
        assert!(!meeting.path().join("mpi/counter-2").exists());
    }

    #[test]
    fn another_rank_counts_when_the_first_has_died() {
        let meeting = tempfile::tempdir().unwrap();
        let only = Announced::new(meeting.path(), 0).unwrap();
        File::create_new(meeting.path().join("mpi/counter-0")).unwrap();
        assert_eq!(only.agree(5).unwrap(), [5]);
    }

    #[test]
    fn a_rank_that_gives_up_is_on_no_list() {
        let meeting = tempfile::tempdir().unwrap();
        let first = Announced::new(meeting.path(), 0).unwrap();
        fs::create_dir(meeting.path().join("mpi/draft-0")).unwrap();
        assert!(first.agree(0).is_err());
        assert!(Announced::new(meeting.path(), 1).unwrap().agree(1).unwrap().is_empty());
    }

    #[test]
    fn a_listed_rank_reads_on_until_it_can() {
        let meeting = tempfile::tempdir().unwrap();
        let (rank, list) =
            (Announced::new(meeting.path(), 0).unwrap(), meeting.path().join("list"));
        fs::create_dir(&list).unwrap();
        std::os::unix::fs::symlink(&list, meeting.path().join("mpi/roster")).unwrap();
        let agreed = std::thread::spawn(|| rank.agree(0));
        std::thread::sleep(Duration::from_millis(100));
        fs::write(meeting.path().join("whole"), "0\n1\n").unwrap();
        fs::remove_dir(&list).unwrap();
        fs::rename(meeting.path().join("whole"), list).unwrap();
        assert_eq!(agreed.join().unwrap().unwrap(), [0, 1]);
    }
}
