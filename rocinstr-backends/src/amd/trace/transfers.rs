//! The names of copies and fills, whether the runtime or one of HIP's kernels does them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use rocinstr_core::format::{Definition, Id, Operation, OperationKind};
use rocinstr_core::recorder;

use super::held;
use crate::amd::sys::Agent;

pub(super) const TO_DEVICE: &str = "copy host to device";
pub(super) const TO_HOST: &str = "copy device to host";

/// A copy's name, as on NVIDIA. Each end is a GPU, or else the host.
pub(super) fn direction(from: Option<Agent>, to: Option<Agent>) -> &'static str {
    match (from, to) {
        (None, None) => "copy host to host",
        (None, Some(_)) => TO_DEVICE,
        (Some(_), None) => TO_HOST,
        _ if from == to => "copy device to device",
        _ => "copy peer to peer",
    }
}

/// The operation of the copies or fills of that name.
pub(super) fn operation(kind: OperationKind, name: &'static str) -> Id {
    static OPERATIONS: Mutex<BTreeMap<&str, Id>> = Mutex::new(BTreeMap::new());
    *held(OPERATIONS.lock()).entry(name).or_insert_with(|| {
        let operation = Operation { kind, name: name.into(), ..Operation::default() };
        recorder::define(&Definition::Operation(operation)).unwrap_or_default()
    })
}
