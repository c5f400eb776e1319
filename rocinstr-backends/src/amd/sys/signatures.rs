//! The type of each of HSA's functions, under the function's name, and those that we look up.
#![allow(non_camel_case_types, dead_code, reason = "every function has one")]

use super::api::with_functions;
use super::{Agent, FabricHandle, Handle, Pointer, Signal, Status};
use crate::process::Error;
use crate::process::library::Library;

macro_rules! signatures {
    ($($domain:ident {$(
        $class:ident $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?
            $(=> $($hook:ident)::+($($pass:expr),*))?;
    )*})*) => {
        $($(pub(crate) type $name = unsafe extern "C" fn($($type),*) $(-> $result)?;)*)*

        /// The condition that the C++ type `c` is that of the named function.
        #[cfg(test)]
        pub(crate) fn condition(name: &str, c: &str) -> String {
            use crate::process::headers::signature;
            match name {
                $($(stringify!($name) => signature!(c, ($($type),*) $(-> $result)?),)*)*
                _ => panic!("HSA has no {name}"),
            }
        }
    };
}

with_functions!(signatures);

macro_rules! exported {
    ($($name:ident)*) => {
        /// The functions that we call as any program does, whether or not tracing has begun.
        pub(crate) struct Runtime {
            $(pub $name: $name,)*
        }

        impl Runtime {
            pub fn load(library: &Library) -> Result<Self, Error> {
                Ok(Self {$($name: {
                    let address = library.symbol(stringify!($name))?;
                    // SAFETY: the address is not null, and is that of the function of this type.
                    unsafe { std::mem::transmute::<Pointer, $name>(address) }
                },)*})
            }
        }
    };
}

exported! {
    hsa_init hsa_status_string hsa_system_get_info hsa_iterate_agents hsa_agent_get_info
    hsa_amd_register_system_event_handler hsa_amd_agent_iterate_memory_pools
    hsa_amd_memory_pool_get_info hsa_amd_memory_pool_allocate hsa_amd_memory_pool_free
    hsa_amd_agents_allow_access hsa_memory_copy hsa_code_object_reader_create_from_memory
    hsa_code_object_reader_destroy hsa_executable_create_alt hsa_executable_load_agent_code_object
    hsa_executable_freeze hsa_executable_destroy hsa_executable_get_symbol_by_name
    hsa_executable_symbol_get_info hsa_queue_create hsa_queue_destroy
    hsa_queue_add_write_index_relaxed hsa_amd_profiling_set_profiler_enabled
    hsa_amd_profiling_get_dispatch_time hsa_signal_create hsa_signal_destroy
    hsa_signal_store_screlease hsa_signal_load_scacquire
}
