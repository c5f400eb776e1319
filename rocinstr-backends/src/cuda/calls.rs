//! Which driver calls tracing listens to, and what each means.
//!
//! Calls are chosen by name, so that a newer CUPTI's variants are covered without a new table.

/// The device records that a call gives rise to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Yields {
    /// Exactly one, for a kernel.
    Kernel,
    /// Any number: a graph has one a node, and the driver may split a copy.
    Several,
}

/// How a call shows on its thread's timeline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shown {
    /// A span in which the thread waits for the device.
    Wait,
    /// A span in which the driver works.
    Api,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Role {
    pub yields: Option<Yields>,
    /// Calls that return at once have no span: their arrow shows them.
    pub shown: Option<Shown>,
}

/// The role of a function, named without its version suffix.
pub(super) fn role(name: &str) -> Role {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let blocking = |shown| (!name.ends_with("Async")).then_some(shown);
    let (yields, shown) = match name {
        "cuLaunchHostFunc" => (None, None),
        "cuGraphLaunch" | "cuLaunchCooperativeKernelMultiDevice" => (Some(Yields::Several), None),
        _ if starts(&["cuLaunch"]) => (Some(Yields::Kernel), None),
        // With pageable memory, even an asynchronous copy waits.
        _ if starts(&["cuMemcpyDtoH", "cuMemcpyHtoD"]) => {
            (Some(Yields::Several), Some(Shown::Wait))
        }
        _ if starts(&["cuMemcpy"]) => (Some(Yields::Several), blocking(Shown::Wait)),
        _ if starts(&["cuMemset"]) => (Some(Yields::Several), None),
        "cuMemCreate" | "cuMemRelease" | "cuMemMap" | "cuMemUnmap" | "cuMemHostAlloc" => {
            (Some(Yields::Several), Some(Shown::Api))
        }
        _ if starts(&["cuMemAlloc", "cuMemFree"]) => (Some(Yields::Several), blocking(Shown::Api)),
        _ if name.ends_with("Synchronize") => (None, Some(Shown::Wait)),
        _ if starts(&["cuModuleLoad", "cuLibraryLoad", "cuGraphInstantiate"]) => {
            (None, Some(Shown::Api))
        }
        _ => (None, None),
    };
    Role { yields, shown }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launches_yield_records_and_waits_are_spans() {
        for (name, yields, shown) in [
            ("cuLaunchKernelEx", Some(Yields::Kernel), None),
            ("cuLaunchHostFunc", None, None),
            ("cuGraphLaunch", Some(Yields::Several), None),
            ("cuGraphAddMemcpyNode", None, None),
            ("cuMemcpyDtoDAsync", Some(Yields::Several), None),
            ("cuMemcpyDtoHAsync", Some(Yields::Several), Some(Shown::Wait)),
            ("cuMemcpy2D", Some(Yields::Several), Some(Shown::Wait)),
            ("cuMemAlloc", Some(Yields::Several), Some(Shown::Api)),
            ("cuMemAllocAsync", Some(Yields::Several), None),
            ("cuStreamSynchronize", None, Some(Shown::Wait)),
            ("cuEventQuery", None, None),
        ] {
            assert_eq!(role(name), Role { yields, shown }, "{name}");
        }
    }
}
