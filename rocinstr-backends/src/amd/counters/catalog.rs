//! An agent's counters: their names, their passes, and the decoding of their records.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use rocinstr_core::format::Dimension;

use crate::amd::sys::sdk_counting as sys;
use crate::amd::sys::sdk_counting::{Api, Handle};
use crate::amd::trace::sdk::gpus::Gpu;
use crate::gpu::counters::{Chip, Counter, Error, Sample, Schedule, lock};
use crate::process;
use crate::process::library;
use rocinstr_formats::reduction::reduction;

pub struct Catalog {
    api: &'static Api,
    agent: Handle,
    architecture: &'static str,
    compute_units: u32,
    names: Vec<String>,
    /// For each name.
    ids: Vec<Handle>,
    schedules: Mutex<Vec<Arc<Passes>>>,
    listen: Listen,
}

/// See [`Chip::listen`].
type Listen = Box<dyn Fn() -> Result<(), Error> + Send + Sync>;

/// A set of counters, scheduled.
pub struct Passes {
    counters: Vec<Scheduled>,
    /// The SDK's configuration for each pass.
    pub configs: Vec<Handle>,
}

struct Scheduled {
    id: Handle,
    counter: Arc<Counter>,
    /// The SDK's id of each of the counter's dimensions.
    axes: Vec<Handle>,
}

impl Catalog {
    /// The HSA runtime must be up.
    pub fn new(
        api: &'static Api,
        gpu: &'static Gpu,
        compute_units: u32,
        listen: Listen,
    ) -> Result<Self, process::Error> {
        let (agent, architecture) = (gpu.id, &*gpu.architecture);
        // SAFETY: the callback and its data go to a listing function.
        let (status, listed) = unsafe {
            let list = |each, data| {
                api.counters.rocprofiler_iterate_agent_supported_counters(agent, each, data)
            };
            sys::collect(list, |id| *id)
        };
        api.check(status).map_err(process::Error::context("no counters are listed"))?;
        let named =
            |id| info(api, id).ok().filter(|info| !info.is_constant).map(|info| (info.name, id));
        let (names, ids) = listed.into_iter().filter_map(named).unzip();
        Ok(Self {
            api,
            agent,
            architecture,
            compute_units,
            names,
            ids,
            schedules: Mutex::default(),
            listen,
        })
    }

    pub fn passes(&self, schedule: Schedule) -> Arc<Passes> {
        lock(&self.schedules)[schedule.id].clone()
    }

    /// Sorts one pass's records, each an id and a value, into their counters.
    pub fn decode(
        &self,
        schedule: Schedule,
        records: impl Iterator<Item = (Handle, f64)>,
    ) -> Vec<Sample> {
        let passes = self.passes(schedule);
        let mut sorted = vec![Vec::new(); passes.counters.len()];
        for (record, value) in records {
            let mut id = 0;
            // SAFETY: the pointer is valid.
            unsafe { self.api.counters.rocprofiler_query_record_counter_id(record, &mut id) };
            if let Some(index) = passes.counters.iter().position(|counter| counter.id == id) {
                sorted[index].push((record, value));
            }
        }
        let given =
            passes.counters.iter().zip(sorted).enumerate().filter(|(_, (_, all))| !all.is_empty());
        let sample = |(index, (scheduled, records)): (usize, (&Scheduled, Vec<_>))| {
            let (reshaped, values) = match self.lay_out(scheduled, &records) {
                Some(values) => (None, values),
                None => {
                    let dimensions = vec![Dimension { name: "record".into(), size: records.len() }];
                    let flat = Counter { dimensions, ..Counter::clone(&scheduled.counter) };
                    (Some(flat), records.iter().map(|(_, value)| *value).collect())
                }
            };
            Sample { index, reshaped, values, cumulative: false }
        };
        given.map(sample).collect()
    }

