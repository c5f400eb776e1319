//! Capture and replay, end to end. Each flow runs through the real HIP and HSA runtimes on the rig,
//! and on an NVIDIA GPU where there is one; elsewhere those say "skipped".

mod damage;
mod flows;
mod gpu;
mod limits;

use gpu::Gpu;

macro_rules! tests {
    ($gpu:expr => $($file:ident::{$($name:ident),* $(,)?})*) => {$($(
        #[test]
        fn $name() {
            if let Some(gpu) = $gpu {
                crate::$file::$name(gpu);
            }
        }
    )*)*};
}

macro_rules! on_both {
    ($gpu:expr) => {
        tests!($gpu => flows::{
            a_marked_kernel_replays_bit_for_bit,
            pointers_in_structs_and_in_memory_hold,
            device_globals_are_restored,
            pool_allocations_replay,
            a_fixed_address_layout_still_replays,
            host_memory_that_the_kernel_reaches_is_captured,
            a_wrong_module_is_caught,
            another_grid_or_block_is_launched,
            namesakes_keep_their_own_modules,
            other_streams_do_not_tear_a_capture,
            an_export_is_trimmed_and_stands_alone,
            an_export_keeps_what_pointers_lead_to,
            the_library_returns_outcomes,
            a_kernel_that_fails_is_captured_and_fails_again,
        } limits::{
            each_instance_is_captured_once_and_reported,
            the_environment_selects_kernels_and_occurrences,
            weights_are_stored_once,
            limits_state_what_they_skip,
            the_output_can_be_left_out,
            a_device_that_never_rests_is_given_up_on,
            a_pointer_to_a_global_is_refused_by_name,
            textures_are_refused_by_name,
        });
    };
}

mod hip {
    on_both!(Some(crate::Gpu::Rig));
    tests!(Some(crate::Gpu::Rig) => limits::{
        peer_memory_is_refused_by_name,
        shared_and_registered_memory_are_refused_by_name,
        what_a_replay_could_not_supply_is_refused_by_name,
        processes_of_one_run_share_the_store,
        a_kill_leaves_only_whole_captures,
        a_limit_on_file_size_ends_the_captures_and_not_the_program,
    } flows::{
        counters_come_from_rocprofiler_sdk,
    });
}

mod cuda {
    on_both!(crate::Gpu::nvidia());
    tests!(crate::Gpu::nvidia() => flows::{
        cublas_gemms_replay_bit_for_bit,
        managed_memory_is_captured,
        counters_take_every_pass_from_the_same_input,
    } limits::{
        a_launch_into_a_graph_is_refused_by_name,
    });
}
