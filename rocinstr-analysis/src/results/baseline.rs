//! The figures that only `diff` uses.

use super::Spread;
use serde::{Deserialize, Deserializer, de};

/// About the longest that Linux lets another program run before it comes back.
pub(crate) const TIME_SLICE_NS: f64 = 20e6;

/// What a row measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Measured {
    /// The time of a function on the host, less its waits for a device or another process.
    Function,
    /// The device time of all that a function launched.
    FunctionOnDevice,
    /// The device time of a kernel.
    Kernel,
    /// The time from one step of the steady state to the next.
    Step,
}

impl Measured {
    /// As a report's JSON has it.
    pub(crate) fn key(self) -> &'static str {
        ["function", "function_on_device", "kernel", "step"][self as usize]
    }
}

/// The calls of a function, or the launches of a kernel, that came after the start-up.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct SteadyTime {
    /// That of the function or kernel.
    pub name: String,
    /// Which of its times this is.
    pub kind: Measured,
    /// How many are measured.
    pub calls: u64,
    /// The sum of their times.
    pub total_ns: u64,
    /// A function's waits for a core, which those times leave out; `None` if they may hold more.
    pub core_wait_ns: Option<u64>,
    /// Those that are left out since they began in the start-up.
    pub start_up_calls: u64,
    /// Those that are left out since a full launch queue may have blocked them.
    pub held_calls: u64,
    /// A kernel's launches that another program on the device seems to have stretched or put off.
    pub interrupted_calls: u64,
    /// The calls in equal parts, in the order that they ran; `None` where none is measured.
    #[serde(deserialize_with = "Part::read_list")]
    pub parts: Vec<Option<Part>>,
    /// Their times.
    #[serde(flatten)]
    pub spread: Option<Spread>,
}

/// Some calls that followed each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Part {
    /// The lower quartile of their times.
    pub quick_ns: u64,
    /// The mean.
    pub mean_ns: u64,
}

impl Part {
    /// A table's cell holds no list, so they are text: `? 980/1004 975/1220`.
    pub(crate) fn list(parts: &[Option<Self>]) -> String {
        let word = |it: &Option<Self>| {
            it.map_or("?".into(), |it| format!("{}/{}", it.quick_ns, it.mean_ns))
        };
        Vec::from_iter(parts.iter().map(word)).join(" ")
    }

    fn read_list<'de, D: Deserializer<'de>>(text: D) -> Result<Vec<Option<Self>>, D::Error> {
        let numbers = |word: &str| {
            let (quick, mean) = word.split_once('/')?;
            Some(Self { quick_ns: quick.parse().ok()?, mean_ns: mean.parse().ok()? })
        };
        let part = |word| match numbers(word) {
            None if word != "?" => Err(de::Error::custom(format!("{word:?} is not two times"))),
            part => Ok(part),
        };
        String::deserialize(text)?.split_whitespace().map(part).collect()
    }
}

/// What shows how long a process waited for a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Preemption {
    /// Its length.
    #[serde(rename = "preempted_wall_ns")]
    pub wall_ns: u64,
    /// Its CPU time.
    #[serde(rename = "preempted_cpu_ns")]
    pub cpu_ns: u64,
    /// How often the system took the CPU from one of its threads.
    #[serde(rename = "preempted_switches")]
    pub switches: u64,
}

impl Preemption {
    /// The most time that it can have lost to other programs.
    pub(crate) fn lost_ns(&self) -> f64 {
        let (wall, cpu) = (self.wall_ns as f64, self.cpu_ns as f64);
        let lost = self.switches as f64 * TIME_SLICE_NS;
        // One thread cannot have lost more than the time that it did not run.
        if cpu < 1.1 * wall { lost.min((wall - cpu).max(0.0)) } else { lost }
    }

    /// What that is a part of.
    pub(crate) fn length_ns(&self) -> f64 {
        (self.cpu_ns as f64 + self.lost_ns()).max(self.wall_ns as f64).max(1.0)
    }

    pub(crate) fn share(&self) -> f64 {
        self.lost_ns() / self.length_ns()
    }
}
