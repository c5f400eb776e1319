//! The `mpi` feature, on real libraries of each ABI.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use rocinstr_core::format::Definition;
use rocinstr_core::reader::{Exit, Owner, PathId, Process};
use rocinstr_tests::native::{in_repository, keep_build};
use rocinstr_tests::{Mpi, Recorded, finding, row};

/// The setting that gives a program the C library, built with the feature.
fn preload() -> &'static str {
    static PRELOAD: OnceLock<String> = OnceLock::new();
    PRELOAD.get_or_init(|| {
        let arguments = "-p rocinstr-capi --features rocinstr/mpi";
        let copy = keep_build(arguments, "librocinstr_capi.so", "librocinstr_with_mpi.so");
        format!("LD_PRELOAD={}", copy.display())
    })
}

fn program(mpi: Mpi) -> &'static PathBuf {
    static PROGRAMS: [OnceLock<PathBuf>; 3] = [const { OnceLock::new() }; 3];
    let build = || mpi.compile("tests/c/mpi_job.c", "mpi_job", &[]);
    PROGRAMS[mpi as usize].get_or_init(build)
}

/// Runs one rank for each list of settings.
fn job(mpi: Mpi, ranks: &[&[&str]], arguments: &[&str]) -> Recorded {
    mpi.run(|command| {
        for (rank, settings) in ranks.iter().enumerate() {
            command.args((rank > 0).then_some(":")).args(["-n", "1", "env"]).args(*settings);
            command.arg(program(mpi)).args(arguments);
        }
        command.env("ROCINSTR_EXPORT", "none")
    })
}

/// Each journal's rank, and how many of its clock's offset and drift were measured.
fn measured(run: &Recorded) -> Vec<(u32, usize)> {
    let count = |process: Process| {
        let matches =
            process.definitions.values().filter(|it| matches!(it, Definition::ClockMatch(_)));
        (process.info.rank.unwrap(), matches.count())
    };
    run.run().processes().map(Result::unwrap).map(count).collect()
}

#[test]
fn every_call_has_its_span_and_its_bytes_under_each_abi() {
    let point_to_point = "Ssend 4, Rsend 8, Issend 12, Irsend 16, Bsend 40, Recv 40, Isend 24, \
                          Ibsend 28, Mrecv 24, Send 0, Sendrecv 16, Sendrecv_replace 24";
    let without_bytes = "Init_thread Finalize Irecv Imrecv Probe Mprobe Start Startall Wait \
                         Waitall Waitany Waitsome Barrier Ibarrier";
    for mpi in Mpi::each_abi() {
        let run = job(mpi, &[&[preload()][..]; 3], &["calls"]).succeeded();
        assert_eq!(run.run().journals.len(), 3);
        for process in run.run().processes().map(Result::unwrap) {
            let own = 4 * (process.info.rank.unwrap() + 1);
            let collectives = format!(
                "Bcast 20, Reduce 24, Allreduce 28, Scan 32, Exscan 36, Reduce_scatter 24, \
                 Reduce_scatter_block 48, Gather 12, Gatherv {own}, Scatter 16, Scatterv {own}, \
                 Allgather 20, Allgatherv {own}, Alltoall 36, Alltoallv 24, Alltoallw 14"
            );
            let immediate = collectives.split(", ").map(|it| format!("I{}", it.to_lowercase()));
            let listed = [point_to_point, &collectives].map(|list| list.split(", "));
            let listed = listed.into_iter().flatten().chain(without_bytes.split_whitespace());
            let mut expected: Vec<_> = listed.map(str::to_owned).chain(immediate).collect();
            expected.sort();

            let name = |path| process.site(process.path(path).site).name.replace("MPI_", "");
            let paths = (0..process.paths.len() as u32).map(PathId);
            let mut found: BTreeMap<_, _> = paths.map(|path| (path, name(path))).collect();
            for total in &process.value_totals {
                let Owner::Path(path) = total.owner else { panic!("{total:?}") };
                *found.get_mut(&path).unwrap() += &format!(" {}", total.sum);
            }
            let mut found: Vec<_> = found.into_values().collect();
            found.sort();
            assert_eq!(found, expected, "{mpi:?}");
        }
        let fields = run.trace(&[]).rows(
            "include perfetto module slices.with_context;
             select distinct name, extract_arg(arg_set_id, 'debug.peer'),
                 extract_arg(arg_set_id, 'debug.tag')
             from thread_slice where process_name glob '* rank 0'
                 and name in ('MPI_Recv', 'MPI_Bsend', 'MPI_Send', 'MPI_Probe') order by 1",
        );
        assert_eq!(fields, ["MPI_Bsend|1|7", "MPI_Probe|2|7", "MPI_Recv|2|7", "MPI_Send|-1|0"]);
        assert_eq!(measured(&run), [(0, 2), (1, 2), (2, 2)], "{mpi:?}");
    }
}

