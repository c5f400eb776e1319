//! Starting the SDK, for sessions in this process and of the system's service.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use perfetto_sdk_sys as sdk;
use rocinstr_core::os::signal_mask;
use rocinstr_core::recorder;

/// The most that the SDK allows: about 400,000 spans that the service has not taken yet.
const SHARED_KIB: u32 = 32 << 10;

pub(super) fn start() {
    let has_service = has_service();
    recorder::debug(format_args!(
        "perfetto-live: connecting to the system's service: {has_service}"
    ));
    // SAFETY: the arguments are used between their making and their end.
    signal_mask::blocked(|| unsafe {
        let arguments = sdk::PerfettoProducerBackendInitArgsCreate();
        sdk::PerfettoProducerBackendInitArgsSetShmemSizeHintKb(arguments, SHARED_KIB);
        sdk::PerfettoProducerInProcessInit(arguments);
        if has_service {
            sdk::PerfettoProducerSystemInit(arguments);
        }
        sdk::PerfettoProducerBackendInitArgsDestroy(arguments);
    });
}

/// Left to itself the SDK keeps trying a socket in `/tmp`, where any user could listen for our spans.
fn has_service() -> bool {
    // SAFETY: the call has no preconditions.
    let trusted = [0, unsafe { libc::geteuid() }];
    let fallback = Path::new("/tmp/perfetto-producer").symlink_metadata();
    std::env::var_os("PERFETTO_PRODUCER_SOCK_NAME").is_some()
        || Path::new("/run/perfetto/.").exists()
        || fallback.is_ok_and(|socket| trusted.contains(&socket.uid()))
}

/// Nanoseconds on `CLOCK_BOOTTIME`, which is what Perfetto takes a timestamp to be.
#[inline]
pub(super) fn now() -> u64 {
    rocinstr_core::clock::kernel_ns(libc::CLOCK_BOOTTIME)
}
