//! Starting and ending the process's recording.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use super::family::{self, Family};
use super::liveness::Liveness;
use super::message::{debug, say};
use super::run_folder::{self, Home};
use super::{has_memory_for_chores, process, thread};
use crate::clock;
use crate::settings::{Mode, Settings};
use crate::writer::{Journal, Options, Phase, StartUp};

/// The default cap of a timeline, unless the disk is short: about 700 million spans.
const TIMELINE_SIZE: u64 = 4 << 30;
const RING_SIZE: u64 = 32 << 20;

pub struct Session {
    pub journal: &'static Journal,
    pub settings: &'static Settings,
    pub path: PathBuf,
    pub home: Home,
    liveness: Option<Liveness>,
    descriptor: RawFd,
    finished: AtomicBool,
}

static SESSION: StartUp<Session> = StartUp::new();
/// In a forked child, the session it inherited.
static PARENT: AtomicPtr<Session> = AtomicPtr::new(std::ptr::null_mut());

#[inline]
pub fn started() -> Option<&'static Session> {
    SESSION.get()
}

/// How far start-up has come. It does not start the recorder.
pub fn phase() -> Phase {
    SESSION.phase()
}

pub fn start() -> Option<&'static Session> {
    watch_forks();
    SESSION.get_or_start(|| {
        if !has_memory_for_chores() {
            say(format_args!("not recording: out of memory"));
            return None;
        }
        // SAFETY: it is null or a leaked session.
        let parent = unsafe { PARENT.load(Ordering::Relaxed).as_ref() };
        let settings = parent.map_or_else(read_settings, |parent| parent.settings);
        if settings.mode == Mode::Off {
            return None;
        }
        let refuse = |error: &io::Error| {
            if error.kind() == io::ErrorKind::OutOfMemory {
                return say(format_args!("not recording: out of memory"));
            }
            let out = settings.out.display();
            say(format_args!("not recording: cannot write in {out}: {error}; set ROCINSTR_OUT"));
        };
        let session = open(settings, parent).inspect_err(refuse).ok()?;
        if settings.debug {
            debug(format_args!("recording to {}", session.path.display()));
        }
        Some(Box::leak(Box::new(session)))
    })
}

fn read_settings() -> &'static Settings {
    let (settings, errors) = Settings::fix();
    errors.iter().for_each(super::message::refuse);
    Box::leak(Box::new(settings))
}

fn open(settings: &'static Settings, parent: Option<&Session>) -> io::Result<Session> {
    let mut process = process::describe(settings.mode);
    let home = match parent {
        Some(parent) => parent.home.clone(),
        None => run_folder::create(settings, &process)?,
    };
    (process.rank, process.job) = (home.rank, home.job.clone());
    let (path, file) = run_folder::create_journal(&home.run, &process)?;
    let liveness = Liveness::hold(&path);
    let descriptor = file.as_raw_fd();
    let default_size = if settings.mode == Mode::Ring { RING_SIZE } else { TIMELINE_SIZE };
    let options = Options {
        max_size: settings.max_size.unwrap_or_else(|| default_size.min(spare_bytes(&file))),
        filter: settings.filter.clone(),
        tick_ns: None,
        say,
    };
    let journal = Journal::create(file, process, options).inspect_err(|_| {
        let _ = fs::remove_file(&path).and_then(|()| fs::remove_dir(&home.run));
    })?;
    if parent.is_none() {
        stay_loaded();
    }
    thread::prepare();
    Ok(Session {
        journal,
        settings,
        path,
        home,
        liveness,
        descriptor,
        finished: AtomicBool::new(false),
    })
}

/// A quarter of the free space: the program and its other processes need the disk too.
fn spare_bytes(file: &File) -> u64 {
    free_space(file).map_or(u64::MAX, |free| (free / 4).max(64 << 10))
}

/// The bytes that can still be written beside an open file or folder. `None` where the file
/// system has no size, or does not say.
pub fn free_space(file: &File) -> Option<u64> {
    // SAFETY: `statvfs` is plain integers, and the call only writes to it.
    let disk = unsafe {
        let mut disk: libc::statvfs = std::mem::zeroed();
        (libc::fstatvfs(file.as_raw_fd(), &mut disk) == 0 && disk.f_blocks > 0).then_some(disk)
    };
    disk.map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// In a shared library, keeps `dlclose` from unloading code that others will call, such as
/// threads as they exit.
pub fn stay_loaded() {
    // SAFETY: `Dl_info` is plain pointers that `dladdr` fills; `RTLD_NOLOAD` runs no code.
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        let mut program: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(libc::getauxval(libc::AT_PHDR) as *const _, &mut program);
        if libc::dladdr(stay_loaded as *const _, &mut library) != 0
            && library.dli_fbase != program.dli_fbase
        {
            libc::dlopen(
                library.dli_fname,
                libc::RTLD_NOLOAD | libc::RTLD_NODELETE | libc::RTLD_LAZY,
            );
        }
    }
}

/// Makes forked children start journals of their own, in this process's run. The recorder does
/// this as it starts; calling it before `main` covers earlier forks too.
pub fn watch_forks() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        if let Some(parent) = started() {
            PARENT.store(std::ptr::from_ref(parent).cast_mut(), Ordering::Relaxed);
            parent.liveness.iter().for_each(Liveness::disown);
        }
        family::after_fork();
        SESSION.reset();
        thread::forget_lane();
    }
    if !WATCHING.swap(true, Ordering::Relaxed) {
        thread::unobserved(|| has_memory_for_chores().then(Family::found));
        // SAFETY: the handlers only make system calls, and store to atomics and to constant
        // thread-locals.
        unsafe { libc::pthread_atfork(Some(family::before_fork), None, Some(in_child)) };
    }
}

/// A recording whose process is exiting.
#[derive(Clone, Copy, Debug)]
pub struct Finished {
    /// The journal's file.
    pub journal: &'static Path,
    /// The settings it was made with.
    pub settings: &'static Settings,
}

/// Marks the journal as ended normally and runs `then` on it, with this thread's events ignored.
/// It does so once, and only if this process recorded. Other threads may go on recording.
pub fn finish(then: impl FnOnce(Finished)) {
    let Some(session) = started() else { return };
    if session.finished.swap(true, Ordering::Relaxed) {
        return;
    }
    session.journal.mark_exit(clock::now());
    thread::unobserved(|| match has_memory_for_chores().then(|| restore_if_deleted(session)) {
        Some(Ok(())) => then(Finished { journal: &session.path, settings: session.settings }),
        Some(Err(error)) => say(format_args!("{} is gone: {error}", session.path.display())),
        None => say(format_args!(
            "run in {}; out of memory at exit, export it with `cargo rocinstr convert`",
            session.home.run.display()
        )),
    });
}

/// A journal whose folder was deleted lives on in its descriptor.
fn restore_if_deleted(session: &Session) -> io::Result<()> {
    if session.path.exists() {
        return Ok(());
    }
    let mut kept = File::open(format!("/proc/self/fd/{}", session.descriptor))?;
    let mut signature = [0; 8];
    io::Read::read_exact(&mut kept, &mut signature)?;
    if u64::from_le_bytes(signature) != crate::format::header::SIGNATURE {
        return Err(io::ErrorKind::NotFound.into());
    }
    kept.rewind()?;
    session.path.parent().map_or(Ok(()), fs::create_dir_all)?;
    io::copy(&mut kept, &mut File::create_new(&session.path)?).map(drop)
}
