//! What we declare of NVML, the library that reads a card's sensors.

use std::ffi::c_char;

use crate::process::declare::{constants, structs};
use crate::process::library::functions;

/// `nvmlReturn_t`.
pub(crate) type Status = u32;
/// `nvmlDevice_t`.
pub(crate) type Card = usize;

constants! {
    "NVML_":
    SUCCESS: Status = 0;
    CLOCK_SM: u32 = 1;
    CLOCK_MEM: u32 = 2;
    TEMPERATURE_GPU: u32 = 0;
    FI_DEV_POWER_INSTANT: u32 = 186;
    VALUE_TYPE_UNSIGNED_INT: u32 = 1;
    POWER_CAP: u64 = 0x4 => "nvmlClocksThrottleReasonSwPowerCap";
    HARDWARE_SLOWDOWN: u64 = 0x8 => "nvmlClocksThrottleReasonHwSlowdown";
    THERMAL_SLOWDOWN: u64 = 0x20 => "nvmlClocksThrottleReasonSwThermalSlowdown";
    HARDWARE_THERMAL_SLOWDOWN: u64 = 0x40 => "nvmlClocksThrottleReasonHwThermalSlowdown";
    POWER_BRAKE: u64 = 0x80 => "nvmlClocksThrottleReasonHwPowerBrakeSlowdown";
}

structs! {
    #[derive(Default)]
    pub(crate) struct FieldValue is "nvmlFieldValue_t" {
        pub field_id: u32,
        pub scope_id: u32,
        pub timestamp: i64,
        pub latency_usec: i64,
        pub value_type: u32,
        pub nvml_return: Status,
        /// A union, whose 32-bit members are the first word.
        pub value: [u32; 2],
    }
}

functions! {
    /// Functions that the driver of every CUDA 12 has. Power is in milliwatts, and energy in
    /// millijoules.
    pub(crate) struct Nvml {
        fn nvmlInit_v2() -> Status;
        fn nvmlErrorString(status: Status) -> *const c_char;
        fn nvmlDeviceGetHandleByUUID(uuid: *const c_char, card: *mut Card) -> Status;
        fn nvmlDeviceGetHandleByPciBusId_v2(bus_id: *const c_char, card: *mut Card) -> Status;
        fn nvmlDeviceGetFieldValues(card: Card, count: i32, values: *mut FieldValue) -> Status;
        fn nvmlDeviceGetPowerUsage(card: Card, power: *mut u32) -> Status;
        fn nvmlDeviceGetEnforcedPowerLimit(card: Card, power: *mut u32) -> Status;
        fn nvmlDeviceGetTotalEnergyConsumption(card: Card, energy: *mut u64) -> Status;
        fn nvmlDeviceGetClockInfo(card: Card, clock: u32, mhz: *mut u32) -> Status;
        fn nvmlDeviceGetTemperature(card: Card, sensor: u32, celsius: *mut u32) -> Status;
        fn nvmlDeviceGetCurrentClocksThrottleReasons(card: Card, reasons: *mut u64) -> Status;
    }
}
