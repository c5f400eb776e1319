//! Real MPI launchers, kept to this host: loopback and shared memory only.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use rocinstr_skip::{Need, skip};

use crate::native::{compile, in_repository};
use crate::{Recorded, Sandbox};

const MPICH_5: &str = "target/tools/mpich-5";

/// An MPI implementation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mpi {
    /// Debian's Open MPI.
    Open,
    /// Debian's MPICH.
    Mpich,
    /// conda-forge's MPICH 5, built for the ABI of the MPI 5 standard.
    Standard,
}

impl Mpi {
    /// Those that Debian has.
    pub const BOTH: [Self; 2] = [Self::Open, Self::Mpich];

    /// One of each ABI, as far as they are installed.
    pub fn each_abi() -> impl Iterator<Item = Self> {
        let standard = match in_repository(MPICH_5).exists() {
            true => Some(Self::Standard),
            false => skip(Need::Mpich5),
        };
        Self::BOTH.into_iter().chain(standard)
    }

    /// Its C compiler.
    pub fn compiler(self) -> &'static str {
        match self {
            Self::Open => "mpicc.openmpi",
            Self::Mpich => "mpicc.mpich",
            Self::Standard => "cc",
        }
    }

    /// Compiles a file of the repository against it, as [`compile`] does.
    pub fn compile(self, source: &str, output: &str, arguments: &[&str]) -> PathBuf {
        let prefix = in_repository(MPICH_5).display().to_string();
        // What its own `mpicc_abi` gives a compiler that is not installed with it.
        let flags = ["-DMPI_ABI", "-I{}/include", "-L{}/lib", "-Wl,-rpath,{}/lib", "-lmpi_abi"];
        let flags = flags.map(|flag| flag.replace("{}", &prefix));
        let flags = flags.iter().map(String::as_str).filter(|_| self == Self::Standard);
        let arguments: Vec<_> = arguments.iter().copied().chain(flags).collect();
        compile(self.compiler(), source, &format!("{output}_{self:?}"), &arguments)
    }

    /// Its launcher in `sandbox`, ready for `-n` and a program. A job that hangs is ended.
    pub fn launcher(self, sandbox: &Sandbox) -> Command {
        let (line, settings): (_, &[_]) = match self {
            Self::Open => (
                "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none \
                 --mca plm isolated --mca oob_tcp_if_include lo --mca pml ob1 --mca btl self,vader \
                 --mca btl_vader_single_copy_mechanism none --mca mpi_yield_when_idle 1",
                &[],
            ),
            Self::Mpich | Self::Standard => (
                "mpiexec.hydra -launcher fork -iface lo -hosts 127.0.0.1",
                &[("UCX_TLS", "self,posix"), ("UCX_LOG_LEVEL", "error")],
            ),
        };
        let mut command = sandbox.command("timeout");
        let mut words = line.split_whitespace().map(PathBuf::from);
        let folder = (self == Self::Standard).then(|| in_repository(MPICH_5).join("bin"));
        let program = words.next().map(|name| folder.unwrap_or_default().join(name));
        command.arg("120").args(program).args(words).envs(settings.iter().copied());
        // Two launchers that start at once race to create a shared folder there.
        command.env("TMPDIR", sandbox.path());
        command
    }

    /// Runs a job in a new sandbox.
    pub fn run(self, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Recorded {
        // Ranks spin as they wait, so two jobs at once starve each other.
        static TURN: Mutex<()> = Mutex::new(());
        let (_turn, sandbox) = (TURN.lock(), Sandbox::default());
        let output = prepare(&mut self.launcher(&sandbox)).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        Recorded { sandbox, status: output.status, stdout, stderr }
    }
}