    /// `None` unless each record has a place of its own among the counter's dimensions.
    fn lay_out(
        &self,
        Scheduled { counter, axes, .. }: &Scheduled,
        records: &[(Handle, f64)],
    ) -> Option<Vec<f64>> {
        // On Radeon cards AMD's library reads each array's WGPs in turn, which is our order, but
        // labels the values as if it had read each WGP's arrays.
        let names = counter.dimensions.iter().map(|dimension| &*dimension.name);
        if names.eq(["shader_engine", "shader_array", "wgp"]) && records.len() == counter.units() {
            return Some(records.iter().map(|(_, value)| *value).collect());
        }
        let (mut values, strides) = (vec![f64::NAN; counter.units()], counter.strides());
        for &(record, value) in records {
            let mut offset = 0;
            for ((&axis, dimension), stride) in axes.iter().zip(&counter.dimensions).zip(&strides) {
                let mut at = usize::MAX;
                // SAFETY: the pointer is valid.
                unsafe {
                    self.api
                        .counters
                        .rocprofiler_query_record_dimension_position(record, axis, &mut at)
                };
                offset += (at < dimension.size).then(|| at * stride)?;
            }
            *values.get_mut(offset).filter(|known| known.is_nan())? = value;
        }
        Some(values)
    }

    fn id(&self, name: &str) -> Result<Handle, Error> {
        let at = self.names.iter().position(|known| known == name);
        Ok(self.ids[at.ok_or_else(|| format!("rocprofiler-sdk has no counter {name}"))?])
    }

    /// Outermost first; none for a scalar.
    fn dimensions(&self, counter: Handle) -> Vec<(Handle, Dimension)> {
        // The SDK works out those of every GPU at once, in an order of its own.
        let functions = self.api.dimensions.as_ref().filter(|_| !self.api.confuses_gpus());
        let Some(functions) = functions else { return Vec::new() };
        let keep = |info: &sys::DimensionInfo| {
            // SAFETY: the name is a static string.
            let name =
                unsafe { library::text(info.name) }.trim_start_matches("DIMENSION_").to_lowercase();
            let name = if name == "xcc" { "die".into() } else { name };
            (info.id, Dimension { name, size: info.instance_size })
        };
        let list = |each, data| {
            // SAFETY: the callback and its data belong together.
            unsafe { functions.rocprofiler_iterate_counter_dimensions(counter, each, data) }
        };
        // SAFETY: that is a listing function.
        let (_, mut axes) = unsafe { sys::collect(list, keep) };
        if let [(_, Dimension { size: 1, .. })] = axes[..] {
            axes.clear();
        }
        axes.retain(|(_, dimension)| dimension.size > 0);
        // The SDK lists them in a hash table's order; its ids go from the die inwards.
        axes.sort_by_key(|(id, _)| *id);
        axes
    }

    /// `None` if the hardware cannot count them all at once.
    fn config(&self, counters: &[Handle]) -> Result<Option<Handle>, Error> {
        // A configuration passed in would be added to the new one.
        let mut config = 0;
        // SAFETY: the list has the length given, and the pointer is valid.
        let status = unsafe {
            (self.api.create_config)(self.agent, counters.as_ptr(), counters.len(), &mut config)
        };
        match self.api.check(status) {
            Ok(()) => Ok(Some(config)),
            Err(process::Error::Call { status, .. }) if status == "ERROR_EXCEEDS_HW_LIMIT" => {
                Ok(None)
            }
            Err(cause) => Err(format!("the counters are refused: {cause}").into()),
        }
    }

    /// What a counter reads, through any number of formulas.
    fn needs(&self, counter: Handle) -> Result<Needs, Error> {
        let (mut needs, mut seen, mut left) = (Needs::default(), BTreeSet::new(), vec![counter]);
        while let Some(id) = left.pop() {
            if seen.insert(id) {
                let Info { block, expression, .. } = info(self.api, id)?;
                needs.accumulates |= expression.contains("accumulate(");
                needs.sequencer.extend((block == "SQ").then_some(id));
                let words = expression.split(|c: char| c != '_' && !c.is_alphanumeric());
                left.extend(words.filter_map(|word| self.id(word).ok()));
            }
        }
        Ok(needs)
    }