/// As a Python extension does. Debian's MPICH is on the loader's path meanwhile.
#[test]
fn a_library_that_is_loaded_privately_is_found_whatever_its_name() {
    let script = "import ctypes, sys
arguments = (ctypes.c_char_p * 3)(b'job', b'ring', None)
sys.exit(ctypes.CDLL(sys.argv[1]).main(2, arguments))";
    for mpi in Mpi::each_abi() {
        let extension = mpi.compile("tests/c/mpi_job.c", "mpi_extension", &["-shared", "-fPIC"]);
        let run = mpi.run(|command| {
            command
                .args(["-n", "2", "env", preload()])
                .arg(in_repository("target/python/bin/python"));
            command.args(["-c", script]).arg(&extension)
        });
        let run = run.succeeded();
        assert_eq!(measured(&run), [(0, 2), (1, 2)], "{mpi:?}: {}", run.stderr);
        assert_eq!(row(&run.report()["api_calls"], "MPI_Sendrecv")["calls"], 20);
    }
}

#[test]
fn ranks_that_do_not_record_are_neither_waited_for_nor_written_to() {
    let (on, absent) = (&[preload()][..], &[][..]);
    let off = &[preload(), "ROCINSTR_MODE=off"][..];
    let untraced = &[preload(), "ROCINSTR_MPI=off"][..];
    let apart = &[preload(), "ROCINSTR_OUT=another-disk"][..];
    for mpi in Mpi::BOTH {
        let run = job(mpi, &[absent, on, off, on], &["ring"]).succeeded();
        assert_eq!(measured(&run), [(1, 2), (3, 2)], "{mpi:?}");
        assert!(finding(&run.report(), "missing_ranks").unwrap().contains("2 of the 4"));
        let run = job(mpi, &[on, untraced, apart], &["ring"]).succeeded();
        assert_eq!(measured(&run), [(0, 0)], "{mpi:?}");
    }
}

#[test]
fn with_a_promise_ranks_need_no_shared_folder() {
    let promise = "ROCINSTR_MPI_ALL_RANKS=on";
    let ranks: [&[&str]; 3] = [
        &[preload(), promise, "ROCINSTR_OUT=another-disk"],
        &[preload(), promise, "ROCINSTR_MODE=off"],
        &[preload(), promise],
    ];
    for mpi in Mpi::BOTH {
        assert_eq!(measured(&job(mpi, &ranks, &["ring"]).succeeded()), [(2, 2)], "{mpi:?}");
    }
}

#[test]
fn a_rank_that_dies_ends_the_job_and_keeps_its_spans() {
    for mpi in Mpi::BOTH {
        let run = job(mpi, &[&[preload()][..]; 3], &["die", "1"]);
        assert!(!run.status.success() && run.status.code() != Some(124), "{mpi:?}: {}", run.status);
        assert_eq!(run.run().processes().nth(1).unwrap().unwrap().exit, Exit::Abrupt);
        assert_eq!(row(&run.report()["api_calls"], "MPI_Sendrecv")["calls"], 30);
    }
}

/// The survivors leave as soon as Open MPI's own `MPI_Finalize` begins: after a death it sometimes
/// hangs, in a program without rocinstr too.
#[test]
fn if_the_launcher_lets_the_others_live_we_do_not_hold_them_up() {
    let run = Mpi::Open.run(|command| {
        command.args(["--enable-recovery", "-n", "3", "env", preload()]);
        command.arg(program(Mpi::Open)).args(["outlive", "1"])
    });
    assert_eq!(run.stdout, "finalizing\n".repeat(2), "{}", run.stderr);
    assert_eq!(run.run().processes().nth(1).unwrap().unwrap().exit, Exit::Abrupt);
    assert_eq!(measured(&run), [(0, 2), (1, 1), (2, 2)]);
}

