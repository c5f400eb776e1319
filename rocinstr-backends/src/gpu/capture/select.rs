//! Decides which launches are captured: one for each instance, which is a kernel with one grid,
//! block and amount of shared memory.

use rocinstr_core::format::{self, Definition, NotCaptured};
use rocinstr_core::settings::{self, back_ends, parse_switch};
use rocinstr_core::sync::lock;
use rocinstr_core::{Filter, Site, recorder, symbol};
use rustc_hash::FxHashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::Duration;

/// Bounds the memory that a program with ever new shapes can take.
const MAX_INSTANCES: u32 = 1 << 16;

/// The `ROCINSTR_RECORD_*` settings.
pub(crate) struct Limits {
    pub occurrence: u64,
    pub count: u64,
    pub size: Option<u64>,
    pub output: bool,
    pub patience: Duration,
}

pub(crate) static LIMITS: LazyLock<Limits> = LazyLock::new(|| Limits {
    occurrence: recorder::setting(&back_ends::RECORD_OCCURRENCE).unwrap_or(1),
    count: recorder::setting(&back_ends::RECORD_MAX_COUNT).unwrap_or(128),
    size: recorder::setting(&back_ends::RECORD_MAX_SIZE),
    output: recorder::setting(&back_ends::RECORD_OUTPUT).unwrap_or(true),
    patience: recorder::setting(&back_ends::RECORD_TIMEOUT).unwrap_or(Duration::from_secs(10)),
});

/// What tells one launch from another, short of its arguments.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    /// The vendor's handle: two modules may each have a kernel of the same name.
    pub kernel: u64,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_memory: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Instance {
    /// Demangled.
    pub name: Arc<str>,
    pub shape: Shape,
}

impl std::fmt::Display for Instance {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let ([x, y, z], [u, v, w]) = (self.shape.grid, self.shape.block);
        write!(f, "{} (grid {x}x{y}x{z}, block {u}x{v}x{w})", symbol::short_name(&self.name))
    }
}

struct Seen {
    number: u32,
    launches: u64,
    /// The launch to capture.
    wanted: u64,
    /// Its file, or why there is none, once that launch has come.
    capture: Option<Result<String, NotCaptured>>,
}

impl Seen {
    /// Enters the instance in the journal, for the report.
    fn publish(&self, instance: &Instance, is_final: bool) {
        let unreached = || {
            Err(NotCaptured::because(format_args!("it did not reach occurrence {}", self.wanted)))
        };
        recorder::define(&Definition::Instance(format::Instance {
            number: self.number,
            kernel: instance.name.to_string(),
            grid: instance.shape.grid,
            block: instance.shape.block,
            shared_bytes: instance.shape.shared_memory,
            occurrences: is_final.then_some(self.launches),
            capture: self.capture.clone().unwrap_or_else(unreached),
        }));
    }
}

#[derive(Default)]
struct Selection {
    /// By kernel handle and site: the kernel's name, if it is selected there.
    decisions: FxHashMap<(u64, usize), Option<Arc<str>>>,
    instances: FxHashMap<Instance, Seen>,
    /// Selected launches whose instances found no room in `instances`.
    untracked: u64,
}

static SELECTION: LazyLock<Mutex<Selection>> = LazyLock::new(Mutex::default);

fn selection() -> MutexGuard<'static, Selection> {
    lock(&SELECTION)
}

