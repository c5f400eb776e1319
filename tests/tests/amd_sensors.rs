//! The power, clocks and peaks of AMD's cards, from files on the rig.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use rocinstr_core::format::card::{Arithmetic, Sensor};
use rocinstr_tests::gpu::Recording;
use rocinstr_tests::gpu::cards::{assert_has, first_device, report};
use rocinstr_tests::{Sandbox, on_rig};
use serde_json::json;

/// The rig's two cards, each drawing 299 of its 300 W at a clock of 1,275 MHz.
fn cards() -> Sandbox {
    let cards = Sandbox::default();
    for bus in ["0000:03:00.0", "0000:04:00.0"] {
        let monitor = cards.path().join(bus).join("hwmon/hwmon7");
        fs::create_dir_all(&monitor).unwrap();
        for (name, value) in [
            ("power1_average", 299_000_000),
            ("power1_cap", 300_000_000),
            ("freq1_input", 1_275_000_000),
            ("temp2_input", 71_000),
        ] {
            fs::write(monitor.join(name), format!("{value}\n")).unwrap();
        }
    }
    cards
}

/// A program that runs a kernel of 20 ms on the first card.
fn on_cards(cards: &Sandbox) -> Command {
    let mut program = on_rig("hip_programs");
    program.arg("events").env("RIG_CARDS", cards.path());
    program
}

/// Makes the first card's `gpu_metrics` give the next of `contents` each time that it is opened.
fn serve_metrics(cards: &Sandbox, contents: impl Fn(u32) -> Vec<u8> + Send + 'static) {
    fn replace_by_pipe(path: &Path) {
        let fresh = path.with_extension("fresh");
        if Command::new("mkfifo").arg(&fresh).status().unwrap().success() {
            fs::rename(fresh, path).unwrap();
        }
    }
    let path = cards.path().join("0000:03:00.0/gpu_metrics");
    replace_by_pipe(&path);
    std::thread::spawn(move || {
        for reading in 0.. {
            let Ok(mut pipe) = fs::File::options().write(true).open(&path) else { return };
            replace_by_pipe(&path);
            pipe.write_all(&contents(reading)).unwrap();
        }
    });
}

fn metrics(revision: u8, values: &[(usize, &[u8])]) -> Vec<u8> {
    let mut file = vec![0xff; 128];
    file[..4].copy_from_slice(&[128, 0, 1, revision]);
    values.iter().for_each(|(at, bytes)| file[*at..][..bytes.len()].copy_from_slice(bytes));
    file
}

fn readings(run: &Recording, of: Sensor) -> u64 {
    let is_it = |site| Sensor::of(run.process.site(site)) == Some(("GPU 0", of));
    run.process.value_totals.iter().find(|it| is_it(it.site)).map_or(0, |it| it.count)
}

#[test]
fn an_amd_cards_counters_give_energy_and_throttling_in_every_mode() {
    for (mode, revision, energy) in [("timeline", 6, 16), ("summary", 7, 24), ("ring", 8, 24)] {
        let cards = cards();
        // From one reading to the next it uses 5 J, and power holds it back for half of the cycles.
        serve_metrics(&cards, move |reading| {
            let counts = [1000, 500].map(|each| (u32::MAX - 9).wrapping_add(reading * each));
            let [cycles, by_power] = counts.map(u32::to_le_bytes);
            let joules = (u64::from(1000 + 5 * reading) << 16).to_le_bytes();
            metrics(
                revision,
                &[(energy, &joules), (energy + 16, &cycles), (energy + 24, &by_power)],
            )
        });
        let run = Recording::of(on_cards(&cards).env("ROCINSTR_MODE", mode));
        let (report, count) = (report(&run), readings(&run, Sensor::Energy) as f64);
        assert!(count >= 2.0 && report["cards"].as_array().unwrap().len() == 1, "{report:#}");
        assert_has(&report, json!({"energy_j": 5.0 * (count - 1.0), "counters": []}));
        let expected = json!({
            "bus_id": "0000:03:00.0", "uuid": "GPU-0000000057470001", "is_estimated": 0,
            "power_w": 299, "power_limit_w": 300, "clock_mhz": 1275, "max_celsius": 71,
            "power_throttled_share": 0.5 * (count - 1.0) / count, "heat_throttled_share": 0,
            "memory_clock_mhz": null,
        });
        assert_has(&report["cards"][0], expected);
    }
}

#[test]
fn an_amd_card_that_says_less_gets_estimates_that_are_marked() {
    let cards = cards();
    let run = Recording::of(&mut on_cards(&cards));
    let text = run.sandbox.cli_text(&["report"]);
    assert!(text.contains("GPU energy, estimated") && text.contains("is inferred"), "{text}");
    assert_has(&report(&run)["cards"][0], json!({"is_estimated": 1, "power_throttled_share": 1}));

    // A cool Radeon that blames its hottest spot, and then one whose memory is too hot.
    for (bit, by_heat) in [(36, 0), (34, 1)] {
        let file = metrics(3, &[(112, &(1u64 << bit).to_le_bytes())]);
        fs::write(cards.path().join("0000:03:00.0/gpu_metrics"), file).unwrap();
        let expected = json!({"power_throttled_share": 0, "heat_throttled_share": by_heat});
        assert_has(&report(&Recording::of(&mut on_cards(&cards)))["cards"][0], expected);
    }
}

#[test]
fn an_amd_card_with_no_sensors_gets_a_note_and_its_peaks() {
    let run = Recording::of(&mut on_cards(&Sandbox::default()));
    let report = report(&run);
    assert!(report["notes"].to_string().contains("power and clocks of GPU 0 are not recorded"));
    assert_has(&report, json!({"energy_j": null}));
    let (device, peaks) = (first_device(&run), first_device(&run).peaks());
    assert!(peaks.bytes_per_second.is_some() && peaks.flops_per_second[0].is_some(), "{device:?}");
    if device.architecture == "gfx906" {
        // 4,096 bits twice in each of 1,000 MHz; and 60 units, each with 128 FLOPs at 1,700 MHz.
        let f32 = peaks.flops_per_second[Arithmetic::F32 as usize];
        assert_eq!((peaks.bytes_per_second, f32), (Some(1024e9), Some(13_056e9)));
    }
}

#[test]
fn the_filter_switches_the_sensors_off() {
    let cards = cards();
    let run = Recording::of(on_cards(&cards).env("ROCINSTR_FILTER", "-sensors"));
    assert_eq!((readings(&run, Sensor::Power), run.messages("matches no").len()), (0, 0));
}
