//! `counters`: what a device can count.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use rocinstr_backends::counters::{Counter, Device, PRESETS};

use crate::output::Output;
use rocinstr_analysis::document::{Cell, Column, Document, Table, Unit};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Show only the counters that have all these words in their name or description
    words: Vec<String>,
    /// The device, as HIP or CUDA numbers it
    #[arg(short, long, default_value_t = 0, value_name = "INDEX")]
    device: u32,
    #[command(flatten)]
    output: Output,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    // Opening a device hooks its runtime, which would otherwise start a recording.
    rocinstr_core::settings::set("ROCINSTR_MODE", "off")?;
    let device = Device::open(args.device)?;
    let all = device.counters();
    let typed = args.words.join(" ").to_lowercase();
    let matches = |name: &str, description: &str| {
        let text = format!("{name} {description}").to_lowercase();
        typed.split([' ', ',', '*']).all(|word| text.contains(word))
    };

    let mut presets = Table::new(
        "presets",
        "Presets",
        [Column::text("name", "name"), Column::new("counters", "counters", Unit::Sentence)],
    );
    for (name, members) in PRESETS {
        let is_here = |member: &&str| all.iter().any(|counter| counter.name == *member);
        let members = members.iter().copied().filter(is_here).collect::<Vec<_>>().join(", ");
        if !members.is_empty() && matches(name, &members) {
            presets.push([name.into(), members.into()]);
        }
    }
    let columns = [
        Column::name("name", "name"),
        Column::text("dimensions", "dimensions"),
        Column::text("unit", "unit").data_only(),
        Column::text("reduce", "reduced by").data_only(),
        Column::new("description", "description", Unit::Sentence),
    ];
    let mut counters = Table::new("counters", "Counters", columns);
    for counter in all.iter().filter(|counter| matches(&counter.name, &counter.description)) {
        counters.push(row(counter));
    }
    let has_rows = !(presets.rows.is_empty() && counters.rows.is_empty());
    ensure!(has_rows, "none of the {} counters of {device:?} matches {typed:?}", all.len());

    let title = format!("Counters of {device:?}");
    args.output.top.get_or_insert(0);
    let mut document = Document::new(title);
    document.tables = vec![presets, counters];
    args.output.write(document)?;
    Ok(ExitCode::SUCCESS)
}

fn row(counter: &Counter) -> [Cell; 5] {
    let texts = [
        &*counter.name,
        &counter.shape(),
        &counter.unit,
        counter.reduce.name(),
        &counter.description,
    ];
    texts.map(|text| Some(text).filter(|text| !text.is_empty()).into())
}
