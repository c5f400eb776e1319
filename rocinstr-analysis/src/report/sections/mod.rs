//! The parts of a report, a file each.

mod baseline;
mod blocked;
mod call_tree;
mod cards;
mod devices;
mod functions;
mod hardware;
mod histograms;
mod instances;
mod interleaving;
pub mod launchers;
mod memory;
mod never_hit;
mod operations;
mod outermost;
mod overview;
mod ranks;
mod roof;
mod samples;
mod saved;
mod slowest_calls;
pub mod steps;
pub mod stretches;
mod throughput;
mod unfinished;
mod values;
mod whole_process;

use super::section::Section;
use rocinstr_core::reader::Run;

/// Every section, in the order its tables are shown. `peaks` replace those of the devices.
pub fn all(run: &Run, peaks: Option<(f64, f64)>) -> Vec<Box<dyn Section>> {
    vec![
        Box::new(steps::Steps),
        Box::<call_tree::CallTree>::default(),
        Box::new(functions::Functions),
        Box::<interleaving::Interleavings>::default(),
        Box::new(slowest_calls::SlowestCalls::new(run)),
        Box::new(outermost::Outermost),
        Box::new(ranks::Ranks::new(run)),
        Box::new(operations::Operations::new(peaks)),
        Box::<launchers::Launchers>::default(),
        Box::<histograms::Histograms>::default(),
        Box::<hardware::HardwareCounters>::default(),
        Box::<instances::Instances>::default(),
        Box::<devices::Devices>::default(),
        Box::new(blocked::Blocked),
        Box::<memory::DeviceMemory>::default(),
        Box::<values::Values>::default(),
        Box::<never_hit::NeverHit>::default(),
        Box::<saved::Saved>::default(),
        Box::<stretches::Stretches>::default(),
        Box::new(overview::Overview::new(&run.unreadable)),
        Box::<whole_process::WholeProcess>::default(),
        Box::<cards::Cards>::default(),
        Box::<baseline::Baseline>::default(),
        Box::<unfinished::InFlight>::default(),
        Box::<unfinished::Unfinished>::default(),
        Box::<samples::Samples>::default(),
    ]
}