/// Rank 33 measures against rank 1, not rank 0, and both have clocks of their own.
#[test]
fn offsets_add_up_down_the_tree() {
    let (plain, shifted) = ([preload()], |by| [preload(), "faketime", "-m", "-f", by]);
    let (ahead, behind) = (shifted("+500s"), shifted("-900s"));
    let mut ranks = vec![&plain[..]; 34];
    (ranks[1], ranks[33]) = (&ahead, &behind);
    let run = job(Mpi::Open, &ranks, &["ring"]).succeeded().run();
    let seconds = |rank: usize| (run.journals[rank].alignment.offset_ns as f64 / 1e9).round();
    assert_eq!([1, 2, 33].map(seconds), [500.0, 0.0, -900.0]);
}

#[test]
fn a_rank_that_falls_silent_costs_only_the_drift() {
    for (mpi, silent, expected) in [(Mpi::Open, "0", [1, 1]), (Mpi::Mpich, "1", [2, 1])] {
        let run = job(mpi, &[&[preload()][..]; 2], &["vanish", silent]).succeeded();
        assert_eq!(measured(&run), [(0, expected[0]), (1, expected[1])], "{mpi:?}");
    }
}

/// libfaketime stands in for another host: rank 1's clocks are an hour behind and run 0.5% fast.
#[test]
fn with_a_shifted_clock_no_message_is_received_before_it_was_sent() {
    let target = in_repository("target/mpi-example");
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--quiet", "--target-dir"])
        .arg(&target)
        .env("MPICC", Mpi::Open.compiler());
    assert!(cargo.current_dir(in_repository("examples/mpi")).status().unwrap().success());
    let heat = target.join("debug/heat");
    let run = Mpi::Open.run(|command| {
        command.args(["-n", "1"]).arg(&heat);
        command.args([":", "-n", "1", "faketime", "-m", "-f", "-3600s x1.005"]).arg(&heat);
        command.args([":", "-n", "2"]).arg(&heat)
    });
    let run = run.succeeded();
    assert_eq!(run.stdout, "total heat 1000000\n");

    let report = run.report();
    let ranks = report["ranks"].as_array().unwrap();
    let value = |rank: u32, key: &str| {
        ranks.iter().find(|row| row["rank"] == rank).unwrap()[key].as_f64().unwrap()
    };
    // Only a machine so loaded that no exchange was quick may miss, and by no more than it says.
    let slack = Some(value(1, "clock_error_ns")).filter(|error| *error > 10_000.0).unwrap_or(0.0);
    let pairs = run.trace(&[]).rows(&format!(
        "include perfetto module slices.with_context;
         with calls as materialized (
             select name, ts, dur, cast(substr(process_name, -1) as int) as rank,
                 extract_arg(arg_set_id, 'debug.peer') as peer,
                 extract_arg(arg_set_id, 'debug.tag') as tag
             from thread_slice)
         select count(*), sum(receive.ts + receive.dur + {slack} < send.ts)
         from calls send join calls receive
             on (send.rank, send.peer, send.tag) = (receive.peer, receive.rank, receive.tag)
         where send.name = 'MPI_Isend' and receive.name = 'MPI_Recv'",
    ));
    assert_eq!(pairs, ["400|0"], "{ranks:?}");
    assert!((value(1, "clock_offset_ns") / 1e9 + 3600.0).abs() < 1.0, "{ranks:?}");
    // On a loaded machine the exchanges are slow, and the drift is only as sure as they are.
    let relaxing = row(&report["rank_functions"], "heat::relax");
    let doubt = 4e6 * value(1, "clock_error_ns") / relaxing["most_ns"].as_f64().unwrap();
    assert!((value(1, "clock_drift_ppm") - 5000.0).abs() < 50.0 + doubt, "{ranks:?}");
    assert_eq!([value(3, "clock_drift_ppm"), value(3, "clock_error_ns")], [0.0; 2]);
    assert_eq!((&relaxing["most_rank"], &report["straggler"]), (&2.into(), &2.into()));
}
