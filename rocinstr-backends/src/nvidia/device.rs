//! What the driver says of a device.

use std::ffi::CStr;

use rocinstr_core::format::{Device, Properties, Vendor, card};

use super::{libraries, peaks, sensors, sys};
use crate::gpu::peaks::Hardware;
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
    let mut name = [0u8; 256];
    // SAFETY: the buffer is longer than the length given.
    check(ordinal, unsafe { driver.cuDeviceGetName(name.as_mut_ptr().cast(), 255, ordinal) })?;
    let major = attribute(ordinal, sys::DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(ordinal, sys::DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok(Description {
        name: text(&name),
        architecture: format!("sm_{major}{minor}"),
        multiprocessors: attribute(ordinal, sys::DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
    })
}

/// The journal's definition, for a device of which nothing is known.
pub(crate) fn unnamed(ordinal: u32) -> Device {
    Device { vendor: Vendor::Nvidia, index: ordinal, ..Device::default() }
}

/// The journal's definition. From now on, the device's sensors are read once it is in use.
pub(crate) fn learn(ordinal: i32) -> Device {
    let unnamed = unnamed(ordinal as u32);
    let Ok(Description { name, architecture, multiprocessors }) = describe(ordinal) else {
        return unnamed;
    };
    let number = |of| attribute(ordinal, of).unwrap_or(0);
    let hardware = Hardware {
        units: multiprocessors,
        clock_mhz: f64::from(number(sys::DEVICE_ATTRIBUTE_CLOCK_RATE)) / 1e3,
        flops_per_clock: peaks::flops_per_clock(&architecture),
        memory_bus_bits: number(sys::DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
        memory_clock_mhz: f64::from(number(sys::DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)) / 1e3,
        // For every kind of memory, the driver gives half of the rate of transfers.
        transfers_per_clock: 2,
    };
    let mut properties = vec![("multiprocessors".into(), multiprocessors.to_string())];
    properties.extend(identity(ordinal).unwrap_or_default());
    properties.extend(hardware.peaks().properties());
    let device = Device { name, architecture, properties, ..unnamed };
    sensors::offer(&device, hardware.clock_mhz);
    device
}

/// Its UUID and bus address, as `nvidia-smi` writes the first and Linux the second.
fn identity(ordinal: i32) -> Result<Properties, Error> {
    let driver = sys::Identity::load(&libraries::driver()?.library)?;
    let (mut uuid, mut bus_id) = ([0; 16], [0u8; 32]);
    // SAFETY: a UUID has 16 bytes, and the other buffer is longer than the length given.
    unsafe {
        check(ordinal, driver.cuDeviceGetUuid_v2(&mut uuid, ordinal))?;
        check(ordinal, driver.cuDeviceGetPCIBusId(bus_id.as_mut_ptr().cast(), 31, ordinal))?;
    }
    let digits = format!("{:032x}", u128::from_be_bytes(uuid));
    let uuid = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-");
    Ok(vec![
        (card::UUID.into(), format!("GPU-{uuid}")),
        (card::BUS_ID.into(), text(&bus_id).to_lowercase()),
    ])
}

fn attribute(ordinal: i32, attribute: u32) -> Result<u32, Error> {
    let (driver, mut value) = (&libraries::driver()?.functions, 0);
    // SAFETY: the pointer is valid.
    check(ordinal, unsafe { driver.cuDeviceGetAttribute(&mut value, attribute, ordinal) })?;
    Ok(value as u32)
}

fn check(ordinal: i32, status: sys::Status) -> Result<(), Error> {
    match status {
        sys::SUCCESS => Ok(()),
        _ => Err(Error::Missing(format!(
            "the driver does not describe device {ordinal} (CUDA error {status})"
        ))),
    }
}

fn text(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer).unwrap_or_default().to_string_lossy().into()
}
