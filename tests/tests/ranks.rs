//! The ranks of a job find one run with no link to MPI, and the report compares them.

use std::fs::{self, File};
use std::path::Path;

use rocinstr_core::format::{ClockMatch, Definition, Job, MPI_CATEGORY, ProcessInfo, Ticks};
use rocinstr_core::reader::Run;
use rocinstr_core::writer::{Journal, Options, Thread};
use rocinstr_core::{Site, SiteInfo, SiteKind};
use rocinstr_tests::{Mpi, Sandbox, finding, row};

const PROGRAM: &str = env!("CARGO_BIN_EXE_processes");

/// Each run in the default folder, oldest first, as its journals' ranks.
fn runs(sandbox: &Sandbox) -> Vec<Vec<u32>> {
    let folders = fs::read_dir(sandbox.path().join("rocinstr-out")).unwrap();
    let mut runs: Vec<_> = folders.map(|run| Run::open(run.unwrap().path()).unwrap()).collect();
    runs.sort_by_key(|run| run.start_unix_ns);
    runs.iter().map(|run| run.journals.iter().filter_map(|it| it.info.rank).collect()).collect()
}

fn launch(mpi: Mpi, sandbox: &Sandbox, arguments: &[&str]) {
    let output = mpi.launcher(sandbox).args(arguments).output().unwrap();
    assert!(output.status.success(), "{mpi:?}: {output:?}");
}

/// Starts ranks at once, with the variables that srun(1) documents.
fn srun(sandbox: &Sandbox, ranks: &[u32], more: &[(&str, &str)]) {
    let start = |rank: &u32| {
        let mut command = sandbox.command(PROGRAM);
        command.arg("rank").env("SLURM_PROCID", rank.to_string()).env("ROCINSTR_EXPORT", "none");
        command.envs([("SLURM_JOB_ID", "41"), ("SLURM_STEP_ID", "0")]);
        command.env("SLURM_STEP_NUM_TASKS", "4").envs(more.iter().copied()).spawn().unwrap()
    };
    for mut rank in ranks.iter().map(start).collect::<Vec<_>>() {
        assert!(rank.wait().unwrap().success());
    }
}

#[test]
fn each_launch_is_one_run_of_labelled_ranks_and_their_children() {
    for mpi in Mpi::BOTH {
        let sandbox = Sandbox::default();
        launch(mpi, &sandbox, &["-n", "2", PROGRAM, "rank_with_children"]);
        launch(mpi, &sandbox, &["-n", "3", PROGRAM, "rank"]);
        assert_eq!(runs(&sandbox), [vec![0, 0, 0, 1, 1, 1], vec![0, 1, 2]], "{mpi:?}");
        let names = sandbox.trace(&[]).rows("select name from process where pid > 0 order by 1");
        assert_eq!(names, ["processes rank 0", "processes rank 1", "processes rank 2"]);
    }
}

#[test]
fn a_script_of_several_programs_is_one_run() {
    for mpi in Mpi::BOTH {
        let sandbox = Sandbox::default();
        launch(mpi, &sandbox, &["-n", "2", "sh", "-c", "\"$0\" rank; \"$0\" step; true", PROGRAM]);
        assert_eq!(runs(&sandbox), [[0, 0, 1, 1]], "{mpi:?}");
    }
}

#[test]
fn a_reused_id_is_a_new_run_even_if_the_first_job_lacked_ranks() {
    let sandbox = Sandbox::default();
    let same_job = "export PMIX_NAMESPACE=7 OMPI_MCA_orte_precondition_transports= \
                    OMPI_MCA_orte_hnp_uri=; [ $OMPI_COMM_WORLD_RANK -ge $1 ] || exec \"$0\" rank";
    for recording in ["1", "3"] {
        launch(Mpi::Open, &sandbox, &["-n", "3", "sh", "-c", same_job, PROGRAM, recording]);
    }
    assert_eq!(runs(&sandbox), [vec![0], vec![0, 1, 2]]);
    assert!(sandbox.run().path.ends_with("mpirun-7-2"));
}

