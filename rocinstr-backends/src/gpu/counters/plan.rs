//! A request resolved for one chip: what the hardware reads, and what the user gets from that.

use std::sync::Arc;

use super::chip::{Chip, Schedule};
use super::presets;
use super::quantities::{Quantity, Terms};
use super::{Counter, Error, Reading, lookup, request, suggest};

/// A set of counters, ready to be counted.
pub(crate) struct Plan {
    pub schedule: Schedule,
    /// What the hardware reads.
    pub inputs: Vec<Arc<Counter>>,
    /// What was asked for.
    pub outputs: Vec<Output>,
}

pub(crate) struct Output {
    pub counter: Arc<Counter>,
    source: Source,
}

/// In terms of indices into [`Plan::inputs`].
enum Source {
    Input(usize),
    Formula { sum: Vec<(f64, usize)>, over: Vec<(f64, usize)> },
}

struct Builder<'a> {
    chip: &'a dyn Chip,
    architecture: &'a str,
    inputs: Vec<Arc<Counter>>,
    outputs: Vec<Output>,
}

impl Plan {
    /// Plans the names in `text` that the chip has, and gives an error for each of the others.
    pub fn new(chip: &dyn Chip, architecture: &str, text: &str) -> (Option<Self>, Vec<Error>) {
        let mut builder = Builder { chip, architecture, inputs: Vec::new(), outputs: Vec::new() };
        let mut errors: Vec<_> = match request::names(text) {
            Ok(names) => names.into_iter().filter_map(|name| builder.add(name).err()).collect(),
            Err(error) => vec![error],
        };
        let Builder { inputs, outputs, .. } = builder;
        let schedule = (!outputs.is_empty()).then(|| chip.schedule(&inputs));
        let schedule = schedule.and_then(|result| result.map_err(|error| errors.push(error)).ok());
        (schedule.map(|schedule| Self { schedule, inputs, outputs }), errors)
    }
}

impl Builder<'_> {
    fn add(&mut self, typed: &str) -> Result<(), Error> {
        let mut found = false;
        for quantity in presets::named(typed) {
            found |= self.add_quantity(quantity)?;
        }
        if !found {
            let input = self.input(typed)?;
            self.output(self.inputs[input].clone(), Source::Input(input));
        }
        Ok(())
    }

    fn add_quantity(&mut self, quantity: &Quantity) -> Result<bool, Error> {
        let Some(recipe) = quantity.recipe(self.chip) else { return Ok(false) };
        let units = if recipe.is_per_unit { self.chip.compute_units().into() } else { 1.0 };
        let mut sum = self.terms(recipe.sum)?;
        sum.iter_mut().for_each(|(weight, _)| *weight /= units);
        let source = Source::Formula { sum, over: self.terms(recipe.over)? };
        self.output(Arc::new(quantity.counter(recipe)), source);
        Ok(true)
    }

    fn terms(&mut self, terms: Terms) -> Result<Vec<(f64, usize)>, Error> {
        terms.iter().map(|&(weight, name)| Ok((weight, self.input(name)?))).collect()
    }

    fn input(&mut self, typed: &str) -> Result<usize, Error> {
        let name = lookup::spelling(self.chip, typed)?.ok_or_else(|| Error::Unknown {
            name: typed.into(),
            chip: self.architecture.into(),
            near: suggest::near(self.chip, typed),
        })?;
        if let Some(known) = self.inputs.iter().position(|counter| counter.name == name) {
            return Ok(known);
        }
        self.inputs.push(Arc::new(self.chip.describe(&name)?));
        Ok(self.inputs.len() - 1)
    }

    fn output(&mut self, counter: Arc<Counter>, source: Source) {
        if self.outputs.iter().all(|output| output.counter.name != counter.name) {
            self.outputs.push(Output { counter, source });
        }
    }
}

impl Output {
    /// The reading, once every input that it needs is there. A ratio of nothing has none, nor has a
    /// difference below zero, which takes inputs from unlike launches.
    pub fn evaluate(&self, inputs: &[Option<Reading>]) -> Option<Reading> {
        let (sum, over) = match &self.source {
            Source::Input(input) => return inputs[*input].clone(),
            Source::Formula { sum, over } => (sum, over),
        };
        let mut launches = Vec::new();
        let mut total = |terms: &[(f64, usize)]| -> Option<f64> {
            let weighed = terms.iter().map(|&(weight, input)| {
                let reading = inputs[input].as_ref()?;
                launches.extend(&reading.launches);
                Some(weight * reading.value())
            });
            weighed.sum()
        };
        let value = total(sum)? / if over.is_empty() { 1.0 } else { total(over)? };
        launches.sort_unstable();
        launches.dedup();
        let counter = self.counter.clone();
        (value.is_finite() && value >= 0.0).then(|| Reading {
            counter,
            values: vec![value],
            launches,
        })
    }
}
