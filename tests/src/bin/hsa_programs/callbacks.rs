//! A tool on the callback API, which checks what it is told.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rocinstr::Value::{self, Address, Bool, Text, Uint};
use rocinstr::hsa::{self, Domain, Operation, Phase, Record};

use crate::runtime::{Hsa, ask, call, make};

/// Each callback, as `name phase field=value…`.
static SEEN: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn note(record: &Record, slot: &mut u64) {
    match record.phase {
        Phase::Enter => {
            assert_eq!((*slot, record.get("result")), (0, None));
            *slot = record.correlation;
            // It would recurse without end if this were reported.
            ask("hsa_status_string", &[0, 0]);
        }
        Phase::Exit => assert_eq!(*slot, record.correlation),
        Phase::Event => {}
    }
    let fields: String = record.fields().map(|(name, value)| format!("{name}={value} ")).collect();
    SEEN.lock().unwrap().push(format!("{} {:?} {fields}", record.operation.name(), record.phase));
}

#[track_caller]
fn assert_seen(count: usize, what: &str, fields: &[(&str, Value)]) {
    let seen = SEEN.lock().unwrap().clone();
    let named: Vec<_> = seen.iter().filter(|line| line.starts_with(&format!("{what} "))).collect();
    let has_fields = |line: &&&String| {
        fields.iter().all(|(name, value)| line.contains(&format!(" {name}={value} ")))
    };
    assert_eq!(named.iter().filter(has_fields).count(), count, "{what} {fields:?} in {named:#?}");
}

pub fn run() {
    assert_eq!((hsa::timestamp(), hsa::agents().len()), (None, 0));
    let everything = hsa::subscribe(Operation::all(), note);
    let runtime = Hsa::start();
    // ROCm 6.4 and 7.0 cannot start again once they have shut down.
    call("hsa_init", &[]);
    let (cpu, gpu) = (Address(runtime.cpu as u64), Address(runtime.gpu as u64));
    let agents: Vec<_> = hsa::agents().into_iter().map(|it| (it.gpu_index, it.name)).collect();
    let chip = rocinstr_rig::Rig::from_env().chip().to_owned();
    assert_eq!(agents[1..], [(Some(0), chip.clone()), (Some(1), chip)]);
    let units = make("hsa_agent_get_info", &[runtime.gpu, 0xa002]) as u32;
    assert!(hsa::agents()[2].properties.contains(&("compute_units", units)));

    let (host, device) = (runtime.allocate(runtime.cpu, 8192), runtime.allocate(runtime.gpu, 4096));
    call("hsa_amd_agents_allow_access", &[1, &raw const runtime.gpu as usize, 0, host]);
    call("hsa_memory_copy", &[device, host, 100]);
    call("hsa_amd_memory_pool_free", &[device]);
    assert_ne!(ask("hsa_amd_memory_pool_allocate", &[0, 0, 0, 0]) as u32, 0);
    // A runtime that was built without images answers that it is not initialised.
    let has_images = ask("hsa_ext_sampler_destroy", &[0, 0]) as u32 != 0x100b;
    let packet = runtime.spin(1, 0);
    runtime.submit(&[packet]);

    let (before, start) = (Instant::now(), hsa::timestamp().unwrap());
    let own = make("hsa_system_get_info", &[2]) as u64
        * (1_000_000_000 / make("hsa_system_get_info", &[3]) as u64);
    let end = hsa::timestamp().unwrap();
    assert!(
        (start..=end).contains(&own) && Duration::from_nanos(end - start) <= 2 * before.elapsed()
    );

    let events = hsa::subscribe(Domain::Event.operations(), note);
    drop(everything);
    runtime.stop();
    drop(events);

    let (host, device, object) = (Address(host as u64), Address(device as u64), Address(packet[4]));
    assert_seen(1, "hsa_amd_memory_pool_allocate Enter", &[("size", Uint(4096))]);
    assert_seen(
        1,
        "hsa_amd_memory_pool_allocate Exit",
        &[("size", Uint(4096)), ("result", Uint(0))],
    );
    assert_seen(1, "hsa_amd_memory_pool_allocate Exit", &[("result", Uint(0x1001))]);
    assert_seen(has_images.into(), "hsa_ext_sampler_destroy Exit", &[]);
    assert_seen(1, "hsa_signal_store_screlease Exit", &[("value", Value::Int(0))]);
    assert_seen(0, "hsa_status_string", &[]);
    assert_seen(0, "hsa_queue_destroy", &[]);
    let coarse = [("address", device), ("size", Uint(4096)), ("agent", gpu), ("flags", Uint(4))];
    assert_seen(1, "hsa.allocate", &coarse);
    assert_seen(1, "hsa.free", &coarse);
    assert_seen(
        1,
        "hsa.allocate",
        &[("agent", cpu), ("segment", Text("global")), ("is_code", Bool(false))],
    );
    assert_seen(1, "hsa.assign", &[("address", host), ("agent", gpu), ("is_gpu", Bool(true))]);
    assert_seen(1, "hsa.copy", &[("dst", device), ("src", host), ("size", Uint(100))]);
    assert_seen(1, "hsa.submit", &[("kernel", Text("spin")), ("packet_type", Uint(2))]);
    assert_seen(1, "hsa.submit", &[("packet_type", Uint(3)), ("index", Uint(1))]);
    for (memory, change) in [("hsa.allocate", "load"), ("hsa.free", "unload")] {
        assert_seen(1, memory, &[("is_code", Bool(true))]);
        assert_seen(1, &format!("hsa.code_object_{change}"), &[("agent", gpu)]);
        assert_seen(
            1,
            &format!("hsa.kernel_{change}"),
            &[("name", Text("spin")), ("kernel_object", object)],
        );
    }

    // A callback that panics is counted, and the call goes on.
    let _faulty =
        hsa::subscribe(Operation::from_name("hsa_queue_destroy"), |_, _| panic!("on purpose"));
    Hsa::start().stop();
}
