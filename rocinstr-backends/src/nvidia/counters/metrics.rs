//! A chip's metrics and their passes, from CUPTI's host interface. None of it needs a GPU.

use std::ffi::{CString, c_char};
use std::sync::{Arc, Mutex};
use std::{ptr, slice};

use crate::gpu::counters::{Chip, Counter, Error, Reduce, Schedule, lock};
use crate::nvidia::sys::profiler as sys;
use crate::nvidia::sys::profiler::Api;
use crate::process::library;

/// The variant meant by a bare name, for each type of metric.
const DEFAULT_VARIANTS: [(u32, &str); 3] = [
    (sys::METRIC_TYPE_COUNTER, ".sum"),
    (sys::METRIC_TYPE_RATIO, ".ratio"),
    (sys::METRIC_TYPE_THROUGHPUT, ".avg.pct_of_peak_sustained_elapsed"),
];

pub struct Metrics {
    listen: Listen,
    api: &'static Api,
    chip: CString,
    availability: Option<Vec<u8>>,
    /// Answers questions; a configuration needs an object of its own.
    host: Mutex<Host>,
    names: Vec<String>,
    /// For each name, its entry of [`DEFAULT_VARIANTS`].
    types: Vec<(u32, &'static str)>,
    configurations: Mutex<Vec<Arc<Configuration>>>,
}

/// A set of metrics, scheduled.
pub struct Configuration {
    names: Vec<CString>,
    pub image: Vec<u8>,
    pub passes: usize,
    host: Mutex<Host>,
}

struct Host {
    api: &'static Api,
    object: sys::Object,
}

// SAFETY: the object is not tied to a thread, and a mutex keeps calls on it apart.
unsafe impl Send for Host {}

impl Host {
    fn new(api: &'static Api, chip: &CString, availability: Option<&[u8]>) -> Result<Self, Error> {
        let params = sys::HostInitialize {
            profilerType: sys::PROFILER_TYPE_RANGE_PROFILER,
            pChipName: chip.as_ptr(),
            pCounterAvailabilityImage: availability.map_or(ptr::null(), <[u8]>::as_ptr),
            ..Default::default()
        };
        // Threads that make their first objects at once can get `CUPTI_ERROR_UNKNOWN`.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = lock(&ONE_AT_A_TIME);
        // SAFETY: the name is a C string, and the image is CUPTI's own or null.
        Ok(Self { api, object: unsafe { api.call(params) }?.pHostObject })
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let params = sys::HostDeinitialize { pHostObject: self.object, ..Default::default() };
        // SAFETY: the object is live, and not used again.
        let _ = unsafe { self.api.call(params) };
    }
}

/// # Safety
/// Unless `count` is 0, `names` points at that many C strings.
unsafe fn owned_list(names: *const *const c_char, count: usize) -> Vec<String> {
    // SAFETY: as the caller says.
    unsafe {
        let names = if count == 0 { &[] } else { slice::from_raw_parts(names, count) };
        names.iter().map(|&name| library::text(name)).collect()
    }
}

fn c_string(name: &str) -> CString {
    CString::new(name).unwrap_or_default()
}

impl Metrics {
    /// `availability` describes a chip that is newer than this CUPTI.
    pub fn new(
        api: &'static Api,
        chip: &str,
        availability: Option<Vec<u8>>,
        listen: Listen,
    ) -> Result<Self, Error> {
        let chip = c_string(chip);
        let host = Host::new(api, &chip, availability.as_deref())?;
        let (mut names, mut types) = (Vec::new(), Vec::new());
        for entry @ (metric_type, _) in DEFAULT_VARIANTS {
            let params = sys::BaseMetrics {
                pHostObject: host.object,
                metricType: metric_type,
                ..Default::default()
            };
            // SAFETY: the object is live, and owns the list that it returns.
            let listed = unsafe {
                let listed = api.call(params)?;
                owned_list(listed.ppMetricNames, listed.numMetrics)
            };
            // Names with a dot belong to the groups of periodic sampling.
            names.extend(listed.into_iter().filter(|name| !name.contains('.')));
            types.resize(names.len(), entry);
        }
        let (host, configurations) = (Mutex::new(host), Mutex::default());
        Ok(Self { listen, api, chip, availability, host, names, types, configurations })
    }

    pub fn configuration(&self, schedule: Schedule) -> Arc<Configuration> {
        lock(&self.configurations)[schedule.id].clone()
    }

