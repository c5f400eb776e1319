//! `record`: run any command, sample it, and report. `run`, `test` and `bench` end here too.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use rocinstr_core::format::run_stamp;
use rocinstr_core::recorder::{self, Home};
use rocinstr_core::settings::{self, Mode, Settings};
use rocinstr_sampler::{Sampler, Scope};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::SIGTERM;

use crate::interruption::Interruption;
use crate::watch::Watch;
use crate::{preload, report};

/// Not a round number, so that the samples do not keep step with a program's timers.
const DEFAULT_RATE: u32 = 999;
const RATE: &str = "ROCINSTR_SAMPLE_RATE";
const STACKS: &str = "ROCINSTR_STACKS";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (program, arguments) = args.command.split_first().context("give a command to record")?;
    let mut command = Command::new(program);
    command.args(arguments);
    Recording::new("record", Settings::current().0.out)?.of(command, Scope::Everything)
}

/// Where a command will be recorded, and how.
pub struct Recording {
    out: PathBuf,
    name: String,
    rate: u32,
    /// Where a launcher has started this command once for each rank.
    home: Option<Home>,
}

impl Recording {
    /// A new run in the folder `out`, whose name starts with `verb` unless the user has chosen one.
    pub fn new(verb: &str, out: PathBuf) -> Result<Self> {
        let mut settings = Settings::current().0;
        settings.out = std::path::absolute(out)?;
        let parse = |text: String| {
            let off = (settings::parse_switch(&text) == Some(false)).then_some(0);
            let rate = text.parse().ok().filter(|rate| *rate <= 20_000).or(off);
            rate.with_context(|| format!("{RATE} is {text:?}, but must be off, or at most 20000"))
        };
        let rate = settings::text(RATE).map_or(Ok(DEFAULT_RATE), parse)?;
        let home = recorder::home_of_rank(&settings).context("cannot make the job's run")?;
        let of_job =
            home.as_ref().and_then(|home| Some(home.run.file_name()?.to_str()?.to_owned()));
        Ok(Self {
            name: settings.run.or(of_job).unwrap_or_else(|| format!("{verb}-{}", run_stamp())),
            rate: if settings.mode == Mode::Off { 0 } else { rate },
            out: settings.out,
            home,
        })
    }

    /// Runs the command, prints the report however it ends, and gives its status.
    pub fn of(self, mut command: Command, scope: Scope) -> Result<ExitCode> {
        let (run, program) = (self.out.join(&self.name), command.get_program().to_owned());
        command.env("ROCINSTR_OUT", &self.out).env("ROCINSTR_RUN", &self.name);
        if settings::text(STACKS).is_none() {
            command.env(STACKS, "on");
        }
        let _library = preload::offer(&mut command, &self.out).unwrap_or_else(|error| {
            eprintln!("warning: only programs built with rocinstr will show GPU work: {error:#}");
            None
        });
        let mut watch = Watch::new(&run);
        // A run with a name of the user's may hold earlier processes, which are no news if this fails.
        let earlier = watch.journals();
        // These signals are for the program; its recording is still worth a report. A terminal sends
        // Ctrl-C to both, but a request to end may come to this process alone.
        let (interruption, termination) = (Interruption::watch()?, Interruption::by(SIGTERM)?);
        let sampler = Sampler::start(self.rate, scope).context("cannot start sampling")?;
        let wait = || {
            let child = command.spawn().with_context(|| format!("cannot start {program:?}"))?;
            // The program keeps the limit that it has just inherited. Each file that it maps is held.
            _ = rlimit::increase_nofile_limit(u64::MAX);
            let pid = Pid::from_child(&child);
            let pass_on = || {
                if termination.take() {
                    _ = kill_process(pid, Signal::TERM);
                }
            };
            watch.wait(child, pass_on).with_context(|| format!("cannot wait for {program:?}"))
        };
        let status = interruption.outlast(|| termination.outlast(wait))?;

        // The status stays the program's, whatever fails from here on.
        let refusal = sampler.refusal().map(String::from);
        let own_rank = self.home.as_ref().and_then(|home| home.rank);
        if let Err(error) = sampler.finish(&run, &earlier, own_rank) {
            eprintln!("warning: cannot keep the samples in {}: {error}", run.display());
        }
        if self.home.as_ref().is_some_and(|home| !is_last_rank(home)) {
            if own_rank == Some(0) {
                eprintln!("rocinstr: the last rank to end prints the report of {}", run.display());
            }
        } else if watch.journals().len() > earlier.len() {
            let reported = report::run(report::Args { path: Some(run), ..Default::default() });
            reported.err().into_iter().for_each(|error| eprintln!("warning: no report: {error:#}"));
        } else if let Some(refusal) = refusal {
            eprintln!("warning: nothing was recorded. {refusal}");
        } else if status.success() {
            eprintln!(
                "warning: nothing was recorded: the program ran no annotation and no kernel, and no sample fell in it"
            );
        }
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        Ok(ExitCode::from(code.unwrap_or(1) as u8))
    }
}

/// Says that this rank's samples are kept. True for one rank only, once every rank has said so; or
/// for the first rank, where the launcher does not let them know that.
fn is_last_rank(home: &Home) -> bool {
    let ranks = home.job.as_ref().and_then(|job| job.ranks);
    let (Some(meeting), Some(rank), Some(ranks)) = (&home.meeting, home.rank, ranks) else {
        return home.rank == Some(0);
    };
    let folder = meeting.join("recorded");
    let count = fs::create_dir_all(&folder)
        .and_then(|()| File::create(folder.join(rank.to_string())))
        .and_then(|_| Ok(fs::read_dir(&folder)?.count()));
    // Only one rank can move the folder, which also clears it for a script's next command.
    let taken = meeting.join(format!("reported-{}", run_stamp()));
    count.is_ok_and(|count| count >= ranks as usize) && fs::rename(&folder, taken).is_ok()
}
