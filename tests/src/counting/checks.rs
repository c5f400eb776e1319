//! What the scenarios must leave behind.

use std::ffi::OsStr;
use std::process::Command;

use rocinstr_core::format::OperationKind::Kernel;
use rocinstr_core::reader::{CounterTotal, Owner};

use super::BLOCK;
use crate::gpu::Recording;
use crate::sibling;

/// One vendor's program of scenarios.
pub struct Program {
    /// Its name among this package's programs.
    pub name: &'static str,
    /// The threads of a wave or warp.
    pub wave: u32,
    /// The vendor's counter of waves.
    pub waves_counter: &'static str,
    /// What a command needs in order to see the device.
    pub prepare: Box<dyn Fn(&mut Command)>,
}

impl Program {
    /// The command for a scenario.
    pub fn command(&self, scenario: &str) -> Command {
        self.other(self.name, [scenario, &self.wave.to_string()])
    }

    /// Another program of this package, on the same device.
    pub fn other(&self, name: &str, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = Command::new(sibling(name));
        (self.prepare)(command.args(arguments));
        command
    }

    /// The waves of that many blocks.
    pub fn waves(&self, blocks: u32) -> f64 {
        f64::from(blocks * BLOCK / self.wave)
    }
}

/// The totals of one counter for the launches of one function.
pub fn totals(run: &Recording, function: &str, counter: &str) -> Vec<CounterTotal> {
    let process = &run.process;
    let is_it = |total: &CounterTotal| {
        let Owner::Path(path) = total.owner else { return false };
        process.site(process.path(path).site).name == function
            && total.units.counter.name == counter
    };
    process.counter_totals().into_iter().filter(is_it).collect()
}

/// How many of a function's launches were counted, and how many timed.
pub fn counted_and_timed(run: &Recording, function: &str) -> (usize, usize) {
    let launches = run.work_in(Kernel, function);
    let counted = launches.iter().filter(|work| work.counted).count();
    (counted, launches.len() - counted)
}

#[track_caller]
fn assert_exact(run: &Recording, function: &str, counter: &str, value: f64) -> CounterTotal {
    let [total] = &totals(run, function, counter)[..] else {
        panic!("{function}: {counter}: {:?}", run.output)
    };
    assert_eq!((total.min, total.max), (value, value), "{function}: {counter}");
    total.clone()
}

#[allow(missing_docs, reason = "each is a test, and its name says what it shows")]
mod tests {
    use super::*;

    pub fn a_bounded_sample_is_counted_and_kept_out_of_the_times(program: &Program) {
        let run = Recording::of(&mut program.command("sample"));
        let totals = totals(&run, "counted_add", "waves");
        let [large, small] = &totals[..] else { panic!("{totals:?} {:?}", run.output) };
        assert_eq!(run.process.operation_name(large.operation), "add");
        assert_eq!(
            (large.grid[0], large.min, large.max),
            (64, program.waves(64), program.waves(64))
        );
        assert_eq!(large.units.launches, [0, 1, 2, 3]);
        assert_eq!(
            (small.grid[0], small.value, small.units.launches.last()),
            (16, program.waves(16), Some(&2))
        );
        let counted = 4 + small.readings as usize;
        assert_eq!(counted_and_timed(&run, "counted_add"), (counted, 23 - counted));
        assert_eq!(counted_and_timed(&run, "unannotated"), (0, 20));
        assert_eq!(run.messages("counters").len(), 0, "{:?}", run.output);
    }

    pub fn the_sample_can_be_set(program: &Program) {
        for (typed, readings, messages) in [("1", 1, 0), (" ALL\r", 20, 0), ("0", 4, 1)] {
            let run =
                Recording::of(program.command("sample").env("ROCINSTR_COUNTER_SAMPLES", typed));
            assert_eq!(totals(&run, "counted_add", "waves")[0].readings, readings);
            assert_eq!(run.messages("must be `all` or a number").len(), messages);
        }
    }

    pub fn a_large_set_is_split_over_launches(program: &Program) {
        let list = "pmc: Waves MEMORY roofline waves";
        let run = Recording::of(program.command("alternate").env("ROCINSTR_COUNTERS", list));
        let passes = run.process.counted().next().unwrap().passes as usize;
        assert!(passes > 1);
        for (function, blocks, flops) in [("plain_add", 64, 1), ("plain_multiply_add", 32, 2)] {
            assert_exact(&run, function, "waves", program.waves(blocks));
            assert_exact(&run, function, "fp32_flops", f64::from(blocks * BLOCK * flops));
            assert!(assert_exact(&run, function, "fp64_flops", 0.0).is_suspect);
            let hit_rate = &totals(&run, function, "l2_hit_rate")[0];
            assert!(
                hit_rate.readings >= 4 && hit_rate.min > 0.0 && !hit_rate.is_suspect,
                "{hit_rate:?}"
            );
            let (counted, timed) = counted_and_timed(&run, function);
            assert!(
                (4 * passes..=5 * passes).contains(&counted) && counted + timed == 100,
                "{counted}"
            );
        }
        for launch in run.process.counted() {
            let is_its_own =
                |sources: &[u64]| sources.contains(&launch.number) && sources.len() <= passes;
            assert!(
                launch.readings.iter().all(|reading| is_its_own(&reading.launches)),
                "{launch:?}"
            );
        }
    }

