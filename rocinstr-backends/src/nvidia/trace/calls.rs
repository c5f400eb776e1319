//! Which driver calls tracing listens to, and what each means.
//!
//! Calls are chosen by name, so that a newer CUPTI's variants are covered without a new table.

use std::sync::OnceLock;

use super::subscriber::{CALL_IDS, Call};

/// The device records that a call gives rise to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Yields {
    /// Exactly one, for a kernel.
    Kernel,
    /// One for each node; or for each device of a launch on several.
    Graph,
    /// Any number: the driver may split a copy or a fill, or skip an empty one.
    Transfers,
}

/// How a call shows on its thread's timeline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shown {
    /// A span in which the thread waits for the device.
    Wait,
    /// A span in which the driver works.
    Api,
}

/// What a call does to memory, and where its arguments say so.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Change {
    /// `(&mut address, bytes, …)`
    Allocate,
    /// The same, of pinned host memory.
    AllocateHost,
    /// `(&mut address, &mut pitch, width, height, …)`
    AllocatePitched,
    /// `(address, bytes, …)`
    Map,
    /// `(address, …)`
    Free,
    /// `(address, bytes)`
    Unmap,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Role {
    pub yields: Option<Yields>,
    pub change: Option<Change>,
    /// Calls that return at once have no span.
    pub shown: Option<Shown>,
}

pub(crate) fn runs_kernels(name: &str) -> bool {
    name.starts_with("cuLaunch") && name != "cuLaunchHostFunc" || name == "cuGraphLaunch"
}

/// The role of a function, named without its version suffix.
pub(crate) fn role(name: &str) -> Role {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let yields = match name {
        "cuLaunchHostFunc" => None,
        "cuGraphLaunch" | "cuLaunchCooperativeKernelMultiDevice" => Some(Yields::Graph),
        _ if starts(&["cuLaunch"]) => Some(Yields::Kernel),
        _ => starts(&["cuMemcpy", "cuMemset"]).then_some(Yields::Transfers),
    };
    let change = match name {
        "cuMemAlloc" | "cuMemAllocManaged" => Some(Change::Allocate),
        "cuMemAllocAsync" | "cuMemAllocFromPoolAsync" => Some(Change::Allocate),
        "cuMemAllocHost" | "cuMemHostAlloc" => Some(Change::AllocateHost),
        "cuMemAllocPitch" => Some(Change::AllocatePitched),
        "cuMemMap" => Some(Change::Map),
        "cuMemFree" | "cuMemFreeAsync" | "cuMemFreeHost" => Some(Change::Free),
        "cuMemUnmap" => Some(Change::Unmap),
        _ => None,
    };
    let is_slow = starts(&["cuModuleLoad", "cuLibraryLoad", "cuGraphInstantiate", "cuMemCreate"]);
    let shown = match name {
        "cuMemcpyDtoDAsync" | "cuMemcpyPeerAsync" => None,
        // With pageable memory, even an asynchronous copy waits.
        _ if starts(&["cuMemcpy"]) => Some(Shown::Wait),
        _ if name.ends_with("Async") => None,
        _ if name.ends_with("Synchronize") => Some(Shown::Wait),
        _ => (is_slow || change.is_some()).then_some(Shown::Api),
    };
    Role { yields, change, shown }
}

/// The same for a call, worked out once for each function.
pub(crate) fn role_of(call: &Call) -> Role {
    static ROLES: [OnceLock<Role>; CALL_IDS] = [const { OnceLock::new() }; _];
    *ROLES[call.id as usize].get_or_init(|| role(call.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launches_yield_records_and_waits_are_spans() {
        for (name, yields, change, shown) in [
            ("cuLaunchKernelEx", Some(Yields::Kernel), None, None),
            ("cuLaunchHostFunc", None, None, None),
            ("cuGraphLaunch", Some(Yields::Graph), None, None),
            ("cuGraphAddMemcpyNode", None, None, None),
            ("cuMemcpyDtoDAsync", Some(Yields::Transfers), None, None),
            ("cuMemcpyDtoHAsync", Some(Yields::Transfers), None, Some(Shown::Wait)),
            ("cuMemcpy2D", Some(Yields::Transfers), None, Some(Shown::Wait)),
            ("cuMemcpyAsync", Some(Yields::Transfers), None, Some(Shown::Wait)),
            ("cuMemcpyBatchAsync", Some(Yields::Transfers), None, Some(Shown::Wait)),
            ("cuMemAlloc", None, Some(Change::Allocate), Some(Shown::Api)),
            ("cuMemFreeAsync", None, Some(Change::Free), None),
            ("cuStreamSynchronize", None, None, Some(Shown::Wait)),
            ("cuEventQuery", None, None, None),
        ] {
            assert_eq!(role(name), Role { yields, change, shown }, "{name}");
        }
    }
}