/// Counts a launch, and returns its instance and its number if it is the one to capture.
pub(crate) fn select(
    shape: Shape,
    site: Option<&'static Site>,
    symbol: impl FnOnce() -> String,
) -> Option<(Instance, u64)> {
    // A bare `on` asks for what is marked.
    static IS_SWITCH: LazyLock<bool> = LazyLock::new(|| {
        settings::text("ROCINSTR_RECORD").and_then(|it| parse_switch(&it)) == Some(true)
    });
    let filter = recorder::settings()?.record.as_ref().filter(|_| !*IS_SWITCH);
    if filter.is_none() && !site.is_some_and(|site| site.info().record) {
        return None;
    }
    let wanted = LIMITS.occurrence;
    let selection = &mut *selection();
    let decide = || {
        let symbol = symbol();
        let name = symbol::demangle(&symbol);
        filter.is_none_or(|filter| matches(filter, &symbol, &name, site)).then(|| name.into())
    };
    let key = (shape.kernel, site.map_or(0, |site| std::ptr::from_ref(site).addr()));
    let name = selection.decisions.entry(key).or_insert_with(decide).clone()?;
    let instance = Instance { name, shape };
    let number = selection.instances.len() as u32;
    let seen = match selection.instances.get_mut(&instance) {
        Some(seen) => seen,
        None if number < MAX_INSTANCES => {
            let new = Seen { number, launches: 0, wanted, capture: None };
            selection.instances.entry(instance.clone()).or_insert(new)
        }
        None => {
            selection.untracked += 1;
            return None;
        }
    };
    seen.launches += 1;
    (seen.launches == seen.wanted).then_some((instance, seen.launches))
}

/// A pattern may name the kernel, in any of its spellings, or the annotation around its launch.
fn matches(filter: &Filter, symbol: &str, name: &str, site: Option<&Site>) -> bool {
    let of_kernel = [symbol, name, symbol::short_name(name)].map(|name| (name, ""));
    let of_site = site.map(|site| (site.name(), site.info().category));
    filter.keeps_any(&Vec::from_iter(of_kernel.into_iter().chain(of_site)))
}

/// Lets the next launch of an instance stand in for one that could not be captured just then.
pub(crate) fn postpone(instance: &Instance) {
    selection()
        .instances
        .entry(instance.clone())
        .and_modify(|seen| seen.wanted = seen.launches + 1);
}

/// Records what came of an instance: the name of its capture, or why there is none.
pub(crate) fn settle(instance: &Instance, capture: Result<String, NotCaptured>) {
    if let Some(seen) = selection().instances.get_mut(instance) {
        let capture = Some(capture);
        if seen.capture != capture {
            seen.capture = capture;
            seen.publish(instance, false);
        }
    }
}

/// A module was unloaded, so its kernels' handles may come to mean other kernels.
pub(crate) fn forget_handles() {
    selection().decisions.clear();
}

/// Enters the final counts in the journal, and returns what was asked for and never came about.
pub(crate) fn conclude() -> Vec<String> {
    let (selection, mut found) = (selection(), Vec::new());
    selection.instances.iter().for_each(|(instance, seen)| seen.publish(instance, true));
    let asked = settings::text("ROCINSTR_RECORD").filter(|text| parse_switch(text) != Some(false));
    if let Some(patterns) = asked.filter(|_| selection.instances.is_empty()) {
        found.push(format!(
            "ROCINSTR_RECORD={patterns:?} matched no launch (a graph's kernels cannot be captured)"
        ));
    }
    let wanted = LIMITS.occurrence;
    if let short @ 1.. = selection.instances.values().filter(|seen| seen.capture.is_none()).count()
    {
        let noun = if short == 1 { "instance" } else { "instances" };
        found.push(format!("{short} {noun} did not reach occurrence {wanted}"));
    }
    if let launches @ 1.. = selection.untracked {
        found
            .push(format!("{launches} launches beyond {MAX_INSTANCES} instances were passed over"));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use rocinstr_core::{SiteInfo, SiteKind};

    #[test]
    fn a_pattern_names_the_kernel_or_its_annotation() {
        static SITE: Site = Site::new(SiteInfo::new(SiteKind::Kernel, "app::attend"));
        let symbol = "_ZN3ops5scaleIfEEvPT_";
        let selects =
            |list| matches(&Filter::new(list), symbol, &symbol::demangle(symbol), Some(&SITE));
        for list in ["scale", " OPS::Scale ", symbol, "attend", "*", "-other", "x,*cal*"] {
            assert!(selects(list), "{list}");
        }
        for list in ["scal", "off", "-scale", "attend,-scale", "scale,-attend"] {
            assert!(!selects(list), "{list}");
        }
    }
}
