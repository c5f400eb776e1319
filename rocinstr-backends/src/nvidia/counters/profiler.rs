//! CUPTI's range profiler on one context, with one configuration.
//!
//! Three things that CUPTI 13.0 does and does not document shape this:
//! - Only the first `SetConfig` after `Enable` sets the metrics and the pass. Passes then advance
//!   by themselves, so another configuration needs another profiler, at about 150 ms.
//! - A data image takes the passes of one round only, and drops others in silence.
//! - `CounterDataImageInitialize` crashes unless the same object has sized the image.

use std::cmp::Ordering;
use std::sync::Arc;

use super::metrics::Configuration;
use crate::gpu::counters::{Error, Sample};
use crate::nvidia::sys::Context;
use crate::nvidia::sys::profiler as sys;
use crate::nvidia::sys::profiler::Api;

/// In one pass, of a configuration that has only one.
pub const MOST_LAUNCHES: usize = 32;

pub struct Profiler {
    api: &'static Api,
    object: sys::Object,
    pub context: Context,
    pub configuration: Arc<Configuration>,
    /// CUPTI keeps its address, so it is never resized.
    data: Vec<u8>,
    next_pass: usize,
    /// The round whose passes are in `data`.
    round: Option<u64>,
}

// SAFETY: CUPTI's object is tied to a context, not to a thread.
unsafe impl Send for Profiler {}

impl Profiler {
    pub fn new(
        api: &'static Api,
        context: Context,
        configuration: Arc<Configuration>,
    ) -> Result<Self, Error> {
        // SAFETY: the context is that of the call in flight.
        let enabled = unsafe { api.call(sys::Enable { ctx: context, ..Default::default() }) }?;
        let (object, data) = (enabled.pRangeProfilerObject, Vec::new());
        let mut profiler =
            Self { api, object, context, configuration, data, next_pass: 0, round: None };
        let names = profiler.configuration.names();
        // One to spare: past the limit, a stray kernel would go unnoticed.
        let ranges = 1 + if profiler.configuration.passes > 1 { 1 } else { MOST_LAUNCHES };
        let params = sys::DataSize {
            pRangeProfilerObject: object,
            pMetricNames: names.as_ptr(),
            numMetrics: names.len(),
            maxNumOfRanges: ranges,
            maxNumRangeTreeNodes: ranges as u32,
            ..Default::default()
        };
        // SAFETY: the object is live, and the list has the length given.
        profiler.data = vec![0; unsafe { api.call(params) }?.counterDataSize];
        profiler.clear()?;
        let params = sys::SetConfig {
            pRangeProfilerObject: object,
            configSize: profiler.configuration.image.len(),
            pConfig: profiler.configuration.image.as_ptr(),
            counterDataImageSize: profiler.data.len(),
            pCounterDataImage: profiler.data.as_mut_ptr(),
            range: sys::AUTO_RANGE,
            // CUPTI's own replay would run the kernel again, and save all memory to do so.
            replayMode: sys::USER_REPLAY,
            maxRangesPerPass: ranges,
            numNestingLevels: 1,
            minNestingLevel: 1,
            targetNestingLevel: 1,
            ..Default::default()
        };
        // SAFETY: both images outlive the object.
        unsafe { api.call(params) }.map(|_| profiler)
    }

    /// Counts the next kernels, as one pass of a round.
    pub fn start(&mut self, round: u64, pass: usize) -> Result<(), Error> {
        if pass == 0 {
            // Empty passes run out a round that was left half way.
            for _ in 0..self.configuration.passes {
                if self.next_pass != 0 {
                    self.open_pass()?;
                    self.close_pass()?;
                }
            }
            self.clear()?;
            self.round = Some(round);
        }
        if (self.round, self.next_pass) != (Some(round), pass) {
            return Err(Error::NotCounted("another kernel's passes came between its own"));
        }
        self.open_pass()
    }

    /// Ends the pass, once its kernels have, and gives the samples of each.
    pub fn stop(&mut self, launches: usize) -> Result<Vec<Vec<Sample>>, Error> {
        self.close_pass()?;
        let params = sys::DataInfo {
            pCounterDataImage: self.data.as_ptr(),
            counterDataImageSize: self.data.len(),
            ..Default::default()
        };
        // SAFETY: the image has the length given.
        match unsafe { self.api.call(params) }?.numTotalRanges.cmp(&launches) {
            Ordering::Less => return Err(Error::NotCounted("the profiler did not see its kernel")),
            Ordering::Equal => {}
            Ordering::Greater => {
                return Err(Error::NotCounted("another kernel ran at the same time"));
            }
        }
        let sample = |(index, value)| Sample {
            index,
            reshaped: None,
            values: vec![value],
            cumulative: true,
        };
        let samples = |values: Vec<f64>| values.into_iter().enumerate().map(sample).collect();
        (0..launches)
            .map(|range| self.configuration.evaluate(&self.data, range).map(samples))
            .collect()
    }

    pub fn is_between_rounds(&self) -> bool {
        self.next_pass == 0
    }

    fn clear(&mut self) -> Result<(), Error> {
        let params = sys::ClearData {
            pRangeProfilerObject: self.object,
            counterDataSize: self.data.len(),
            pCounterData: self.data.as_mut_ptr(),
            ..Default::default()
        };
        // SAFETY: this object sized the image.
        unsafe { self.api.call(params) }.map(drop)
    }

    fn open_pass(&mut self) -> Result<(), Error> {
        // SAFETY: the object is live and configured.
        unsafe {
            self.api.call(sys::Start { pRangeProfilerObject: self.object, ..Default::default() })
        }
        .map(drop)
    }

    fn close_pass(&mut self) -> Result<(), Error> {
        // SAFETY: the object is live, and nothing else borrows the image that it writes to.
        unsafe {
            let stopped = self
                .api
                .call(sys::Stop { pRangeProfilerObject: self.object, ..Default::default() })?;
            self.next_pass = if stopped.isAllPassSubmitted == 0 { stopped.passIndex } else { 0 };
            self.api
                .call(sys::Decode { pRangeProfilerObject: self.object, ..Default::default() })
                .map(drop)
        }
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        let params = sys::Disable { pRangeProfilerObject: self.object, ..Default::default() };
        // SAFETY: the object is live, and not used again.
        let _ = unsafe { self.api.call(params) };
    }
}
