//! What `mpirun`, `mpiexec` or `srun` has told this process of its job. No MPI is involved.

use super::ancestry::{self, Relative};

/// The processes that start a job's ranks on one host, and last as long as it does there.
const DAEMONS: &[&str] =
    &["orte", "prte", "mpirun", "mpiexec", "hydra_pmi_proxy", "pmi_proxy", "slurmstepd"];
/// Slurm's steps from here up are not tasks of `srun`: a batch script, or `salloc`'s shell.
const SLURM_SPECIAL_STEPS: u32 = 0xffff_fff0;
/// The same for all ranks under any launcher, where set.
const ALLOCATION: &[&str] = &["SLURM_JOB_ID", "SLURM_RESTART_COUNT", "PBS_JOBID", "LSB_JOBID"];

/// This process's place in a job of several ranks.
pub struct Placement {
    pub launcher: &'static str,
    /// The launcher's id for the job, which a later job may get too; empty if it gives none.
    pub id: String,
    /// More that is equal for all ranks, and may differ between two jobs with one id.
    pub details: Vec<Option<String>>,
    pub rank: u32,
    pub ranks: Option<u32>,
    /// This process, then those above it.
    pub ancestry: Vec<Relative>,
}

impl Placement {
    /// `None` outside a job, and for a job of one rank, which is as any other program.
    pub fn find() -> Option<Self> {
        // A launcher may itself be started by `srun`, whose variables then describe its daemon.
        let is_hydra = text("MPI_LOCALRANKID").is_some();
        let found = open_mpi().or_else(|| if is_hydra { pmi() } else { slurm().or_else(pmi) });
        found.filter(|placement| placement.ranks != Some(1))
    }

    fn new(launcher: &'static str, rank: &str, ranks: &str, details: &[&str]) -> Option<Self> {
        Some(Self {
            launcher,
            id: String::new(),
            rank: number(rank)?,
            ranks: number(ranks),
            details: details.iter().chain(ALLOCATION).map(|name| text(name)).collect(),
            ancestry: ancestry::line(),
        })
    }

    /// The nearest of the launcher's processes above this one.
    pub fn daemon(&self) -> Option<&Relative> {
        let is_daemon = |it: &&Relative| DAEMONS.iter().any(|name| it.name.starts_with(name));
        self.ancestry.iter().skip(1).find(is_daemon)
    }
}

fn open_mpi() -> Option<Placement> {
    // Open MPI 4 draws the first of these at random for each job.
    let details = ["OMPI_MCA_orte_precondition_transports", "OMPI_MCA_orte_hnp_uri"];
    let found = Placement::new("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", &details)?;
    let id = text("PMIX_NAMESPACE").or_else(|| text("OMPI_MCA_ess_base_jobid"));
    Some(Placement { id: id.unwrap_or_default(), ..found })
}

/// MPICH's Hydra, and whatever else speaks PMI.
fn pmi() -> Option<Placement> {
    let found = Placement::new("mpiexec", "PMI_RANK", "PMI_SIZE", &[])?;
    // Hydra puts no id in the environment, but tells each of its proxies where `mpiexec` listens.
    let hydra = found.daemon().and_then(|proxy| {
        Some(format!("{}.{}", proxy.option("--control-port")?, proxy.option("--pgid")?))
    });
    Some(Placement { id: hydra.or_else(|| text("PMI_JOBID")).unwrap_or_default(), ..found })
}

fn slurm() -> Option<Placement> {
    let found = Placement::new("slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", &[])?;
    let job = text("SLURM_JOB_ID")?;
    let id = match number("SLURM_STEP_ID") {
        // What is typed into the shell of `srun --pty` is not a rank either.
        Some(..SLURM_SPECIAL_STEPS) if text("SLURM_PTY_PORT").is_some() => None,
        Some(step @ ..SLURM_SPECIAL_STEPS) => Some(format!("{job}.{step}")),
        Some(_) => None,
        None => found.daemon().is_none().then_some(job),
    };
    Some(Placement { id: id?, ..found })
}

fn text(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn number(name: &str) -> Option<u32> {
    text(name)?.trim().parse().ok()
}
