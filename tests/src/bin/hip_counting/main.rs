//! The counter scenarios on HIP. `CODE_OBJECT` names the kernels' file.

mod hazards;

use std::time::Duration;
use std::{env, fs};

use rocinstr::counters::Device;
use rocinstr::kernel;
use rocinstr_backends::amd::hip::{Function, Hip, Stream};
use rocinstr_tests::counting::{BLOCK, Kernels, programs};
use rocinstr_tests::hip::status;

const KERNELS: [&str; 5] = ["add", "multiply_add", "spin", "await_peer", "release_peer"];

struct Gpu {
    hip: Hip,
    functions: [Function; 5],
    streams: [Stream; 2],
}

impl Gpu {
    fn new(device: usize) -> Self {
        let hip = Hip::open().unwrap();
        let streams = [0, 1].map(|_| hip.stream(device).unwrap());
        let image = fs::read(env::var_os("CODE_OBJECT").unwrap()).unwrap().leak();
        Self { functions: hip.load(image, KERNELS).unwrap(), hip, streams }
    }

    fn launch(&self, kernel: &str, stream: usize, blocks: u32, argument: u64) {
        let function = self.functions[KERNELS.iter().position(|name| *name == kernel).unwrap()];
        // SAFETY: each kernel takes one number or none.
        unsafe { self.hip.launch(function, self.streams[stream], (blocks, BLOCK), argument) }
            .unwrap();
    }

    fn spin(&self, time: Duration) {
        self.launch("spin", 0, 1, time.as_nanos() as u64);
    }

    fn await_peer(&self, stream: usize, round: u64) {
        self.launch("await_peer", stream, 1, round);
    }

    fn release_peer(&self, stream: usize, round: u64) {
        self.launch("release_peer", stream, 1, round);
    }

    fn call(&self, function: &str, arguments: &[usize]) {
        assert_eq!(status(&self.hip, function, arguments), 0);
    }
}

impl Kernels for Gpu {
    fn add(&self, blocks: u32) {
        self.launch("add", 0, blocks, 0);
    }

    fn multiply_add(&self, blocks: u32) {
        self.launch("multiply_add", 1, blocks, 0);
    }

    fn sync(&self) {
        self.streams.iter().for_each(|stream| self.hip.sync(*stream).unwrap());
    }
}

/// Prints the first device's architecture, and its waves and cycles by unit.
fn units() {
    let device = Device::open(0).unwrap();
    let gpu = Gpu::new(0);
    let counted =
        programs::measure(&mut programs::session("SQ_WAVES GRBM_GUI_ACTIVE"), || gpu.add(10));
    println!("{}", device.architecture());
    for reading in &counted[0].readings {
        let (shape, value) = (reading.counter.shape(), reading.value());
        let outermost = reading.counter.dimensions.first().map_or("", |axis| &axis.name);
        let parts: Vec<_> =
            reading.by(outermost).into_iter().flatten().map(|it| it as u64).collect();
        println!("{shape} = {value}, by {outermost} {parts:?}");
    }
}

fn main() {
    let scenario = env::args().nth(1).expect("a scenario");
    let run: fn(&Gpu) = match scenario.as_str() {
        "units" => return units(),
        "both_devices" => |first| {
            for gpu in [first, &Gpu::new(1)] {
                (0..8).for_each(|_| kernel!("add", gpu.add(64)));
                assert_eq!(gpu.hip.round_trip(&[7; 1 << 20]).unwrap(), [7; 1 << 20]);
                gpu.sync();
            }
        },
        "long" => |gpu| {
            for step in 0..500 {
                kernel!("step", (gpu.add(64), (step % 10 == 9).then(|| gpu.multiply_add(8))));
            }
        },
        "in_flight" => |gpu| hazards::in_flight(gpu, false),
        "synced" => |gpu| hazards::in_flight(gpu, true),
        "behind_copy" => hazards::behind_copy,
        "crowd" => hazards::crowd,
        "late_session" => hazards::late_session,
        "peers" => hazards::peers,
        "between_peers" => hazards::between_peers,
        "counted_peer" => hazards::counted_peer,
        "exit_in_flight" => |gpu| hazards::exit_in_flight(gpu),
        "lists" => hazards::lists,
        _ => |gpu| programs::run(gpu),
    };
    if scenario == "session" {
        // With recording off, the device must be opened before HIP starts.
        Device::open(0).unwrap();
    }
    let gpu = Gpu::new(0);
    run(&gpu);
    gpu.sync();
}
