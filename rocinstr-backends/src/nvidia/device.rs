//! What the driver says of a device.

use std::ffi::CStr;

use super::{libraries, sys};
use crate::process::Error;

pub(crate) struct Description {
    pub name: String,
    /// As `sm_90`.
    pub architecture: String,
    pub multiprocessors: u32,
}

/// CUDA must have been initialised.
pub(crate) fn describe(ordinal: i32) -> Result<Description, Error> {
    let driver = &libraries::driver()?.functions;
    let check = |status| match status {
        sys::SUCCESS => Ok(()),
        _ => Err(Error::Missing(format!(
            "the driver does not describe device {ordinal} (CUDA error {status})"
        ))),
    };
    let attribute = |attribute| {
        let mut value = 0;
        // SAFETY: the pointer is valid.
        check(unsafe { driver.cuDeviceGetAttribute(&mut value, attribute, ordinal) })
            .map(|()| value as u32)
    };
    let mut name = [0u8; 256];
    // SAFETY: the buffer is longer than the length given.
    check(unsafe { driver.cuDeviceGetName(name.as_mut_ptr().cast(), 255, ordinal) })?;
    let major = attribute(sys::DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(sys::DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok(Description {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
        architecture: format!("sm_{major}{minor}"),
        multiprocessors: attribute(sys::DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
    })
}
