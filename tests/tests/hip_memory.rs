//! HIP's copies, fills, managed memory, device numbers and cooperative launches read as CUDA's do.

use std::collections::BTreeMap;
use std::process::Command;

use rocinstr_core::format::Definition;
use rocinstr_core::format::OperationKind::{Copy, Fill, Kernel};
use rocinstr_tests::gpu::{Recording, microseconds};

fn program() -> Command {
    rocinstr_tests::on_rig("hip_programs")
}

#[test]
fn copies_and_fills_have_their_bytes_and_direction() {
    let program = &mut program();
    let expected = [
        ("fill", "fill", 1 << 20),
        ("odd fill", "fill", 1001),
        ("word fill", "fill", 4000),
        ("2D fill", "fill", 1000),
        ("copy", "copy device to device", 1 << 20),
        ("odd copy", "copy device to device", 1001),
        ("2D copy", "copy device to device", 960),
        ("peer", "copy peer to peer", 4096),
        ("fetch", "copy device to host", 4096),
        ("send", "copy host to device", 4096),
    ];
    program.arg("transfers");
    // Below this many KiB, HIP copies to and from the host with kernels too.
    for threshold in ["0", "64"] {
        let run = Recording::of(program.env("GPU_FORCE_BLIT_COPY_SIZE", threshold));
        for (span, name, bytes) in expected {
            // HIP splits some into an aligned part and the rest.
            let mut totals = BTreeMap::new();
            for work in run.work_in(if name == "fill" { Fill } else { Copy }, span) {
                *totals.entry(run.name(&work)).or_default() += work.bytes;
            }
            assert_eq!(totals, BTreeMap::from([(name.into(), bytes)]), "{span}, {threshold}");
        }
        assert_eq!(run.work(Kernel), []);
    }
}

#[test]
fn managed_memory_is_allocated_and_freed() {
    let run = Recording::of(program().arg("managed"));
    let sizes = [3 << 20, 3 << 20, 5000];
    let is_managed = |bytes, device: Option<_>| sizes.contains(&bytes) && device.is_some();
    let mut allocations = run.memory_in("managed");
    allocations.retain(|it| !it.freed && is_managed(it.bytes, it.device));
    assert_eq!(allocations.iter().map(|it| it.bytes).collect::<Vec<_>>(), sizes);
    let mut all = run.memory();
    all.retain(|it| is_managed(it.bytes, it.device));
    let changes: Vec<_> = all.iter().map(|it| (it.freed, it.bytes)).collect();
    assert_eq!(changes, sizes.map(|bytes| [(false, bytes), (true, bytes)]).as_flattened());
}

/// HIP itself says which device has which number.
#[test]
fn devices_have_hips_numbers() {
    let program = &mut program();
    let cases: [(&[(&str, &str)], usize); 6] = [
        (&[("HIP_VISIBLE_DEVICES", "1,0")], 2),
        (&[("HIP_VISIBLE_DEVICES", "1"), ("CUDA_VISIBLE_DEVICES", "0")], 1),
        (&[("CUDA_VISIBLE_DEVICES", "1,7,0")], 1),
        (&[("ROCR_VISIBLE_DEVICES", "1")], 1),
        (&[("ROCR_VISIBLE_DEVICES", "1,0"), ("HIP_VISIBLE_DEVICES", "1")], 1),
        (&[("GPU_DEVICE_ORDINAL", "1")], 2),
    ];
    program.arg("each_device");
    for (variables, count) in cases {
        let run = Recording::of(program.envs(variables.iter().copied()));
        let buses = String::from_utf8_lossy(&run.output.stdout);
        for (index, bus) in (0..).zip(buses.lines()) {
            let queue = run.process.queue(run.work_in(Kernel, bus)[0].queue).unwrap();
            assert_eq!(run.process.device(queue.device).unwrap().index, index, "{variables:?}");
        }
        let listed =
            run.process.definitions.values().filter(|it| matches!(it, Definition::Device(_)));
        assert_eq!((buses.lines().count(), listed.count()), (count, count), "{variables:?}");
        for (name, _) in variables {
            program.env_remove(name);
        }
    }
}

/// HIP 5.2 cannot launch a module's kernel in this way.
#[test]
fn a_cooperative_launch_is_timed_and_belongs_to_its_caller() {
    let Some(mut program) = rocinstr_tests::on_rocm_6("hip_programs") else { return };
    // HIP 6.3 never gives the queue back, at which the HSA runtime of 7.0 crashes as it shuts down.
    let untraced = program.arg("cooperative").env("ROCINSTR_MODE", "off").status().unwrap();
    let run = Recording::of_any(program.env_remove("ROCINSTR_MODE"));
    assert_eq!((run.output.status, run.losses()), (untraced, vec![]), "{:?}", run.output);
    let mut kernels = run.work_in(Kernel, "cooperative");
    kernels.retain(|kernel| run.name(kernel) == "spin");
    assert_eq!(microseconds(&kernels), [300]);
}
