//! A server that keeps only its latest events, and saves them when a request is slow.
//!
//! ```sh
//! ROCINSTR_MODE=ring cargo xtask run -p rocinstr-examples --bin flight_recorder
//! ```

use std::thread::sleep;
use std::time::{Duration, Instant};

use rocinstr::trace;

const DEADLINE: Duration = Duration::from_millis(250);

#[trace(fields(request))]
fn serve(request: u32) {
    look_up();
    if request == 600 {
        rebuild_cache();
    }
}

#[trace]
fn look_up() {
    sleep(Duration::from_micros(500));
}

#[trace]
fn rebuild_cache() {
    sleep(DEADLINE);
}

fn main() {
    for request in 0..800 {
        let start = Instant::now();
        serve(request);
        if start.elapsed() > DEADLINE {
            match rocinstr::save_recent(start.elapsed() + Duration::from_millis(100)) {
                Ok(folder) => println!("request {request} was slow: {}", folder.display()),
                Err(error) => println!("request {request} was slow; nothing saved: {error}"),
            }
        }
    }
}
