//! Writing what was sampled into the run's folder.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rocinstr_core::format::samples::{self, FrameId, Tables};
use rocinstr_core::format::{Definition, Id, ProcessInfo, Ticks};
use rocinstr_core::reader::Run;
use rocinstr_core::recorder;
use rocinstr_core::settings::Settings;
use rocinstr_core::writer::{Journal, Options};

use crate::image::{Images, Location};
use crate::process::Process;
use crate::space::UNMAPPED;
use crate::symbols::{Symbols, Tree};
use crate::tracker::Recorded;

/// A process that has no journal is kept if it ran or waited this long, or was the busiest.
const LEAST_NS: u64 = 10_000_000;
/// And only this many of them, the busiest.
const MOST_PROCESSES: usize = 256;
/// That a program is stripped is said only if it has this share of the samples, or launches work.
const LEAST_FOR_HINT: f64 = 0.05;

pub fn save(
    recorded: Recorded,
    mut notes: Vec<String>,
    run: &Path,
    earlier: &BTreeSet<PathBuf>,
    rank: Option<u32>,
) -> io::Result<()> {
    let Recorded { mut processes, mut images, lost_events } = recorded;
    let journals = fs::exists(run)?.then(|| Run::open(run).ok()).flatten();
    let mut journals = journals.map(|run| run.journals).unwrap_or_default();
    let here = recorder::describe_process(&Settings::current().0);
    journals.retain(|it| !earlier.contains(&it.path));
    if lost_events > 0 {
        notes.push(format!(
            "{lost_events} samples and switches were lost, since the sampler fell behind; \
             lower ROCINSTR_SAMPLE_RATE or raise `ulimit -l`."
        ));
    }

    // A rank's variables reach the scripts around it and the helpers that it starts.
    processes.sort_by_key(|process| Reverse(process.running_ns + own_wait_ns(process)));
    let mut ranks = BTreeSet::from_iter(journals.iter().filter_map(|it| it.info.rank));
    for process in &mut processes {
        process.rank = process.rank.filter(|&rank| ranks.insert(rank));
    }
    processes.sort_by_key(|process| Reverse(process.running_ns));
    let all_ns: u64 = processes.iter().map(|process| process.running_ns).sum();
    let (mut kept, mut added, mut left_out) = (Vec::new(), 0, (0, 0));
    for process in processes {
        let is_own = |info: &ProcessInfo| {
            (info.pid, &info.boot_id) == (process.pid, &here.boot_id)
                && (process.start..=process.end).contains(&info.start_raw_ns)
        };
        let matters = process.running_ns.max(own_wait_ns(&process)) >= LEAST_NS
            || kept.is_empty() && journals.is_empty();
        if let Some(own) = journals.iter().position(|journal| is_own(&journal.info)) {
            kept.push((journals.remove(own).path, Some(process)));
        } else if recorder::is_launcher(&process.program) && process.has_children {
            // Like cargo, it is no part of the program.
        } else if matters && added < MOST_PROCESSES {
            added += 1;
            kept.push((write_journal(run, &process, &here)?, Some(process)));
        } else if process.running_ns > 0 {
            left_out = (left_out.0 + 1, left_out.1 + process.running_ns);
        }
    }
    if left_out.1 >= LEAST_NS {
        let (count, ms) = (left_out.0, left_out.1 / 1_000_000);
        notes.push(format!("{count} brief processes, which ran for {ms} ms in all, are left out."));
    }

    // These were not sampled, but may have the stacks of their launches.
    journals.retain(|journal| rank.is_none() || journal.info.rank == rank);
    kept.extend(journals.into_iter().map(|journal| (journal.path, None)));
    let launches: Vec<_> =
        kept.iter().map(|(journal, _)| Launches::read(journal, &mut images)).collect();
    let mut symbols = Symbols::new(&images);
    for ((journal, process), launches) in kept.into_iter().zip(launches) {
        let Some(launches) = launches else { continue };
        let running_ns = process.as_ref().map_or(0, |process| process.running_ns);
        let matters =
            running_ns as f64 >= LEAST_FOR_HINT * all_ns as f64 || !launches.stacks.is_empty();
        let mut tables = resolve(process.as_ref(), launches, matters, &mut symbols);
        tables.notes.extend(notes.iter().cloned());
        if !tables.frames.is_empty() || !tables.notes.is_empty() {
            write_samples(&journal, &tables, process)?;
        }
    }
    Ok(())
}

