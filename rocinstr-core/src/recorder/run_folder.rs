//! Naming and creating a run's folder and a process's journal. Nothing is ever overwritten.
//!
//! Ranks cannot talk before MPI is up, so each works the folder's name out alone. To tell a new
//! job from an earlier one with the same id, each then takes seats there, which are small files.
//! If another job holds one, the rank moves on to `name-2`, as the rest of its job will.

use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxBuildHasher;

use super::ancestry;
use super::family::Family;
use super::launcher::Placement;
use crate::format::{EXTENSION, Job, ProcessInfo};
use crate::os::KeptFile;
use crate::os::copies::shared;
use crate::settings::Settings;

const SEATS: &str = ".launch";
/// In a run with a name of the user's, where each job takes its seats.
const JOBS: &str = ".jobs";

/// Where a process records. Its forked children share it.
#[derive(Clone)]
pub struct Home {
    /// Absolute, since the program may change directory.
    pub run: PathBuf,
    /// Under a launcher of several.
    pub rank: Option<u32>,
    /// That launch.
    pub job: Option<Job>,
    /// A folder that only this launch's ranks use, if the launcher gave it an id.
    pub meeting: Option<PathBuf>,
}

pub fn create(settings: &Settings, process: &ProcessInfo) -> io::Result<Home> {
    let family = Family::get();
    let out = std::path::absolute(family.directory.join(&settings.out))?;
    let named = settings.run.as_ref().map(|name| out.join(name));
    let Some(placement) = Placement::find() else {
        let own = || out.join(format!("{}-{}", file_name_part(&process.program), family.stamp));
        let run = join(&named.unwrap_or_else(own))?;
        return Ok(Home { run, rank: None, job: None, meeting: None });
    };
    let jobs = named.as_ref().map_or(out, |run| run.join(JOBS));
    let details = FxBuildHasher.hash_one((&placement.id, placement.ranks, &placement.details));
    let details = format!("{details:016x}");
    let stem = format!("{}-{}", placement.launcher, file_name_part(&placement.id));
    let (folder, ()) = first_free(
        |suffix| jobs.join(format!("{}{suffix}", stem.trim_end_matches('-'))),
        |folder| take_seats(&folder.join(SEATS), &placement, &details, &process.host),
    )?;
    let name = format!("{} {details}", folder.file_name().unwrap_or_default().display());
    Ok(Home {
        rank: Some(placement.rank),
        job: Some(Job { name, ranks: placement.ranks }),
        meeting: (!placement.id.is_empty()).then(|| folder.join(SEATS)),
        run: join(&named.unwrap_or(folder))?,
    })
}

/// Where this process's job records, if a launcher has started it as one of several ranks.
pub fn home_of_rank(settings: &Settings) -> io::Result<Option<Home>> {
    Placement::find().map(|_| create(settings, &super::process::describe(settings))).transpose()
}

/// The run of another copy of rocinstr in this process, if one has begun; otherwise `own`.
fn join(own: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(shared().run.get().unwrap_or(own.as_os_str()))?;
    Ok(shared().run.get_or_set(own.as_os_str()).into())
}

/// Fails with `AlreadyExists` if the folder is another job's.
fn take_seats(seats: &Path, placement: &Placement, details: &str, host: &str) -> io::Result<()> {
    fs::create_dir_all(seats).map_err(io::Error::other)?;
    take(&seats.join("job"), details, |holder| holder == details)?;
    let daemon = placement.daemon();
    if let Some(daemon) = daemon {
        let seat = seats.join(format!("host-{}", file_name_part(host)));
        take(&seat, &daemon.identity, ancestry::is_alive)?;
    }
    // A rank may be a script that starts several programs, and a program may start others.
    let Some(holder) = daemon.or_else(|| placement.first_of_rank()) else { return Ok(()) };
    let is_above = |holder: &str| placement.ancestry.iter().any(|it| it.identity == holder);
    take(&seats.join(format!("rank-{}", placement.rank)), &holder.identity, is_above)
}

fn take(seat: &Path, own: &str, may_share: impl Fn(&str) -> bool) -> io::Result<()> {
    match File::create_new(seat) {
        Ok(mut seat) => seat.write_all(own.as_bytes()),
        Err(taken) if taken.kind() == io::ErrorKind::AlreadyExists => {
            // An empty seat is being taken this instant, so its job is no earlier one.
            let holder = fs::read_to_string(seat).unwrap_or_default();
            if holder.is_empty() || may_share(&holder) { Ok(()) } else { Err(taken) }
        }
        Err(error) => Err(error),
    }
}

pub fn create_journal(run: &Path, process: &ProcessInfo) -> io::Result<(PathBuf, KeptFile)> {
    let (path, file) = create_journal_file(run, process)?;
    KeptFile::new(file, &path).map(|file| (path, file))
}

/// Creates the empty file for a process's journal in a run's folder.
pub fn create_journal_file(run: &Path, process: &ProcessInfo) -> io::Result<(PathBuf, File)> {
    let stem = format!("{}-{}", file_name_part(&process.host), process.pid);
    // Whoever can write to it can switch the process's mode, so only its owner may.
    let mut options = File::options();
    options.read(true).write(true).create_new(true).mode(0o644);
    first_free(|suffix| run.join(format!("{stem}{suffix}.{EXTENSION}")), |it| options.open(it))
}

fn file_name_part(text: &str) -> String {
    let plain = |c: char| if c.is_alphanumeric() || c == '-' || c == '.' { c } else { '_' };
    text.trim_start_matches('.').chars().take(48).map(plain).collect()
}

/// Creates the first of `name`, `name-2`, `name-3`… that does not exist.
pub fn first_free<T>(
    path: impl Fn(&str) -> PathBuf,
    create: impl Fn(&Path) -> io::Result<T>,
) -> io::Result<(PathBuf, T)> {
    let mut candidate = path("");
    let mut number = 1u64;
    loop {
        match create(&candidate) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            created => return created.map(|created| (candidate, created)),
        }
        candidate = path(&format!("-{number}"));
    }
}
