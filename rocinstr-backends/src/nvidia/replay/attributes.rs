//! Launch and function attributes, between the driver's numbers and a descriptor's names.

use super::driver::{Handle, LIMIT_STACK_SIZE, LaunchAttribute, call};
use crate::gpu::capture::error::{Result, refuse};
use crate::nvidia::sys::replay::{MAX_DYNAMIC_SHARED_SIZE, OF_FUNCTION, OF_LAUNCH, UNRELATED};
use std::collections::BTreeMap;

pub(super) type Attributes = BTreeMap<String, Vec<u32>>;

const STACK_SIZE: &str = "stack_size";

fn of_function(function: Handle, id: u32) -> Option<u32> {
    let mut value = 0;
    // SAFETY: the pointer is valid.
    unsafe { call!(cuFuncGetAttribute(&mut value, id, function)) }.ok().map(|()| value)
}

fn stack_size() -> Result<u32> {
    let mut size = 0;
    // SAFETY: the pointer is valid.
    unsafe { call!(cuCtxGetLimit(&mut size, LIMIT_STACK_SIZE)) }.map(|()| size as u32)
}

/// All that shapes a launch of `function` in the current context.
pub(super) fn record(function: Handle, given: &[LaunchAttribute]) -> Result<Attributes> {
    let mut attributes = Attributes::from([(STACK_SIZE.into(), vec![stack_size()?])]);
    for LaunchAttribute { id, value, .. } in given.iter().filter(|a| !UNRELATED.contains(&a.id)) {
        let Some((_, name, words)) = OF_LAUNCH.iter().find(|known| known.0 == *id) else {
            refuse!("it has launch attribute {id}, which this release does not know");
        };
        attributes.insert((*name).into(), value[..*words].to_vec());
    }
    for (id, name) in OF_FUNCTION {
        attributes.extend(of_function(function, id).map(|value| (name.into(), vec![value])));
    }
    Ok(attributes)
}

/// Sets up `function` and the current context, and returns the attributes to launch with.
pub(super) fn apply(
    function: Handle,
    attributes: &Attributes,
    shared_memory: u32,
) -> Result<Vec<LaunchAttribute>> {
    let mut of_launch = Vec::new();
    for (name, words) in attributes {
        let for_launch = OF_LAUNCH.iter().find(|known| known.1 == name && known.2 == words.len());
        let for_function = OF_FUNCTION.iter().find(|known| known.1 == name);
        // SAFETY: these calls take no pointers.
        unsafe {
            match (for_launch, for_function, &words[..]) {
                (Some(&(id, ..)), ..) => {
                    let mut value = [0; 16];
                    value[..words.len()].copy_from_slice(words);
                    of_launch.push(LaunchAttribute { id, padding: 0, value });
                }
                // What matters is that this launch fits: a rebuilt module has another ceiling.
                (_, Some(&(id @ MAX_DYNAMIC_SHARED_SIZE, _)), _) => {
                    if of_function(function, id).is_some_and(|limit| limit < shared_memory) {
                        call!(cuFuncSetAttribute(function, id, shared_memory))?;
                    }
                }
                (_, Some(&(id, _)), &[value]) => {
                    if value != 0 && of_function(function, id) != Some(value) {
                        call!(cuFuncSetAttribute(function, id, value))?;
                    }
                }
                (.., &[size]) if name == STACK_SIZE => {
                    if stack_size()? < size {
                        call!(cuCtxSetLimit(LIMIT_STACK_SIZE, size as usize))?;
                    }
                }
                _ => refuse!(
                    "the launch has the attribute {name:?}, which this release does not know"
                ),
            }
        }
    }
    Ok(of_launch)
}