/// A script waits on a pipe for what its children print, and those have their own samples.
fn own_wait_ns(process: &Process) -> u64 {
    if process.has_children && process.running_ns < LEAST_NS { 0 } else { process.blocked_ns }
}

/// The native stacks that a journal defines.
struct Launches {
    info: ProcessInfo,
    /// Each one's frames, innermost first.
    stacks: Vec<(Id, Vec<Location>)>,
}

impl Launches {
    /// `None` if the journal cannot be read, which the report will say.
    fn read(journal: &Path, images: &mut Images) -> Option<Self> {
        let process = Run::open(journal).ok()?.processes().next()?.ok()?;
        let (mut known, mut stacks) = (BTreeMap::new(), Vec::new());
        for (id, definition) in &process.definitions {
            match definition {
                Definition::Image(path) => {
                    known.insert(*id, images.open(Path::new(OsStr::from_bytes(path))));
                }
                Definition::LaunchStack { frames, .. } if !frames.is_empty() => {
                    let locate = |(image, address): &(Id, u64)| {
                        known.get(image).map_or(UNMAPPED, |image| Location::Code(*image, *address))
                    };
                    stacks.push((*id, frames.iter().map(locate).collect()));
                }
                _ => {}
            }
        }
        Some(Self { info: process.info, stacks })
    }
}

fn resolve(
    process: Option<&Process>,
    launches: Launches,
    matters: bool,
    symbols: &mut Symbols,
) -> Tables {
    let (mut tree, mut stacks) = (Tree::default(), Vec::<FrameId>::new());
    for &(caller, location) in process.iter().flat_map(|process| &process.places) {
        stacks.push(tree.add(symbols, caller.map(|it| stacks[it as usize]), location));
    }
    let launch_stack = |(id, frames): (Id, Vec<Location>)| {
        let add = |caller, location| Some(tree.add(symbols, caller, location));
        Some((id, frames.into_iter().rev().fold(None, add)?))
    };
    let launch_stacks = launches.stacks.into_iter().filter_map(launch_stack).collect();
    Tables {
        start_raw_ns: process.map_or(launches.info.start_raw_ns, |process| process.start),
        threads: process.map(|process| process.threads.clone()).unwrap_or_default(),
        stacks,
        launch_stacks,
        ..tree.finish(symbols, matters.then_some(&launches.info.program))
    }
}

/// A journal with no events, which makes the process one of the run's.
fn write_journal(run: &Path, process: &Process, here: &ProcessInfo) -> io::Result<PathBuf> {
    let has_arguments = Settings::current().0.command_line;
    let info = ProcessInfo {
        program: process.program.clone(),
        command: if has_arguments {
            process.command.clone()
        } else {
            vec![process.program.clone()]
        },
        pid: process.pid,
        parent_pid: process.parent_pid,
        rank: process.rank,
        start: Ticks(process.start),
        start_raw_ns: process.start,
        start_unix_ns: here.start_unix_ns - here.start_raw_ns.saturating_sub(process.start),
        host: here.host.clone(),
        boot_id: here.boot_id.clone(),
        ..ProcessInfo::default()
    };
    fs::create_dir_all(run)?;
    let (path, file) = recorder::create_journal_file(run, &info)?;
    Journal::create(file, info, Options::default())?.mark_exit(Ticks(process.end));
    Ok(path)
}

fn write_samples(journal: &Path, tables: &Tables, process: Option<Process>) -> io::Result<()> {
    // Under another name until it is whole.
    let part = journal.with_extension(format!("{}.part", std::process::id()));
    let (path, is_sampled) = (journal.with_extension(samples::EXTENSION), process.is_some());
    let mut file = BufWriter::new(File::create(&part)?);
    file.write_all(&tables.file_head())?;
    process.map(|process| process.copy_samples(&mut file)).transpose()?;
    file.flush()?;
    // Another command that records into this run, as for another rank, may have sampled it.
    if !is_sampled && path.exists() { fs::remove_file(part) } else { fs::rename(part, path) }
}
