//! The power setting without which a Radeon's counters do not count.
//!
//! At the default level the driver stops the clocks of idle blocks, those of their counters too.

use std::fs;

use super::card;

/// What to do if the card at this PCI domain and location is at such a level.
pub(crate) fn advice(architecture: &str, location: (u32, u32)) -> Option<String> {
    if !["gfx10", "gfx11", "gfx12"].iter().any(|family| architecture.starts_with(family)) {
        return None;
    }
    let path = card::folder(&card::bus_id(location)).join("power_dpm_force_performance_level");
    let found = match fs::read_to_string(&path) {
        // Each of the profiling levels keeps the clocks on.
        Ok(level) if level.starts_with("profile_") => return None,
        Ok(level) => format!("is {:?}", level.trim()),
        Err(error) => format!("cannot be read ({})", error.kind()),
    };
    Some(format!(
        "some counters of {architecture} read zero unless the card's performance level is \
         profile_standard, and it {found}; run `echo profile_standard | sudo tee {}`, and \
         write `auto` there when you are done",
        path.display()
    ))
}