#[test]
fn steps_of_srun_are_told_apart() {
    let sandbox = Sandbox::default();
    srun(&sandbox, &[0, 1], &[]);
    assert!(sandbox.run().path.ends_with("slurm-41.0"));
    let report = sandbox.report();
    let missing = "No journal from 2 of the 4 ranks, the first of them rank 2.";
    assert_eq!(finding(&report, "missing_ranks"), Some(missing));

    srun(&sandbox, &[0, 1, 2, 3], &[("SLURM_RESTART_COUNT", "1")]);
    srun(&sandbox, &[0, 1, 2, 3], &[("SLURM_STEP_ID", "1")]);
    srun(&sandbox, &[0, 1, 2, 3], &[("SLURM_STEP_ID", "1")]);
    assert_eq!(runs(&sandbox), [&[0, 1][..], &[0, 1, 2, 3], &[0, 1, 2, 3], &[0, 1, 2, 3]]);
    assert_eq!(finding(&sandbox.report(), "missing_ranks"), None);
}

#[test]
fn a_shell_or_a_lone_task_under_slurm_is_no_rank() {
    let sandbox = Sandbox::default();
    let cases =
        [("SLURM_STEP_ID", "4294967290"), ("SLURM_PTY_PORT", "1"), ("SLURM_STEP_NUM_TASKS", "1")];
    cases.iter().for_each(|case| srun(&sandbox, &[0], &[*case]));
    assert_eq!(runs(&sandbox), [[0; 0]; 3]);
}

#[test]
fn a_name_of_the_users_wins_and_the_ranks_stay() {
    let sandbox = Sandbox::default();
    srun(&sandbox, &[0, 1, 2, 3], &[("ROCINSTR_RUN", "tuned")]);
    assert!(sandbox.run().path.ends_with("tuned"));
    assert_eq!(runs(&sandbox), [[0, 1, 2, 3]]);
}

/// Each launcher's variables, as its source or manual gives them; `$` stands for the rank.
#[test]
fn other_launchers_give_one_run_of_labelled_ranks() {
    let torchrun = "RANK=$ WORLD_SIZE=3 MASTER_ADDR=node1 MASTER_PORT=29500 TORCHELASTIC_RUN_ID";
    let one_task = "SLURM_JOB_ID=41 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2";
    let tasks = "SLURM_JOB_ID=41 SLURM_STEP_ID=0 SLURM_PROCID=$ SLURM_STEP_NUM_TASKS=3";
    for (variables, name) in [
        (format!("{torchrun}=none"), "torchrun-node1.29500"),
        (format!("{torchrun}=tuning {one_task}"), "torchrun-tuning"),
        (format!("{torchrun}=alone RANK=0 WORLD_SIZE=1 {tasks}"), "slurm-41.0"),
        ("MPI_LOCALRANKID=$ PMI_RANK=$ PMI_SIZE=3 I_MPI_HYDRA_UUID=5e-1".into(), "mpiexec-5e-1"),
        ("FLUX_JOB_ID=ƒ2c FLUX_TASK_RANK=$ FLUX_JOB_SIZE=3".into(), "flux-ƒ2c"),
        (
            format!("FLUX_JOB_ID=f7 FLUX_TASK_RANK=$ FLUX_JOB_SIZE=3 PMI_RANK=$ {one_task}"),
            "flux-f7",
        ),
        ("PALS_APID=9d-2 PALS_RANKID=$".into(), "pals-9d-2"),
        (
            "PALS_APID=9d-3 PALS_RANKID=$ PMI_RANK=$ PMIX_RANK=$ PMIX_NAMESPACE=n".into(),
            "pals-9d-3",
        ),
        (
            format!("PALS_APID=41.0 PALS_RANKID=$ PMIX_RANK=$ PMIX_NAMESPACE=n {tasks}"),
            "slurm-41.0",
        ),
        ("PMIX_NAMESPACE=prterun-n1-7@1 PMIX_RANK=$".into(), "pmix-prterun-n1-7_1"),
    ] {
        let sandbox = Sandbox::default();
        // Each rank is a script of two programs, and the second launch has the id of the first.
        for rank in ["0", "1", "2", "0", "1", "2"] {
            let mut env = sandbox.command("env");
            env.args(variables.replace('$', rank).split(' ')).arg("ROCINSTR_EXPORT=none");
            env.args(["sh", "-c", "\"$0\" rank; \"$0\" step; true", PROGRAM]);
            assert!(env.output().unwrap().status.success());
        }
        assert_eq!(runs(&sandbox), [[0, 0, 1, 1, 2, 2]; 2], "{variables}");
        assert!(sandbox.run().path.ends_with(format!("{name}-2")), "{:?}", sandbox.run().path);
    }
}