    fn configure(&self, names: Vec<CString>) -> Result<Configuration, Error> {
        let (api, host) =
            (self.api, Host::new(self.api, &self.chip, self.availability.as_deref())?);
        let (object, pointers) = (host.object, pointers(&names));
        // SAFETY: the object is live, and each list or image has the length given with it.
        unsafe {
            api.call(sys::AddMetrics {
                pHostObject: object,
                ppMetricNames: pointers.as_ptr(),
                numMetrics: pointers.len(),
                ..Default::default()
            })?;
            let size = api.call(sys::ConfigSize { pHostObject: object, ..Default::default() })?;
            let mut image = vec![0; size.configImageSize];
            let (size, start) = (image.len(), image.as_mut_ptr());
            api.call(sys::ConfigImage {
                pHostObject: object,
                configImageSize: size,
                pConfigImage: start,
                ..Default::default()
            })?;
            let passes = api.call(sys::Passes {
                configImageSize: size,
                pConfigImage: start,
                ..Default::default()
            })?;
            Ok(Configuration { names, image, passes: passes.numOfPasses, host: Mutex::new(host) })
        }
    }
}

fn pointers(names: &[CString]) -> Vec<*const c_char> {
    names.iter().map(|name| name.as_ptr()).collect()
}

impl Configuration {
    /// The metrics' names, valid as long as this is.
    pub fn names(&self) -> Vec<*const c_char> {
        pointers(&self.names)
    }

    /// Each metric's value for one range of a data image; NaN until its passes are in.
    pub fn evaluate(&self, data: &[u8], range: usize) -> Result<Vec<f64>, Error> {
        let (host, names) = (lock(&self.host), self.names());
        let mut values = vec![f64::NAN; names.len()];
        let params = sys::Evaluate {
            pHostObject: host.object,
            pCounterDataImage: data.as_ptr(),
            counterDataImageSize: data.len(),
            rangeIndex: range,
            ppMetricNames: names.as_ptr(),
            numMetrics: names.len(),
            pMetricValues: values.as_mut_ptr(),
            ..Default::default()
        };
        // SAFETY: the object is live, and each list or image has the length given with it.
        unsafe { host.api.call(params) }.map(|_| values)
    }
}

impl Chip for Metrics {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn variants(&self, name: &str) -> Vec<String> {
        let Some(at) = self.names.iter().position(|known| known == name) else { return Vec::new() };
        let ((metric_type, default), name, host) =
            (self.types[at], c_string(name), lock(&self.host));
        let params = sys::SubMetrics {
            pHostObject: host.object,
            metricType: metric_type,
            pMetricName: name.as_ptr(),
            ..Default::default()
        };
        // SAFETY: the object is live, and owns the list that it returns.
        let listed = unsafe {
            self.api
                .call(params)
                .map(|listed| owned_list(listed.ppSubMetrics, listed.numOfSubmetrics))
        };
        let mut variants = listed.unwrap_or_default();
        variants.sort_by_key(|variant| variant != default);
        variants
    }

    fn describe(&self, name: &str) -> Result<Counter, Error> {
        let (c_name, host) = (c_string(name), lock(&self.host));
        let params = sys::Properties {
            pHostObject: host.object,
            pMetricName: c_name.as_ptr(),
            ..Default::default()
        };
        // SAFETY: the object is live, and owns the strings that it returns.
        let (description, unit) = unsafe {
            let properties = self.api.call(params)?;
            (library::text(properties.pDescription), library::text(properties.pDimUnit))
        };
        // CUPTI has reduced over the hardware units already, in the way the variant names.
        let reduce = match name.rsplit('.').next() {
            Some("sum") => Reduce::Sum,
            Some("max") => Reduce::Max,
            Some("min") => Reduce::Min,
            _ => Reduce::Mean,
        };
        Ok(Counter { name: name.into(), description, unit, reduce, dimensions: Vec::new() })
    }

    fn schedule(&self, counters: &[Arc<Counter>]) -> Result<Schedule, Error> {
        let names: Vec<_> = counters.iter().map(|counter| c_string(&counter.name)).collect();
        let mut known = lock(&self.configurations);
        let id = known.iter().position(|known| known.names == names).unwrap_or(known.len());
        if id == known.len() {
            known.push(Arc::new(self.configure(names)?));
        }
        // A set of constants alone needs no pass of the hardware, but its values need a range.
        Ok(Schedule { id, passes: known[id].passes.max(1) })
    }

    fn takes_turns(&self) -> bool {
        true
    }

    fn listen(&self) -> Result<(), Error> {
        (self.listen)()
    }
}

/// Makes sure that launches are heard of.
pub(super) type Listen = fn() -> Result<(), Error>;
