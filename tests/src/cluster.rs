//! Real MPI launchers, kept to this host: loopback and shared memory only.

use std::process::Command;
use std::sync::Mutex;

use crate::{Recorded, Sandbox};

/// An MPI implementation, as Debian installs it beside the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mpi {
    /// Open MPI.
    Open,
    /// MPICH.
    Mpich,
}

impl Mpi {
    /// One of each ABI.
    pub const BOTH: [Self; 2] = [Self::Open, Self::Mpich];

    /// Its C compiler.
    pub fn compiler(self) -> &'static str {
        match self {
            Self::Open => "mpicc.openmpi",
            Self::Mpich => "mpicc.mpich",
        }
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
            Self::Mpich => (
                "mpiexec.hydra -launcher fork -iface lo -hosts 127.0.0.1",
                &[("UCX_TLS", "self,posix"), ("UCX_LOG_LEVEL", "error")],
            ),
        };
        let mut command = sandbox.command("timeout");
        command.arg("120").args(line.split_whitespace()).envs(settings.iter().copied());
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
