//! A program with no counters in any annotation, which opens a session while its device is busy.

use std::{env, fs};

use rocinstr::span;
use rocinstr_backends::amd::hip::Hip;
use rocinstr_tests::counting::BLOCK;

fn main() {
    let hip = Hip::open().unwrap();
    let image = fs::read(env::var_os("CODE_OBJECT").unwrap()).unwrap().leak();
    let first = hip.stream(0).unwrap();
    let [add] = hip.load(image, ["add"]).unwrap();
    // SAFETY: the kernel takes no argument.
    let launch = |stream| unsafe { hip.launch(add, stream, (64, BLOCK), 0) };
    (0..50).for_each(|_| launch(first).unwrap());

    let device = rocinstr::counters::Device::open(0).unwrap();
    let mut session = rocinstr::counters::Session::new(device, "waves").unwrap();
    let streams = [first, hip.stream(0).unwrap()];
    for stream in streams {
        let _span = span!("measured");
        let counted = session.measure(std::time::Duration::from_secs(60), || {
            launch(stream).map_err(rocinstr::counters::Error::from)
        });
        println!("{}", counted.unwrap()[0].value("waves").unwrap());
    }
    for stream in streams {
        let _span = span!("later");
        launch(stream).and_then(|()| hip.sync(stream)).unwrap();
    }
}