const MS: u64 = 1_000_000;
const EPOCH: u64 = 1_800_000_000_000 * MS;
static STEP: Site = Site::new(SiteInfo::new(SiteKind::Span, "step"));
static SOLVE: Site = Site::new(SiteInfo::new(SiteKind::Span, "solve"));
static EXCHANGE: Site = Site::new(SiteInfo::new(SiteKind::Span, "exchange"));
static BARRIER: Site =
    Site::new(SiteInfo { category: MPI_CATEGORY, ..SiteInfo::new(SiteKind::Wait, "MPI_Barrier") });

/// A rank that solves for a while and then waits, until 100 ms have passed. Ranks come two to a
/// host, with the same process ids on each. The second host's clocks are 3 s ahead.
fn write_rank(folder: &Path, rank: u32, solve_ms: u64, wait: &'static Site, is_measured: bool) {
    let (host, pid, ahead) =
        (format!("node{}", rank / 2), 100 + rank % 2, rank as u64 / 2 * 3000 * MS);
    fs::create_dir_all(folder).unwrap();
    let file = File::create_new(folder.join(format!("{host}-{pid}.journal"))).unwrap();
    let info = ProcessInfo {
        program: "solver".into(),
        boot_id: host.clone(),
        host,
        pid,
        rank: Some(rank),
        job: Some(Job { name: "slurm-1.0".into(), ranks: Some(4) }),
        start_raw_ns: ahead,
        start_unix_ns: EPOCH + ahead,
        ..ProcessInfo::default()
    };
    let journal = Journal::create(file, info, Options::default()).unwrap();
    if is_measured {
        let measured = ClockMatch { raw_ns: ahead, job_ns: EPOCH, error_ns: 1000 };
        journal.define(&Definition::ClockMatch(measured));
    }
    let lane = journal.lane(Thread::new(pid, "main"), Ticks(0)).unwrap();
    let step = lane.enter(&STEP, Ticks(0)).unwrap();
    for (site, start, end) in [(&SOLVE, 0, solve_ms), (wait, solve_ms, 100)] {
        let frame = lane.enter(site, Ticks(start * MS)).unwrap();
        lane.leave(frame, Ticks(end * MS));
    }
    lane.leave(step, Ticks(100 * MS));
    journal.mark_exit(Ticks(100 * MS));
}

#[test]
fn the_report_compares_ranks_and_names_the_straggler() {
    for (wait, times, straggler) in [
        (&BARRIER, [40, 30, 90, 40], Some(2)),
        (&EXCHANGE, [40, 30, 90, 40], Some(2)),
        (&BARRIER, [50, 50, 51, 49], None),
        (&EXCHANGE, [50, 50, 51, 49], None),
    ] {
        let sandbox = Sandbox::default();
        let run = sandbox.path().join("rocinstr-out/job");
        (0..).zip(times).for_each(|(rank, ms)| write_rank(&run, rank, ms, wait, false));
        let report = sandbox.report();
        let solve = row(&report["rank_functions"], "solve");
        let spread =
            ["least_ns", "mean_ns", "most_ns"].map(|key| solve[key].as_u64().unwrap() / MS);
        assert_eq!(spread, [*times.iter().min().unwrap(), 50, times[2]]);
        assert_eq!((&solve["most_rank"], report["straggler"].as_u64()), (&2.into(), straggler));
        let text = "Rank 2 on `node1` is the straggler, 50.0 ms behind the median rank. \
                    `solve` takes it 90.0 ms against 40.0 ms.";
        assert_eq!(finding(&report, "straggler"), straggler.map(|_| text));
    }
}

#[test]
fn hosts_copied_to_a_folder_each_merge_on_one_clock() {
    for is_measured in [false, true] {
        let sandbox = Sandbox::default();
        let out = sandbox.path().join("rocinstr-out");
        for rank in 0..4 {
            // One measurement places its whole host.
            let is_measured = is_measured && rank % 2 == 0;
            write_rank(&out.join(format!("from-{}", rank / 2)), rank, 50, &BARRIER, is_measured);
        }
        write_rank(&out.join("a second copy"), 0, 50, &BARRIER, is_measured);
        write_rank(&out.join("a second copy"), 1, 50, &BARRIER, false);
        let starts = sandbox.trace(&[]).rows(
            "include perfetto module slices.with_context; select process_name, ts / 1000000
             from thread_slice where name = 'step' order by 1",
        );
        let late = if is_measured { 0 } else { 3000 };
        let expected = (0..).zip([0, 0, late, late]).map(|(r, ms)| format!("solver rank {r}|{ms}"));
        assert_eq!(starts, expected.collect::<Vec<_>>());
        assert_eq!(finding(&sandbox.report(), "wall_clocks").is_none(), is_measured);
    }
}