    /// Puts each counter in the first pass that has room for it.
    fn pack(&self, counters: &[Scheduled]) -> Result<Vec<Handle>, Error> {
        let mut passes: Vec<(Vec<Handle>, Needs, Handle)> = Vec::new();
        'counters: for Scheduled { id, counter, .. } in counters {
            let needs = self.needs(*id)?;
            for (members, taken, config) in &mut passes {
                if taken.has_room_for(&needs)
                    && let Some(larger) = self.config(&[members, &[*id][..]].concat())?
                {
                    // SAFETY: no dispatch has been given the smaller one.
                    unsafe { (self.api.destroy_config)(std::mem::replace(config, larger)) };
                    members.push(*id);
                    taken.sequencer.extend(needs.sequencer);
                    taken.accumulates |= needs.accumulates;
                    continue 'counters;
                }
            }
            let fits = needs.sequencer.len() + usize::from(needs.accumulates) <= SEQUENCER_SLOTS;
            let Some(config) = self.config(&[*id])?.filter(|_| fits) else {
                let text = format!("{} needs more counters than one pass has", counter.name);
                return Err(Error::BadRequest(text));
            };
            passes.push((vec![*id], needs, config));
        }
        Ok(passes.into_iter().map(|(.., config)| config).collect())
    }
}

/// The SQ block's slots. The SDK allows 16 on gfx12, where only 8 have registers.
const SEQUENCER_SLOTS: usize = 8;

/// What the SDK does not check when it makes a configuration. It aborts the process at the launch.
#[derive(Default)]
struct Needs {
    /// The counters of the SQ block.
    sequencer: BTreeSet<Handle>,
    /// `accumulate(…)` takes two slots, of which the SDK counts one.
    accumulates: bool,
}

impl Needs {
    fn has_room_for(&self, other: &Self) -> bool {
        let is_shared = !self.sequencer.is_empty() && !other.sequencer.is_empty();
        !(is_shared && (self.accumulates || other.accumulates))
            && self.sequencer.union(&other.sequencer).count() <= SEQUENCER_SLOTS
    }
}

impl Chip for Catalog {
    fn architecture(&self) -> &str {
        self.architecture
    }

    fn compute_units(&self) -> u32 {
        self.compute_units
    }

    fn names(&self) -> &[String] {
        &self.names
    }

    fn describe(&self, name: &str) -> Result<Counter, Error> {
        let id = self.id(name)?;
        let Info { name, description, block, expression, .. } = info(self.api, id)?;
        let dimensions = self.dimensions(id).into_iter().map(|(_, dimension)| dimension).collect();
        let reduce = reduction(&name, &block, &expression);
        Ok(Counter { name, description, unit: String::new(), reduce, dimensions })
    }

    fn schedule(&self, counters: &[Arc<Counter>]) -> Result<Schedule, Error> {
        let mut known = lock(&self.schedules);
        let is_same =
            |passes: &Arc<Passes>| passes.counters.iter().map(|one| &one.counter).eq(counters);
        let id = known.iter().position(is_same).unwrap_or(known.len());
        if id == known.len() {
            let scheduled = |counter: &Arc<Counter>| {
                let id = self.id(&counter.name)?;
                let axes = self.dimensions(id).into_iter().map(|(axis, _)| axis).collect();
                Ok(Scheduled { id, counter: counter.clone(), axes })
            };
            let counters = counters.iter().map(scheduled).collect::<Result<Vec<_>, Error>>()?;
            known.push(Arc::new(Passes { configs: self.pack(&counters)?, counters }));
        }
        Ok(Schedule { id, passes: known[id].configs.len() })
    }

    fn takes_turns(&self) -> bool {
        false
    }

    fn listen(&self) -> Result<(), Error> {
        (self.listen)()
    }
}

struct Info {
    name: String,
    description: String,
    block: String,
    expression: String,
    is_constant: bool,
}

fn info(api: &Api, counter: Handle) -> Result<Info, process::Error> {
    // SAFETY: the struct is that of the version asked for, and its strings are static.
    unsafe {
        let mut info: sys::CounterInfo = std::mem::zeroed();
        api.check(api.counters.rocprofiler_query_counter_info(
            counter,
            sys::COUNTER_INFO_VERSION_0,
            &mut info,
        ))?;
        let [name, description, block, expression] =
            [info.name, info.description, info.block, info.expression]
                .map(|text| library::text(text));
        Ok(Info { name, description, block, expression, is_constant: info.flags & 1 != 0 })
    }
}
