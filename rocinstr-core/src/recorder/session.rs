//! Starting and ending the process's recording.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};

use super::family::{self, Family};
use super::message::{debug, say};
use super::run_folder::{self, Home};
use super::{has_memory_for_chores, liveness, process, thread};
use crate::clock;
use crate::os::copies::shared;
use crate::os::disk::{self, Share};
use crate::os::{self, KeptFile, without_write_signals};
use crate::settings::{LEAST_MAX_SIZE, Mode, Settings};
use crate::writer::{Journal, LaunchStacks, Options, Phase, StartUp};

/// The default cap of a timeline, unless the disk is short: about 700 million spans.
const TIMELINE_SIZE: u64 = 4 << 30;
const RING_SIZE: u64 = 32 << 20;

pub struct Session {
    pub journal: &'static Journal,
    pub settings: &'static Settings,
    pub path: PathBuf,
    pub home: Home,
    pub stacks: Option<LaunchStacks>,
    file: &'static KeptFile,
    /// `None` if the user has set the size cap.
    share: Option<&'static Share>,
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
        let session = without_write_signals(|| open(settings, parent)).inspect_err(refuse).ok()?;
        if settings.debug {
            debug(format_args!("recording to {}", session.path.display()));
        }
        Some(Box::leak(Box::new(session)))
    })
}

fn read_settings() -> &'static Settings {
    /// If no session follows, this shows leak checkers that they are not lost.
    #[used]
    static KEPT: AtomicPtr<Settings> = AtomicPtr::new(std::ptr::null_mut());
    let (settings, errors) = Settings::fix();
    errors.iter().for_each(super::message::refuse);
    let settings = &*Box::leak(Box::new(settings));
    KEPT.store(std::ptr::from_ref(settings).cast_mut(), Ordering::Relaxed);
    settings
}

fn open(settings: &'static Settings, parent: Option<&Session>) -> io::Result<Session> {
    let mut process = process::describe(settings);
    process.mode = parent.map_or(settings.mode, |parent| parent.journal.lasting_mode());
    let home = match parent {
        Some(parent) => parent.home.clone(),
        None => run_folder::create(settings, &process)?,
    };
    (process.rank, process.job) = (home.rank, home.job.clone());
    let (path, file) = run_folder::create_journal(&home.run, &process)?;
    let file = &*Box::leak(Box::new(file));
    liveness::hold(&path);
    let share = match (settings.max_size, home.run.parent()) {
        (None, Some(runs)) => Some(&*Box::leak(Box::new(Share::new(runs)?))),
        _ => None,
    };
    let options = Options {
        max_size: size_cap(settings, process.mode, file),
        filter: settings.filter.clone(),
        tick_ns: None,
        say,
    };
    let is_further_copy = shared().journals.fetch_add(1, Ordering::Relaxed) > 0;
    process.fork = process.fork.filter(|_| !is_further_copy);
    let journal = Journal::create_in(file, share, process, options).inspect_err(|_| {
        shared().journals.fetch_sub(1, Ordering::Relaxed);
        let _ = fs::remove_file(&path).and_then(|()| fs::remove_dir(&home.run));
    })?;
    journal.allow_timeline(size_cap(settings, Mode::Timeline, file));
    if is_further_copy {
        journal.mark_further_copy();
    }
    shared().unfinished.fetch_add(1, Ordering::Relaxed);
    if parent.is_none() {
        stay_loaded();
        #[cfg(target_env = "gnu")]
        watch_exit_status();
    }
    thread::prepare();
    let stacks = settings.stacks.then(|| LaunchStacks::new(journal)).flatten();
    Ok(Session {
        journal,
        settings,
        path,
        home,
        stacks,
        file,
        share,
        finished: AtomicBool::new(false),
    })
}

/// Has the exit status noted, which tells a panic in `main` or a failure from a run that finished.
/// Only glibc passes it to a handler. Forked children inherit that.
#[cfg(target_env = "gnu")]
fn watch_exit_status() {
    use std::ffi::{c_int, c_void};
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn note(status: c_int, _: *mut c_void) {
        if let Some(session) = started() {
            session.journal.mark_status(status as u8);
        }
    }
    // SAFETY: the handler ignores its argument, and its library stays loaded.
    unsafe { on_exit(note, std::ptr::null_mut()) };
}

fn size_cap(settings: &Settings, mode: Mode, file: &KeptFile) -> u64 {
    let part_of_disk = |parts: u64| free_space(file).map_or(u64::MAX, |free| free / parts);
    let cap = match mode {
        // Small enough that the rings of several workers can all go round.
        Mode::Ring => {
            let cap = settings.max_size.unwrap_or_else(|| RING_SIZE.min(part_of_disk(32)));
            cap.min(disk::file_size_limit())
        }
        _ => settings.max_size.unwrap_or_else(|| TIMELINE_SIZE.min(part_of_disk(4))),
    };
    cap.max(LEAST_MAX_SIZE)
}

fn free_space(file: &KeptFile) -> Option<u64> {
    file.with(|file| Ok(disk::free_space(file))).ok()?
}

/// Whether an export of this many bytes leaves the program enough of the disk.
pub fn has_disk_for(bytes: u64) -> bool {
    let Some(Session { file, share: Some(share), .. }) = started() else { return true };
    free_space(file).is_none_or(|free| share.admits_export(bytes, free))
}

/// The kernel's counts of what the process has used, as they stood when it began or when a journal
/// last noted them. Every copy of this crate in the process has the same; they start as zeros.
pub fn usage_so_far() -> &'static [AtomicU64; 6] {
    &shared().usage_so_far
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
        }
        family::after_fork();
        SESSION.reset();
        thread::forget_lane();
    }
    if !WATCHING.swap(true, Ordering::Relaxed) {
        thread::unobserved(|| {
            // The handlers need it, and cannot look for it.
            shared();
            has_memory_for_chores().then(Family::get);
            os::make_room_for_kept_files();
        });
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
    /// Whether no other copy of this crate in the process still records.
    pub is_last: bool,
}

/// Marks the journal as ended normally and runs `then` on it, with this thread's events ignored.
/// It does so once, and only if this process recorded. Other threads may go on recording.
pub fn finish(then: impl FnOnce(Finished)) {
    let Some(session) = started() else { return };
    if session.finished.swap(true, Ordering::Relaxed) {
        return;
    }
    session.journal.mark_exit(clock::now());
    let is_last = shared().unfinished.fetch_sub(1, Ordering::Relaxed) == 1;
    thread::unobserved(|| match has_memory_for_chores().then(|| restore_if_deleted(session)) {
        Some(Ok(())) => {
            then(Finished { journal: &session.path, settings: session.settings, is_last });
        }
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
    let mut kept =
        session.file.with(|it| File::open(format!("/proc/self/fd/{}", it.as_raw_fd())))?;
    fs::create_dir_all(&session.home.run)?;
    let mut copy = File::create_new(&session.path)?;
    without_write_signals(|| io::copy(&mut kept, &mut copy)).map(drop)
}
