//! The hardware-counter scenarios, written once for both vendors.

pub mod amd;
pub mod checks;
#[cfg(any(feature = "cuda", feature = "rocprofiler"))]
pub mod programs;

/// The threads of each block that the scenarios launch.
pub const BLOCK: u32 = 256;
/// No launch has more blocks.
pub const MOST_BLOCKS: u32 = 4096;

/// Two kernels, on one device.
pub trait Kernels: Sync {
    /// Launches `add`, in which each thread does one 32-bit addition.
    fn add(&self, blocks: u32);
    /// Launches `multiply_add`, in which each does one fused multiply-add, on another stream.
    fn multiply_add(&self, blocks: u32);
    /// Waits for both.
    fn sync(&self);
}

/// Declares a test for each check. `$program` gives the [`checks::Program`], or `None` to skip.
#[macro_export]
macro_rules! counter_tests {
    ($program:expr) => {
        $crate::counter_tests!($program;
            a_bounded_sample_is_counted_and_kept_out_of_the_times
            the_sample_can_be_set
            a_large_set_is_split_over_launches
            a_misspelt_counter_gets_near_names_and_no_value
            a_setting_that_selects_nothing_is_pointed_out
            values_survive_a_kill_in_summary_mode
            launches_in_a_row_each_keep_their_own_value_up_to_the_exit
            other_threads_do_not_disturb_the_values
            a_session_gives_values_to_the_program
            the_tuner_times_checks_and_counts_each_candidate
            the_command_lists_and_searches
        );
    };
    ($program:expr; $($check:ident)*) => {$(
        #[test]
        fn $check() {
            if let Some(program) = $program {
                $crate::counting::checks::$check(&program);
            }
        }
    )*};
}
