//! What a launcher, such as `mpirun`, `srun` or `torchrun`, has told this process of its job. No MPI is involved.

use super::ancestry::{self, Relative};

/// The processes that start a job's ranks on one host, and last as long as it does there.
const DAEMONS: &[&str] = &[
    "orte",
    "prte",
    "mpirun",
    "mpiexec",
    "hydra_pmi_proxy",
    "pmi_proxy",
    "slurmstepd",
    "flux-shell",
    "palsd",
];
/// Slurm's steps from here up are not tasks of `srun`: a batch script, or `salloc`'s shell.
const SLURM_SPECIAL_STEPS: u32 = 0xffff_fff0;
/// The same for all ranks under any launcher, where set.
const ALLOCATION: &[&str] = &["SLURM_JOB_ID", "SLURM_RESTART_COUNT", "PBS_JOBID", "LSB_JOBID"];

/// Whether a program of this name only starts a job's ranks.
pub fn is_launcher(program: &str) -> bool {
    DAEMONS.iter().any(|name| program.starts_with(name))
}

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
    /// The variable that gave the rank.
    rank_variable: &'static str,
}

impl Placement {
    /// `None` outside a job, and for a job of one rank, which is as any other program.
    pub fn find() -> Option<Self> {
        // One launcher may start another, whose ranks then inherit the variables of both. So those
        // that are usually the inner one come first, and the protocols that many speak come last.
        let hydra = || text("MPI_LOCALRANKID").and_then(|_| pmi());
        let launchers = [torchrun, open_mpi, hydra, flux, slurm, pals, pmi, pmix];
        launchers.iter().find_map(|find| find()).filter(|placement| placement.ranks != Some(1))
    }

    fn new(
        launcher: &'static str,
        rank: &'static str,
        ranks: &str,
        details: &[&str],
    ) -> Option<Self> {
        Some(Self {
            launcher,
            id: String::new(),
            rank: number(rank)?,
            ranks: number(ranks),
            details: details.iter().chain(ALLOCATION).map(|name| text(name)).collect(),
            ancestry: ancestry::line(),
            rank_variable: rank,
        })
    }

    /// The nearest of the launcher's processes above this one.
    pub fn daemon(&self) -> Option<&Relative> {
        let is_daemon = |it: &&Relative| is_launcher(&it.name);
        // That of a launcher above `torchrun` may outlast several of its jobs.
        self.ancestry.iter().skip(1).find(is_daemon).filter(|_| self.launcher != TORCHRUN)
    }

    /// The process that the launcher started as this rank: this one, or a script above it.
    pub fn first_of_rank(&self) -> Option<&Relative> {
        let (own, above) = self.ancestry.split_first()?;
        let (name, rank) = (self.rank_variable, text(self.rank_variable));
        above.iter().take_while(|it| it.variable(name) == rank).last().or(Some(own))
    }
}

const TORCHRUN: &str = "torchrun";

fn torchrun() -> Option<Placement> {
    let id = text("TORCHELASTIC_RUN_ID")?;
    // With one worker in all, any ranks are those of a launcher above it.
    let found =
        Placement::new(TORCHRUN, "RANK", "WORLD_SIZE", &[]).filter(|it| it.ranks != Some(1))?;
    let store = ["MASTER_ADDR", "MASTER_PORT"].map(text);
    // That is the id of every job that was given none.
    let is_unnamed = id == "none";
    let id = if is_unnamed { store.clone().map(Option::unwrap_or_default).join(".") } else { id };
    // The nodes may come from different allocations, and may count restarts differently.
    Some(Placement { id, details: store.into(), ..found })
}

fn open_mpi() -> Option<Placement> {
    // Open MPI 4 draws the first of these at random for each job.
    let details = ["OMPI_MCA_orte_precondition_transports", "OMPI_MCA_orte_hnp_uri"];
    let found = Placement::new("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", &details)?;
    let id = text("PMIX_NAMESPACE").or_else(|| text("OMPI_MCA_ess_base_jobid"));
    Some(Placement { id: id.unwrap_or_default(), ..found })
}

/// The Hydra of MPICH or of Intel MPI, and whatever else speaks PMI.
fn pmi() -> Option<Placement> {
    let found = Placement::new("mpiexec", "PMI_RANK", "PMI_SIZE", &[])?;
    // MPICH's puts no id in the environment, but tells each of its proxies where `mpiexec` listens.
    let hydra = found.daemon().and_then(|proxy| {
        Some(format!("{}.{}", proxy.option("--control-port")?, proxy.option("--pgid")?))
    });
    let id = hydra.or_else(|| text("I_MPI_HYDRA_UUID")).or_else(|| text("PMI_JOBID"));
    Some(Placement { id: id.unwrap_or_default(), ..found })
}

fn flux() -> Option<Placement> {
    let id = text("FLUX_JOB_ID")?;
    Some(Placement { id, ..Placement::new("flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", &[])? })
}

/// The `mpiexec` of HPE's Cray systems.
fn pals() -> Option<Placement> {
    let id = text("PALS_APID")?;
    Some(Placement { id, ..Placement::new("pals", "PALS_RANKID", "PMI_SIZE", &[])? })
}

/// Whatever else speaks PMIx, which puts no count of ranks in the environment.
fn pmix() -> Option<Placement> {
    // Open MPI makes up such a name in a program that no launcher started.
    let id = text("PMIX_NAMESPACE").filter(|name| !name.starts_with("singleton"))?;
    Some(Placement { id, ..Placement::new("pmix", "PMIX_RANK", "PMI_SIZE", &[])? })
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
