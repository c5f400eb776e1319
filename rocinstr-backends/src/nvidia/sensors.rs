//! A card's sensors, through NVML.

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

use rocinstr_core::format::{Device, card};

use super::sys::nvml::{self, Card, FieldValue, Nvml, Status};
use crate::gpu::sensors::{self, Reading, Sensors};
use crate::process::Error;
use crate::process::library::{self, Library};

/// It is never shut down: NVML counts its users, and the program may be one.
static NVML: LazyLock<Result<Nvml, Error>> = LazyLock::new(|| {
    let nvml = Nvml::load(&Library::open("libnvidia-ml.so.1")?)?;
    // SAFETY: the call takes nothing.
    check(&nvml, "nvmlInit", unsafe { nvml.nvmlInit_v2() })?;
    Ok(nvml)
});

fn check(nvml: &Nvml, function: &'static str, status: Status) -> Result<(), Error> {
    if status == nvml::SUCCESS {
        return Ok(());
    }
    // SAFETY: NVML gives a static string for any code.
    Err(Error::Call { function, status: unsafe { library::text(nvml.nvmlErrorString(status)) } })
}

pub(crate) fn offer(device: &Device, rated_clock_mhz: f64) {
    let name = |key| CString::new(device.property(key).unwrap_or("")).unwrap_or_default();
    let (uuid, bus_id) = (name(card::UUID), name(card::BUS_ID));
    sensors::offer(device, rated_clock_mhz, move || open(uuid.as_ptr(), bus_id.as_ptr()));
}

/// NVML's numbers are not CUDA's. It knows a MIG instance's card only by its bus.
fn open(uuid: *const c_char, bus_id: *const c_char) -> Result<Box<dyn Sensors>, Error> {
    let (nvml, mut card) = (NVML.as_ref().map_err(Clone::clone)?, 0);
    // SAFETY: both are C strings, and the other pointer is valid.
    let status = unsafe {
        match nvml.nvmlDeviceGetHandleByUUID(uuid, &mut card) {
            nvml::SUCCESS => nvml::SUCCESS,
            _ => nvml.nvmlDeviceGetHandleByPciBusId_v2(bus_id, &mut card),
        }
    };
    check(nvml, "nvmlDeviceGetHandleByPciBusId", status)?;
    Ok(Box::new(Opened { nvml, card }))
}

struct Opened {
    nvml: &'static Nvml,
    card: Card,
}

/// What a call writes, unless the card does not have it.
fn answer<T: Default>(call: impl FnOnce(&mut T) -> Status) -> Option<T> {
    let mut value = T::default();
    (call(&mut value) == nvml::SUCCESS).then_some(value)
}

impl Sensors for Opened {
    fn read(&mut self, with_energy: bool) -> Reading {
        let Self { nvml, card } = *self;
        let thousandths = |count: u32| f64::from(count) / 1e3;
        // SAFETY: the handle is NVML's own, and each pointer is to one value of the declared type.
        unsafe {
            let instant = answer(|field: &mut FieldValue| {
                field.field_id = nvml::FI_DEV_POWER_INSTANT;
                nvml.nvmlDeviceGetFieldValues(card, 1, field)
            });
            let is_given = |it: &FieldValue| {
                (it.nvml_return, it.value_type) == (nvml::SUCCESS, nvml::VALUE_TYPE_UNSIGNED_INT)
            };
            // Older drivers have only this, which on newer cards is the mean of a second.
            let mean = || answer(|it| nvml.nvmlDeviceGetPowerUsage(card, it));
            let energy = || answer(|it| nvml.nvmlDeviceGetTotalEnergyConsumption(card, it));
            let clock = |of| answer(|it| nvml.nvmlDeviceGetClockInfo(card, of, it)).map(f64::from);
            let reasons = answer(|it| nvml.nvmlDeviceGetCurrentClocksThrottleReasons(card, it));
            let (power_throttling, thermal_throttling) = reasons.map(throttling).unzip();
            Reading {
                watts: instant
                    .filter(is_given)
                    .map(|it| it.value[0])
                    .or_else(mean)
                    .map(thousandths),
                limit_watts: answer(|it| nvml.nvmlDeviceGetEnforcedPowerLimit(card, it))
                    .map(thousandths),
                joules: with_energy.then(energy).flatten().map(|it: u64| it as f64 / 1e3),
                clock_mhz: clock(nvml::CLOCK_SM),
                memory_clock_mhz: clock(nvml::CLOCK_MEM),
                celsius: answer(|it| {
                    nvml.nvmlDeviceGetTemperature(card, nvml::TEMPERATURE_GPU, it)
                })
                .map(f64::from),
                power_throttling,
                thermal_throttling,
            }
        }
    }
}

/// Whether power holds the clock down, and whether heat does. The other reasons are settings.
fn throttling(reasons: u64) -> (f64, f64) {
    let by_heat = reasons & (nvml::THERMAL_SLOWDOWN | nvml::HARDWARE_THERMAL_SLOWDOWN) != 0;
    // The hardware's slowdown is for either, and heat has a bit of its own.
    let by_power = reasons & (nvml::POWER_CAP | nvml::POWER_BRAKE) != 0
        || reasons & nvml::HARDWARE_SLOWDOWN != 0 && !by_heat;
    (by_power.into(), by_heat.into())
}
