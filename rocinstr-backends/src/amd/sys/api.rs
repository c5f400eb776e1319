//! Every function of HSA's core, AMD and image tables, in the order of ROCm 10's slots.
//!
//! `Fast` calls are recorded on request, and the others by default. What follows `=>` runs
//! in place of the call, and is given the call itself as one more argument.

/// Gives the list to the macro `$user`: `signatures` makes types of it, and tracing its wrappers.
#[rustfmt::skip]
macro_rules! with_functions { ($user:ident) => { $user! {
    Core {
        Fast hsa_init() -> Status;
        Slow hsa_shut_down() -> Status;
        Fast hsa_system_get_info(attribute: u32, value: Pointer) -> Status;
        Fast hsa_system_extension_supported(extension: u16, version_major: u16, version_minor: u16,
            result: Pointer) -> Status;
        Fast hsa_system_get_extension_table(extension: u16, version_major: u16, version_minor: u16,
            table: Pointer) -> Status;
        Fast hsa_iterate_agents(callback: Pointer, data: Pointer) -> Status;
        Fast hsa_agent_get_info(agent: Agent, attribute: u32, value: Pointer) -> Status;
        Slow hsa_queue_create(agent: Agent, size: u32, kind: u32, callback: Pointer, data: Pointer,
            private_segment_size: u32, group_segment_size: u32, queue: Pointer) -> Status
            => create::queue(agent, size, kind, callback, data, private_segment_size,
                group_segment_size, queue);
        Fast hsa_soft_queue_create(region: Handle, size: u32, kind: u32, features: u32,
            doorbell_signal: Signal, queue: Pointer) -> Status;
        Release hsa_queue_destroy(queue: Pointer) -> Status => create::destroy(queue);
        Fast hsa_queue_inactivate(queue: Pointer) -> Status;
        Fast hsa_queue_load_read_index_scacquire(queue: Pointer) -> u64;
        Fast hsa_queue_load_read_index_relaxed(queue: Pointer) -> u64;
        Fast hsa_queue_load_write_index_scacquire(queue: Pointer) -> u64;
        Fast hsa_queue_load_write_index_relaxed(queue: Pointer) -> u64;
        Fast hsa_queue_store_write_index_relaxed(queue: Pointer, value: u64)
            => queues::store(queue, value);
        Fast hsa_queue_store_write_index_screlease(queue: Pointer, value: u64)
            => queues::store(queue, value);
        Fast hsa_queue_cas_write_index_scacq_screl(queue: Pointer, expected: u64, value: u64) -> u64
            => queues::swap(queue, expected, value);
        Fast hsa_queue_cas_write_index_scacquire(queue: Pointer, expected: u64, value: u64) -> u64
            => queues::swap(queue, expected, value);
        Fast hsa_queue_cas_write_index_relaxed(queue: Pointer, expected: u64, value: u64) -> u64
            => queues::swap(queue, expected, value);
        Fast hsa_queue_cas_write_index_screlease(queue: Pointer, expected: u64, value: u64) -> u64
            => queues::swap(queue, expected, value);
        Fast hsa_queue_add_write_index_scacq_screl(queue: Pointer, value: u64) -> u64
            => queues::add(queue, value);
        Fast hsa_queue_add_write_index_scacquire(queue: Pointer, value: u64) -> u64
            => queues::add(queue, value);
        Fast hsa_queue_add_write_index_relaxed(queue: Pointer, value: u64) -> u64
            => queues::add(queue, value);
        Fast hsa_queue_add_write_index_screlease(queue: Pointer, value: u64) -> u64
            => queues::add(queue, value);
        Fast hsa_queue_store_read_index_relaxed(queue: Pointer, value: u64);
        Fast hsa_queue_store_read_index_screlease(queue: Pointer, value: u64);
        Fast hsa_agent_iterate_regions(agent: Agent, callback: Pointer, data: Pointer) -> Status;
        Fast hsa_region_get_info(region: Handle, attribute: u32, value: Pointer) -> Status;
        Fast hsa_agent_get_exception_policies(agent: Agent, profile: u32, mask: Pointer) -> Status;
        Fast hsa_agent_extension_supported(extension: u16, agent: Agent, version_major: u16,
            version_minor: u16, result: Pointer) -> Status;
        Slow hsa_memory_register(ptr: Pointer, size: usize) -> Status;
        Slow hsa_memory_deregister(ptr: Pointer, size: usize) -> Status;
        Slow hsa_memory_allocate(region: Handle, size: usize, ptr: Pointer) -> Status
            => memory::allocate(region, size, 0, ptr);
        Slow hsa_memory_free(ptr: Pointer) -> Status => memory::free(ptr as u64);
        Slow hsa_memory_copy(dst: Pointer, src: Pointer, size: usize) -> Status
            => copy::blocking(dst, src, size);
        Fast hsa_memory_assign_agent(ptr: Pointer, agent: Agent, access: u32) -> Status
            => memory::assign(ptr, 1, &raw const agent);
        Fast hsa_signal_create(initial_value: i64, num_consumers: u32, consumers: Pointer,
            signal: Pointer) -> Status;
        Fast hsa_signal_destroy(signal: Signal) -> Status => borrowed_signals::change(signal);
        Fast hsa_signal_load_relaxed(signal: Signal) -> i64;
        Fast hsa_signal_load_scacquire(signal: Signal) -> i64;
        Fast hsa_signal_store_relaxed(signal: Signal, value: i64)
            => queues::store_signal(signal, value);
        Fast hsa_signal_store_screlease(signal: Signal, value: i64)
            => queues::store_signal(signal, value);
        Wait hsa_signal_wait_relaxed(signal: Signal, condition: u32, compare_value: i64,
            timeout_hint: u64, wait_state_hint: u32) -> i64;
        Wait hsa_signal_wait_scacquire(signal: Signal, condition: u32, compare_value: i64,
            timeout_hint: u64, wait_state_hint: u32) -> i64;
        Fast hsa_signal_and_relaxed(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_and_scacquire(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_and_screlease(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_and_scacq_screl(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_or_relaxed(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_or_scacquire(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_or_screlease(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_or_scacq_screl(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_xor_relaxed(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_xor_scacquire(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_xor_screlease(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_xor_scacq_screl(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_exchange_relaxed(signal: Signal, value: i64) -> i64
            => borrowed_signals::change(signal);
        Fast hsa_signal_exchange_scacquire(signal: Signal, value: i64) -> i64
            => borrowed_signals::change(signal);
        Fast hsa_signal_exchange_screlease(signal: Signal, value: i64) -> i64
            => borrowed_signals::change(signal);
        Fast hsa_signal_exchange_scacq_screl(signal: Signal, value: i64) -> i64
            => borrowed_signals::change(signal);
        Fast hsa_signal_add_relaxed(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_add_scacquire(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_add_screlease(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_add_scacq_screl(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_subtract_relaxed(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_subtract_scacquire(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_subtract_screlease(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_subtract_scacq_screl(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_cas_relaxed(signal: Signal, expected: i64, value: i64) -> i64
            => borrowed_signals::change(signal);
        Fast hsa_signal_cas_scacquire(signal: Signal, expected: i64, value: i64) -> i64
            => borrowed_signals::change(signal);
        Fast hsa_signal_cas_screlease(signal: Signal, expected: i64, value: i64) -> i64
            => borrowed_signals::change(signal);
        Fast hsa_signal_cas_scacq_screl(signal: Signal, expected: i64, value: i64) -> i64
            => borrowed_signals::change(signal);
        Fast hsa_isa_from_name(name: Pointer, isa: Pointer) -> Status;
        Fast hsa_isa_get_info(isa: Handle, attribute: u32, index: u32, value: Pointer) -> Status;
        Fast hsa_isa_compatible(code_object_isa: Handle, agent_isa: Handle,
            result: Pointer) -> Status;
        Fast hsa_code_object_serialize(code_object: Handle, alloc_callback: Pointer,
            callback_data: Handle, options: Pointer, serialized_code_object: Pointer,
            serialized_code_object_size: Pointer) -> Status;
        Slow hsa_code_object_deserialize(serialized_code_object: Pointer,
            serialized_code_object_size: usize, options: Pointer, code_object: Pointer) -> Status;
        Fast hsa_code_object_destroy(code_object: Handle) -> Status;
        Fast hsa_code_object_get_info(code_object: Handle, attribute: u32,
            value: Pointer) -> Status;
        Fast hsa_code_object_get_symbol(code_object: Handle, symbol_name: Pointer,
            symbol: Pointer) -> Status;
        Fast hsa_code_symbol_get_info(code_symbol: Handle, attribute: u32,
            value: Pointer) -> Status;
        Fast hsa_code_object_iterate_symbols(code_object: Handle, callback: Pointer,
            data: Pointer) -> Status;
        Fast hsa_executable_create(profile: u32, executable_state: u32, options: Pointer,
            executable: Pointer) -> Status;
        Slow hsa_executable_destroy(executable: Handle) -> Status => code::destroy(executable);
        Slow hsa_executable_load_code_object(executable: Handle, agent: Agent, code_object: Handle,
            options: Pointer) -> Status;
        Slow hsa_executable_freeze(executable: Handle, options: Pointer) -> Status
            => code::freeze(executable);
        Fast hsa_executable_get_info(executable: Handle, attribute: u32, value: Pointer) -> Status;
        Fast hsa_executable_global_variable_define(executable: Handle, variable_name: Pointer,
            address: Pointer) -> Status;
        Fast hsa_executable_agent_global_variable_define(executable: Handle, agent: Agent,
            variable_name: Pointer, address: Pointer) -> Status;
        Fast hsa_executable_readonly_variable_define(executable: Handle, agent: Agent,
            variable_name: Pointer, address: Pointer) -> Status;
        Fast hsa_executable_validate(executable: Handle, result: Pointer) -> Status;
        Fast hsa_executable_get_symbol(executable: Handle, module_name: Pointer,
            symbol_name: Pointer, agent: Agent, call_convention: i32, symbol: Pointer) -> Status;
        Fast hsa_executable_symbol_get_info(executable_symbol: Handle, attribute: u32,
            value: Pointer) -> Status;
        Fast hsa_executable_iterate_symbols(executable: Handle, callback: Pointer,
            data: Pointer) -> Status;
        Fast hsa_status_string(status: Status, status_string: Pointer) -> Status;
        Fast hsa_extension_get_name(extension: u16, name: Pointer) -> Status;
        Fast hsa_system_major_extension_supported(extension: u16, version_major: u16,
            version_minor: Pointer, result: Pointer) -> Status;
        Fast hsa_system_get_major_extension_table(extension: u16, version_major: u16,
            table_length: usize, table: Pointer) -> Status;
        Fast hsa_agent_major_extension_supported(extension: u16, agent: Agent, version_major: u16,
            version_minor: Pointer, result: Pointer) -> Status;
        Fast hsa_cache_get_info(cache: Handle, attribute: u32, value: Pointer) -> Status;
        Fast hsa_agent_iterate_caches(agent: Agent, callback: Pointer, data: Pointer) -> Status;
        Fast hsa_signal_silent_store_relaxed(signal: Signal, value: i64) => borrowed_signals::change(signal);
        Fast hsa_signal_silent_store_screlease(signal: Signal, value: i64)
            => borrowed_signals::change(signal);
        Fast hsa_signal_group_create(num_signals: u32, signals: Pointer, num_consumers: u32,
            consumers: Pointer, signal_group: Pointer) -> Status;
        Fast hsa_signal_group_destroy(signal_group: Handle) -> Status;
        Wait hsa_signal_group_wait_any_scacquire(signal_group: Handle, conditions: Pointer,
            compare_values: Pointer, wait_state_hint: u32, signal: Pointer,
            value: Pointer) -> Status;
        Wait hsa_signal_group_wait_any_relaxed(signal_group: Handle, conditions: Pointer,
            compare_values: Pointer, wait_state_hint: u32, signal: Pointer,
            value: Pointer) -> Status;
        Fast hsa_agent_iterate_isas(agent: Agent, callback: Pointer, data: Pointer) -> Status;
        Fast hsa_isa_get_info_alt(isa: Handle, attribute: u32, value: Pointer) -> Status;
        Fast hsa_isa_get_exception_policies(isa: Handle, profile: u32, mask: Pointer) -> Status;
        Fast hsa_isa_get_round_method(isa: Handle, fp_type: u32, flush_mode: u32,
            round_method: Pointer) -> Status;
        Fast hsa_wavefront_get_info(wavefront: Handle, attribute: u32, value: Pointer) -> Status;
        Fast hsa_isa_iterate_wavefronts(isa: Handle, callback: Pointer, data: Pointer) -> Status;
        Fast hsa_code_object_get_symbol_from_name(code_object: Handle, module_name: Pointer,
            symbol_name: Pointer, symbol: Pointer) -> Status;
        Slow hsa_code_object_reader_create_from_file(file: i32,
            code_object_reader: Pointer) -> Status;
        Slow hsa_code_object_reader_create_from_memory(code_object: Pointer, size: usize,
            code_object_reader: Pointer) -> Status;
        Fast hsa_code_object_reader_destroy(code_object_reader: Handle) -> Status;
        Fast hsa_executable_create_alt(profile: u32, default_float_rounding_mode: u32,
            options: Pointer, executable: Pointer) -> Status;
        Slow hsa_executable_load_program_code_object(executable: Handle, code_object_reader: Handle,
            options: Pointer, loaded_code_object: Pointer) -> Status;
        Slow hsa_executable_load_agent_code_object(executable: Handle, agent: Agent,
            code_object_reader: Handle, options: Pointer, loaded_code_object: Pointer) -> Status;
        Fast hsa_executable_validate_alt(executable: Handle, options: Pointer,
            result: Pointer) -> Status;
        Fast hsa_executable_get_symbol_by_name(executable: Handle, symbol_name: Pointer,
            agent: Pointer, symbol: Pointer) -> Status;
        Fast hsa_executable_iterate_agent_symbols(executable: Handle, agent: Agent,
            callback: Pointer, data: Pointer) -> Status;
        Fast hsa_executable_iterate_program_symbols(executable: Handle, callback: Pointer,
            data: Pointer) -> Status;
    }
    Amd {
        Fast hsa_amd_coherency_get_type(agent: Agent, kind: Pointer) -> Status;
        Fast hsa_amd_coherency_set_type(agent: Agent, kind: u32) -> Status;
        Fast hsa_amd_profiling_set_profiler_enabled(queue: Pointer, enable: i32) -> Status
            => queues::keep_timestamps(queue);
        Fast hsa_amd_profiling_async_copy_enable(enable: bool) -> Status => copy::keep_timestamps();
        Fast hsa_amd_profiling_get_dispatch_time(agent: Agent, signal: Signal,
            time: Pointer) -> Status;
        Fast hsa_amd_profiling_get_async_copy_time(signal: Signal, time: Pointer) -> Status;
        Fast hsa_amd_profiling_convert_tick_to_system_domain(agent: Agent, agent_tick: u64,
            system_tick: Pointer) -> Status;
        Fast hsa_amd_signal_async_handler(signal: Signal, cond: u32, value: i64, handler: Pointer,
            arg: Pointer) -> Status;
        Fast hsa_amd_async_function(callback: Pointer, arg: Pointer) -> Status;
        Wait hsa_amd_signal_wait_any(signal_count: u32, signals: Pointer, conds: Pointer,
            values: Pointer, timeout_hint: u64, wait_hint: u32, satisfying_value: Pointer) -> u32;
        Fast hsa_amd_queue_cu_set_mask(queue: Pointer, num_cu_mask_count: u32,
            cu_mask: Pointer) -> Status;
        Fast hsa_amd_memory_pool_get_info(memory_pool: Handle, attribute: u32,
            value: Pointer) -> Status;
        Fast hsa_amd_agent_iterate_memory_pools(agent: Agent, callback: Pointer,
            data: Pointer) -> Status;
        Slow hsa_amd_memory_pool_allocate(memory_pool: Handle, size: usize, flags: u32,
            ptr: Pointer) -> Status => memory::allocate(memory_pool, size, flags, ptr);
        Slow hsa_amd_memory_pool_free(ptr: Pointer) -> Status => memory::free(ptr as u64);
        Slow hsa_amd_memory_async_copy(dst: Pointer, dst_agent: Agent, src: Pointer,
            src_agent: Agent, size: usize, num_dep_signals: u32, dep_signals: Pointer,
            completion_signal: Signal) -> Status
            => copy::linear(dst, dst_agent, src, src_agent, size,
                (num_dep_signals, dep_signals), completion_signal);
        Slow hsa_amd_memory_async_copy_on_engine(dst: Pointer, dst_agent: Agent, src: Pointer,
            src_agent: Agent, size: usize, num_dep_signals: u32, dep_signals: Pointer,
            completion_signal: Signal, engine_id: u32, force_copy_on_sdma: bool) -> Status
            => copy::linear(dst, dst_agent, src, src_agent, size,
                (num_dep_signals, dep_signals), completion_signal);
        Fast hsa_amd_memory_copy_engine_status(dst_agent: Agent, src_agent: Agent,
            engine_ids_mask: Pointer) -> Status;
        Fast hsa_amd_agent_memory_pool_get_info(agent: Agent, memory_pool: Handle, attribute: u32,
            value: Pointer) -> Status;
        Slow hsa_amd_agents_allow_access(num_agents: u32, agents: Pointer, flags: Pointer,
            ptr: Pointer) -> Status => memory::assign(ptr, num_agents, agents.cast());
        Fast hsa_amd_memory_pool_can_migrate(src_memory_pool: Handle, dst_memory_pool: Handle,
            result: Pointer) -> Status;
        Slow hsa_amd_memory_migrate(ptr: Pointer, memory_pool: Handle, flags: u32) -> Status;
        Slow hsa_amd_memory_lock(host_ptr: Pointer, size: usize, agents: Pointer, num_agent: i32,
            agent_ptr: Pointer) -> Status;
        Slow hsa_amd_memory_unlock(host_ptr: Pointer) -> Status;
        Slow hsa_amd_memory_fill(ptr: Pointer, value: u32, count: usize) -> Status;
        Slow hsa_amd_interop_map_buffer(num_agents: u32, agents: Pointer, interop_handle: i32,
            flags: u32, size: Pointer, ptr: Pointer, metadata_size: Pointer,
            metadata: Pointer) -> Status;
        Slow hsa_amd_interop_unmap_buffer(ptr: Pointer) -> Status;
        Fast hsa_amd_image_create(agent: Agent, image_descriptor: Pointer, image_layout: Pointer,
            image_data: Pointer, access_permission: u32, image: Pointer) -> Status;
        Fast hsa_amd_pointer_info(ptr: Pointer, info: Pointer, alloc: Pointer,
            num_agents_accessible: Pointer, accessible: Pointer) -> Status;
        Fast hsa_amd_pointer_info_set_userdata(ptr: Pointer, userdata: Pointer) -> Status;
        Fast hsa_amd_ipc_memory_create(ptr: Pointer, len: usize, handle: Pointer) -> Status;
        Slow hsa_amd_ipc_memory_attach(handle: Pointer, len: usize, num_agents: u32,
            mapping_agents: Pointer, mapped_ptr: Pointer) -> Status;
        Slow hsa_amd_ipc_memory_detach(mapped_ptr: Pointer) -> Status;
        Fast hsa_amd_signal_create(initial_value: i64, num_consumers: u32, consumers: Pointer,
            attributes: u64, signal: Pointer) -> Status;
        Fast hsa_amd_ipc_signal_create(signal: Signal, handle: Pointer) -> Status;
        Fast hsa_amd_ipc_signal_attach(handle: Pointer, signal: Pointer) -> Status;
        Fast hsa_amd_register_system_event_handler(callback: Pointer, data: Pointer) -> Status;
        Fast hsa_amd_queue_intercept_create(agent_handle: Agent, size: u32, kind: u32,
            callback: Pointer, data: Pointer, private_segment_size: u32, group_segment_size: u32,
            queue: Pointer) -> Status => create::for_tool(agent_handle, queue);
        Fast hsa_amd_queue_intercept_register(queue: Pointer, callback: Pointer,
            user_data: Pointer) -> Status => queues::add_handler(queue);
        Fast hsa_amd_queue_set_priority(queue: Pointer, priority: u32) -> Status;
        Slow hsa_amd_memory_async_copy_rect(dst: Pointer, dst_offset: Pointer, src: Pointer,
            src_offset: Pointer, range: Pointer, copy_agent: Agent, dir: u32, num_dep_signals: u32,
            dep_signals: Pointer, completion_signal: Signal) -> Status
            => copy::rectangle(dst, src, range, copy_agent, dir, (num_dep_signals, dep_signals),
                completion_signal);
        Fast hsa_amd_runtime_queue_create_register(callback: Pointer, user_data: Pointer) -> Status;
        Slow hsa_amd_memory_lock_to_pool(host_ptr: Pointer, size: usize, agents: Pointer,
            num_agent: i32, pool: Handle, flags: u32, agent_ptr: Pointer) -> Status;
        Fast hsa_amd_register_deallocation_callback(ptr: Pointer, callback: Pointer,
            user_data: Pointer) -> Status;
        Fast hsa_amd_deregister_deallocation_callback(ptr: Pointer, callback: Pointer) -> Status;
        Fast hsa_amd_signal_value_pointer(signal: Signal, value_ptr: Pointer) -> Status;
        Fast hsa_amd_svm_attributes_set(ptr: Pointer, size: usize, attribute_list: Pointer,
            attribute_count: usize) -> Status
            => managed::set_attributes(ptr, size, attribute_list, attribute_count);
        Fast hsa_amd_svm_attributes_get(ptr: Pointer, size: usize, attribute_list: Pointer,
            attribute_count: usize) -> Status;
        Slow hsa_amd_svm_prefetch_async(ptr: Pointer, size: usize, agent: Agent,
            num_dep_signals: u32, dep_signals: Pointer, completion_signal: Signal) -> Status;
        Fast hsa_amd_spm_acquire(preferred_agent: Agent) -> Status;
        Fast hsa_amd_spm_release(preferred_agent: Agent) -> Status;
        Fast hsa_amd_spm_set_dest_buffer(preferred_agent: Agent, size_in_bytes: usize,
            timeout: Pointer, size_copied: Pointer, dest: Pointer, is_data_loss: Pointer) -> Status;
        Fast hsa_amd_queue_cu_get_mask(queue: Pointer, num_cu_mask_count: u32,
            cu_mask: Pointer) -> Status;
        Fast hsa_amd_portable_export_dmabuf(ptr: Pointer, size: usize, dmabuf: Pointer,
            offset: Pointer) -> Status;
        Fast hsa_amd_portable_close_dmabuf(dmabuf: i32) -> Status;
        Fast hsa_amd_vmem_address_reserve(va: Pointer, size: usize, address: u64,
            flags: u64) -> Status;
        Fast hsa_amd_vmem_address_free(va: Pointer, size: usize) -> Status => managed::free(va);
        Slow hsa_amd_vmem_handle_create(pool: Handle, size: usize, kind: u32, flags: u64,
            memory_handle: Pointer) -> Status => memory::allocate(pool, size, 0, memory_handle);
        Slow hsa_amd_vmem_handle_release(memory_handle: Handle) -> Status
            => memory::free(memory_handle);
        Slow hsa_amd_vmem_map(va: Pointer, size: usize, in_offset: usize, memory_handle: Handle,
            flags: u64) -> Status => places::map(va, size, memory_handle);
        Slow hsa_amd_vmem_unmap(va: Pointer, size: usize) -> Status => places::unmap(va, size);
        Slow hsa_amd_vmem_set_access(va: Pointer, size: usize, desc: Pointer,
            desc_cnt: usize) -> Status;
        Fast hsa_amd_vmem_get_access(va: Pointer, perms: Pointer, agent_handle: Agent) -> Status;
        Fast hsa_amd_vmem_export_shareable_handle(dmabuf_fd: Pointer, handle: Handle,
            flags: u64) -> Status;
        Fast hsa_amd_vmem_import_shareable_handle(dmabuf_fd: i32, handle: Pointer) -> Status;
        Fast hsa_amd_vmem_retain_alloc_handle(memory_handle: Pointer, addr: Pointer) -> Status;
        Fast hsa_amd_vmem_get_alloc_properties_from_handle(memory_handle: Handle, pool: Pointer,
            kind: Pointer) -> Status;
        Fast hsa_amd_agent_set_async_scratch_limit(agent: Agent, threshold: usize) -> Status;
        Fast hsa_amd_queue_get_info(queue: Pointer, attribute: u32, value: Pointer) -> Status
            => pooled_queues::get_info(queue, attribute, value);
        Fast hsa_amd_vmem_address_reserve_align(va: Pointer, size: usize, address: u64,
            alignment: u64, flags: u64) -> Status;
        Fast hsa_amd_enable_logging(flags: Pointer, file: Pointer) -> Status;
        Wait hsa_amd_signal_wait_all(signal_count: u32, signals: Pointer, conds: Pointer,
            values: Pointer, timeout_hint: u64, wait_hint: u32, satisfying_values: Pointer) -> u32;
        Fast hsa_amd_memory_get_preferred_copy_engine(dst_agent: Agent, src_agent: Agent,
            recommended_ids_mask: Pointer) -> Status;
        Fast hsa_amd_portable_export_dmabuf_v2(ptr: Pointer, size: usize, dmabuf: Pointer,
            offset: Pointer, flags: u64) -> Status;
        Slow hsa_amd_ais_file_write(handle: Handle, device_ptr: Pointer, size: u64,
            file_offset: i64, size_copied: Pointer, status: Pointer) -> Status;
        Slow hsa_amd_ais_file_read(handle: Handle, device_ptr: Pointer, size: u64,
            file_offset: i64, size_copied: Pointer, status: Pointer) -> Status;
        Slow hsa_amd_counted_queue_acquire(agent: Agent, kind: u32, priority: u32,
            callback: Pointer, data: Pointer, flags: u64, queue: Pointer) -> Status
            => pooled_queues::acquire(agent, priority, callback, data, queue);
        Release hsa_amd_counted_queue_release(queue: Pointer) -> Status
            => pooled_queues::release(queue);
        Slow hsa_amd_memory_async_batch_copy(copy_ops: Pointer, num_copy_ops: u32,
            num_dep_signals: u32, dep_signals: Pointer) -> Status
            => copy::batch(copy_ops, num_copy_ops, (num_dep_signals, dep_signals));
        Slow hsa_amd_agent_preload(agent: Agent, flags: u64) -> Status;
        Slow hsa_amd_svm_discard_batch_async(ptrs: Pointer, sizes: Pointer, count: u32,
            num_dep_signals: u32, dep_signals: Pointer, completion_signal: Signal) -> Status;
        Fast hsa_amd_signal_get_event_id(signal: Signal, event_id: Pointer) -> Status;
        Fast hsa_amd_external_semaphore_handle_open(agent: Agent, desc: Pointer,
            out_sem: Pointer) -> Status;
        Fast hsa_amd_external_semaphore_handle_close(sem: Handle) -> Status;
        Fast hsa_amd_vmem_export_fabric_handle(fabric_handle: Pointer, handle: Handle,
            flags: u64) -> Status;
        Fast hsa_amd_vmem_import_fabric_handle(fabric_handle: FabricHandle,
            handle: Pointer) -> Status;
        Slow hsa_amd_queue_create(agent: Agent, descs: Pointer, num_descs: u32) -> Status
            => create::described(agent, descs, num_descs);
        Fast hsa_amd_queue_signal_external_semaphore(queue: Pointer, sem: Handle,
            value: u64) -> Status;
        Fast hsa_amd_queue_wait_external_semaphore(queue: Pointer, sem: Handle,
            value: u64) -> Status;
        Fast hsa_amd_image_create_v2(agent: Agent, image_descriptor: Pointer,
            image_layout: Pointer, image_data: Pointer, access_permission: u32,
            image: Pointer) -> Status;
        Slow hsa_amd_interop_map_buffer_with_size(num_agents: u32, agents: Pointer,
            interop_handle: i32, flags: u32, size_hint: usize, size: Pointer, ptr: Pointer,
            metadata_size: Pointer, metadata: Pointer) -> Status;
    }
    Image {
        Fast hsa_ext_image_get_capability(agent: Agent, geometry: u32, image_format: Pointer,
            capability_mask: Pointer) -> Status;
        Fast hsa_ext_image_data_get_info(agent: Agent, image_descriptor: Pointer,
            access_permission: u32, image_data_info: Pointer) -> Status;
        Fast hsa_ext_image_create(agent: Agent, image_descriptor: Pointer, image_data: Pointer,
            access_permission: u32, image: Pointer) -> Status;
        Slow hsa_ext_image_import(agent: Agent, src_memory: Pointer, src_row_pitch: usize,
            src_slice_pitch: usize, dst_image: Handle, image_region: Pointer) -> Status;
        Slow hsa_ext_image_export(agent: Agent, src_image: Handle, dst_memory: Pointer,
            dst_row_pitch: usize, dst_slice_pitch: usize, image_region: Pointer) -> Status;
        Slow hsa_ext_image_copy(agent: Agent, src_image: Handle, src_offset: Pointer,
            dst_image: Handle, dst_offset: Pointer, range: Pointer) -> Status;
        Slow hsa_ext_image_clear(agent: Agent, image: Handle, data: Pointer,
            image_region: Pointer) -> Status;
        Fast hsa_ext_image_destroy(agent: Agent, image: Handle) -> Status;
        Fast hsa_ext_sampler_create(agent: Agent, sampler_descriptor: Pointer,
            sampler: Pointer) -> Status;
        Fast hsa_ext_sampler_destroy(agent: Agent, sampler: Handle) -> Status;
        Fast hsa_ext_image_get_capability_with_layout(agent: Agent, geometry: u32,
            image_format: Pointer, image_data_layout: u32, capability_mask: Pointer) -> Status;
        Fast hsa_ext_image_data_get_info_with_layout(agent: Agent, image_descriptor: Pointer,
            access_permission: u32, image_data_layout: u32, image_data_row_pitch: usize,
            image_data_slice_pitch: usize, image_data_info: Pointer) -> Status;
        Fast hsa_ext_image_create_with_layout(agent: Agent, image_descriptor: Pointer,
            image_data: Pointer, access_permission: u32, image_data_layout: u32,
            image_data_row_pitch: usize, image_data_slice_pitch: usize, image: Pointer) -> Status;
        Fast hsa_ext_sampler_create_v2(agent: Agent, sampler_descriptor: Pointer,
            sampler: Pointer) -> Status;
    }
}}}

pub(crate) use with_functions;
