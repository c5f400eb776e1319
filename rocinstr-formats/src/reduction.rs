//! How the hardware units' values of one of AMD's counters make one, whoever read them.

use rocinstr_core::format::Reduce;

/// Events add up. Every die has the GRBM's clocks, of which AMD's own formulas take the greatest.
pub fn reduction(name: &str, block: &str, expression: &str) -> Reduce {
    let is_variable =
        |divisor: &str| !divisor.trim_start().starts_with(|c: char| c.is_ascii_digit());
    match name.rsplit('_').next() {
        _ if expression.split('/').skip(1).any(is_variable) => Reduce::Mean,
        Some("avr") => Reduce::Mean,
        Some("max") => Reduce::Max,
        Some("min") => Reduce::Min,
        _ if block == "GRBM" => Reduce::Max,
        _ => Reduce::Sum,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_add_up_and_clocks_and_ratios_do_not() {
        for (name, block, expression, expected) in [
            ("SQ_WAVES", "SQ", "", Reduce::Sum),
            ("GRBM_GUI_ACTIVE", "GRBM", "", Reduce::Max),
            ("KILOBYTES", "", "(READS_sum*32+WRITES_sum*64)/1024", Reduce::Sum),
            ("HitRate", "", "100*HITS / (HITS+MISSES)", Reduce::Mean),
            ("TA_BUSY_avr", "", "reduce(TA_TA_BUSY,avr)", Reduce::Mean),
            ("TA_BUSY_max", "", "reduce(TA_TA_BUSY,max)", Reduce::Max),
        ] {
            assert_eq!(reduction(name, block, expression), expected, "{name}");
        }
    }
}
