//! NVTX and ROCTx. Under a vendor's tool our spans go out to it as ranges (`outward`); with no such
//! tool, we are the tool, and libraries' ranges come in as spans (`inward`).

mod inward;
mod nvtx;
mod nvtx_client;
mod nvtx_payload;
mod nvtx_tool;
mod outward;
mod roctx;
#[cfg(feature = "hsa")]
mod roctx_table;

pub use outward::Range;
use rocinstr_core::recorder;

/// Finds the vendors' tools, or takes their place.
pub fn attach() {
    #[cfg(feature = "hsa")]
    roctx_table::attach();
    let nvtx = match nvtx_tool::other() {
        Some(path) if path == nvtx::NO_TOOL => Ok(None),
        Some(path) => nvtx_client::connect(&path).map(Some),
        None => nvtx_tool::offer().map(|()| None),
    };
    let roctx =
        if roctx::has_tool() { roctx::connect().map(Some) } else { roctx::offer().map(|()| None) };
    outward::send_to([("NVTX", nvtx), ("ROCTx", roctx)].map(|(api, tool)| {
        match &tool {
            Ok(Some(_)) => recorder::debug(format_args!("markers: spans go out to the {api} tool")),
            Ok(None) => recorder::debug(format_args!("markers: no {api} tool")),
            Err(cause) => recorder::say(format_args!("no {api} ranges: {cause}")),
        }
        tool.ok().flatten()
    }));
}