    pub fn a_misspelt_counter_gets_near_names_and_no_value(program: &Program) {
        let right = program.waves_counter;
        let list = format!("{}, {}", right.replacen('_', "-", 1), right.to_lowercase());
        let run = Recording::of(program.command("alternate").env("ROCINSTR_COUNTERS", list));
        let messages = run.messages("has no counter");
        let advice = format!("did you mean {}", right.trim_end_matches(".sum"));
        assert!(messages.len() == 1 && messages[0].contains(&advice), "{messages:?}");
        assert_exact(&run, "plain_add", right, program.waves(64));
        assert_eq!(run.process.counter_totals().len(), 2);
    }

    pub fn a_setting_that_selects_nothing_is_pointed_out(program: &Program) {
        let run = Recording::of(program.command("unannotated").env("ROCINSTR_COUNTERS", "waves"));
        assert_eq!(run.messages("no launch inside #[profile_kernel]").len(), 1);
        assert_eq!(counted_and_timed(&run, "unannotated"), (0, 1));
    }

    pub fn values_survive_a_kill_in_summary_mode(program: &Program) {
        let run = Recording::of_any(program.command("killed").env("ROCINSTR_MODE", "summary"));
        assert_eq!(run.output.status.code(), None, "{:?}", run.output);
        assert_eq!(assert_exact(&run, "counted_add", "waves", program.waves(64)).readings, 3);
    }

    pub fn launches_in_a_row_each_keep_their_own_value_up_to_the_exit(program: &Program) {
        let run = Recording::of(
            program.command("growing_then_exit").env("ROCINSTR_COUNTER_SAMPLES", "all"),
        );
        let totals = totals(&run, "counted_add", "waves");
        assert_eq!(totals.len(), 50);
        assert!(
            totals.iter().all(|total| total.value == program.waves(total.grid[0])),
            "{totals:?}"
        );
    }

    pub fn other_threads_do_not_disturb_the_values(program: &Program) {
        let run = Recording::of(program.command("threads").env("ROCINSTR_COUNTER_SAMPLES", "8"));
        assert_eq!(assert_exact(&run, "counted_add", "waves", program.waves(64)).readings, 8);
        let others = String::from_utf8_lossy(&run.output.stdout).trim().parse().unwrap();
        assert_eq!(counted_and_timed(&run, "unannotated"), (0, others));
    }

    pub fn a_session_gives_values_to_the_program(program: &Program) {
        let run = Recording::of(&mut program.command("session"));
        assert!(run.process.counted().count() > 3);
        let unrecorded = program.command("session").env("ROCINSTR_MODE", "off").output().unwrap();
        assert!(unrecorded.status.success(), "{unrecorded:?}");
    }

    pub fn the_tuner_times_checks_and_counts_each_candidate(program: &Program) {
        let run = Recording::of(&mut program.command("tune"));
        let csv = String::from_utf8_lossy(&run.output.stdout);
        let rows: Vec<Vec<_>> = csv.lines().map(|row| row.split(',').collect()).collect();
        assert_eq!(
            rows[0].join(","),
            "problem,candidate,launches,median_ns,spread_ns,min_ns,max_ns,waves,note"
        );
        assert_eq!(rows.len(), 7);
        for (blocks, rows) in [8, 64].into_iter().zip(rows[1..].chunks(3)) {
            let number = |row: usize, column: usize| rows[row][column].parse::<f64>().unwrap();
            assert_eq!(
                [number(0, 2), number(0, 7), number(2, 7)],
                [6.0, program.waves(4 * blocks), program.waves(blocks)]
            );
            assert_eq!(rows[1].join(","), format!("{blocks},2,,,,,,,failed: wrong result"));
            assert_eq!(rows[2][8], "fastest");
            // The tuner's times are the journal's.
            let is_alike =
                |work: &&rocinstr_core::reader::Work| work.grid[0] == blocks && !work.counted;
            let journal = run.work(Kernel);
            let mut lengths =
                journal.iter().filter(is_alike).map(|work| work.end.since(work.start) as f64);
            assert!(lengths.any(|length| (length / number(2, 5) - 1.0).abs() < 0.01), "{csv}");
        }
    }

    pub fn the_command_lists_and_searches(program: &Program) {
        let folder = crate::Sandbox::default();
        let list = |arguments: &[&str]| {
            let mut command = program.other("cli", ["counters"].iter().chain(arguments));
            command.current_dir(folder.path()).output().unwrap()
        };
        let output = list(&["--format", "json", "WAVES"]);
        assert!(output.status.success(), "{output:?}");
        let found: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let found = found["counters"].as_array().unwrap();
        assert!(found.iter().any(|row| row["name"] == "waves"), "{found:?}");
        assert!(found.iter().all(|row| row.to_string().to_lowercase().contains("waves")));
        let everything = String::from_utf8(list(&[]).stdout).unwrap();
        assert!(everything.contains(program.waves_counter) && everything.contains("roofline"));
        let unwrapped = everything.split_whitespace().collect::<Vec<_>>().join(" ");
        let long = "Resident waves or warps as a share of the device's most, over the kernel. From";
        assert!(unwrapped.contains(long) && !everything.contains('…'), "{everything}");
        let absent = list(&["--device", "99"]);
        assert_eq!(absent.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&absent.stderr).contains("device 99"), "{absent:?}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

pub use tests::*;
