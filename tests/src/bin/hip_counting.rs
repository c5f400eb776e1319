//! The counter scenarios on HIP. `CODE_OBJECT` names the kernels' file.

use std::{env, fs};

use rocinstr::counters::Device;
use rocinstr::kernel;
use rocinstr_backends::hsa::hip::{Function, Hip, Stream};
use rocinstr_tests::counting::{BLOCK, Kernels, programs};

struct Gpu {
    hip: Hip,
    launchers: [(Function, Stream); 2],
}

impl Gpu {
    fn new(device: usize) -> Self {
        let hip = Hip::open().unwrap();
        let streams = [0, 1].map(|_| hip.stream(device).unwrap());
        let image = fs::read(env::var_os("CODE_OBJECT").unwrap()).unwrap().leak();
        let functions = hip.load(image, ["add", "multiply_add"]).unwrap();
        Self { hip, launchers: [0, 1].map(|at| (functions[at], streams[at])) }
    }

    fn launch(&self, which: usize, blocks: u32) {
        let (function, stream) = self.launchers[which];
        // SAFETY: neither kernel takes an argument.
        unsafe { self.hip.launch(function, stream, (blocks, BLOCK), 0) }.unwrap();
    }
}

impl Kernels for Gpu {
    fn add(&self, blocks: u32) {
        self.launch(0, blocks);
    }

    fn multiply_add(&self, blocks: u32) {
        self.launch(1, blocks);
    }

    fn sync(&self) {
        self.launchers.iter().for_each(|(_, stream)| self.hip.sync(*stream).unwrap());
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
        println!(
            "{} = {}, by die {:?}",
            reading.counter.shape(),
            reading.value(),
            reading.by("die").unwrap()
        );
    }
}

fn main() {
    match env::args().nth(1).expect("a scenario").as_str() {
        "units" => units(),
        "both_devices" => {
            for gpu in [0, 1].map(Gpu::new) {
                (0..8).for_each(|_| kernel!("add", gpu.add(64)));
                assert_eq!(gpu.hip.round_trip(&[7; 1 << 20]).unwrap(), [7; 1 << 20]);
                gpu.sync();
            }
        }
        "long" => {
            let gpu = Gpu::new(0);
            for step in 0..500 {
                kernel!("step", (gpu.add(64), (step % 10 == 9).then(|| gpu.multiply_add(8))));
            }
            gpu.sync();
        }
        // With recording off, the device must be opened before HIP starts.
        "session" => Device::open(0).map(|_| programs::run(&Gpu::new(0))).unwrap(),
        _ => programs::run(&Gpu::new(0)),
    }
}
