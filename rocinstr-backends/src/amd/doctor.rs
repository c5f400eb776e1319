//! ROCm: what is there, and the self-test's kernel on it.

use std::ffi::CStr;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::time::Duration;
use std::{env, fs};

use super::hip::{self, Function, Hip, Stream};
use super::performance_level;
use super::sys::STATUS_SUCCESS;
use super::sys::hiprtc::Compiler;
use super::sys::signatures::Runtime;
use super::trace::{self, callback};
use crate::gpu::survey::Verdict::{Fine, Note, Problem};
use crate::gpu::survey::{Doctor, Gpu};
use crate::gpu::survey::{Survey, has_card, location};
use crate::process::Error;
use crate::process::library::Library;

const DRIVER: &str = "/dev/kfd";

fn survey(survey: &mut Survey) {
    // Before the runtime starts, since we add to one of these ourselves.
    let mut environment = Survey::default();
    rivals(&mut environment);
    let started = start_runtime();
    let is_expected = has_card("0x1002") || Path::new(DRIVER).exists();
    match started {
        Ok(library) => {
            survey.add(Fine, "HSA runtime", library);
            gpus(survey);
            libraries(survey);
        }
        Err(_) if !is_expected => return survey.add(Note, "GPU", "this machine has none"),
        Err(cause) => {
            device_file(survey, Path::new(DRIVER));
            let nodes =
                fs::read_dir("/dev/dri").into_iter().flatten().flatten().map(|it| it.path());
            nodes
                .filter(|it| it.to_string_lossy().contains("renderD"))
                .for_each(|it| device_file(survey, &it));
            survey.add(Problem, "HSA runtime", cause.to_string());
        }
    }
    survey.findings.append(&mut environment.findings);
}

/// Starts the runtime under our hook, and says where it was found.
fn start_runtime() -> Result<String, Error> {
    let library = Library::open_rocm(trace::RUNTIME).map_err(|cause| {
        Error::Missing(format!("{cause}; install ROCm, or set ROCM_PATH to its folder"))
    })?;
    let (runtime, path) = (Runtime::load(&library)?, location(&library, "hsa_init"));
    // With no journal, the hook goes in only for a subscriber.
    let _subscription = callback::subscribe(callback::Operation::from_name("hsa_init"), |_, _| ());
    trace::attach();
    // SAFETY: the function has no preconditions.
    match unsafe { (runtime.hsa_init)() } {
        STATUS_SUCCESS if callback::agents().is_empty() => Err(Error::Taken(format!(
            "{path} started without rocinstr's hook; run without other profilers"
        ))),
        STATUS_SUCCESS => Ok(path),
        status => Err(Error::Refused(format!(
            "{path} does not start (status {status:#x}); see `rocminfo`"
        ))),
    }
}

fn device_file(survey: &mut Survey, path: &Path) {
    let opened = fs::File::options().read(true).write(true).open(path);
    match opened {
        Ok(_) => survey.add(Fine, "driver", format!("{} is open to you", path.display())),
        Err(error) => {
            survey.add(Problem, "driver", format!("{}: {}", path.display(), advice(&error)))
        }
    }
}

fn advice(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::NotFound => "missing; load the amdgpu kernel module, or give a container \
                                `--device=/dev/kfd --device=/dev/dri`"
            .into(),
        ErrorKind::PermissionDenied => {
            "no permission; run `sudo usermod -aG render,video $USER` and log in again".into()
        }
        _ => error.to_string(),
    }
}

fn gpus(survey: &mut Survey) {
    for agent in callback::agents() {
        if let Some(index) = agent.gpu_index {
            survey.add(
                Fine,
                &format!("GPU {index}"),
                format!("{} ({})", agent.product, agent.name),
            );
            survey.gpus += 1;
            let advice = |at| performance_level::advice(&agent.name, at);
            if let Some(advice) = agent.location().and_then(advice) {
                survey.add(Note, &format!("GPU {index} counters"), advice);
            }
        }
    }
    if survey.gpus == 0 {
        let fix = "the runtime finds none; check ROCR_VISIBLE_DEVICES, your access to \
                   /dev/dri/renderD*, and that this ROCm supports the card";
        survey.add(Problem, "GPU", fix);
    }
}

fn libraries(survey: &mut Survey) {
    match hip::NAMES.into_iter().find_map(|name| Library::open_rocm(name).ok()) {
        Some(library) => survey.add(Fine, "HIP", location(&library, "hipMalloc")),
        None => {
            survey.add(Note, "HIP", "not found; install it to run HIP programs and the self-test")
        }
    }
    match trace::sdk::open() {
        Some(library) => {
            survey.add(Fine, "counters", location(&library, "rocprofiler_force_configure"))
        }
        None => survey.add(
            Note,
            "counters",
            "they need rocprofiler-sdk, part of ROCm from 6.2; install it",
        ),
    }
}

fn rivals(survey: &mut Survey) {
    let effect = "kernels are still recorded, but their times include that tool's work; unset it";
    survey.variables(Note, "other profiler", &["ROCP_TOOL_LIB", "ROCP_TOOL_LIBRARIES"], effect);
    if env::var("HSA_TOOLS_LIB").is_ok_and(|tools| tools != trace::tool::name()) {
        survey.variables(Note, "other profiler", &["HSA_TOOLS_LIB"], effect);
    }
    let preloaded = env::var("LD_PRELOAD").unwrap_or_default();
    if ["rocprof", "roctracer", "omnitrace"].iter().any(|name| preloaded.contains(name)) {
        survey.variables(Note, "other profiler", &["LD_PRELOAD"], effect);
    }
    // With this, rocprofv3 has the SDK start before any other tool can register.
    let effect = "under rocprofv3 there are none; run without it to count";
    survey.variables(Note, "counters", &["ROCPROFILER_LIBRARY_CTOR"], effect);
    if trace::launcher::hip_submits_indirectly() {
        let effect = "HIP submits from its own threads, so launches have no call stack; unset it";
        survey.variables(Note, "attribution", &["AMD_DIRECT_DISPATCH"], effect);
    }
    let hiding = ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"];
    survey.variables(Note, "devices", &hiding, "only these are used");
}

/// It watches the GPU's constant counter, which runs at 100 MHz, or on older cards at 25.
const SPIN: &CStr = c"extern \"C\" __global__ void spin(unsigned long long nanoseconds) {
#if defined(__GFX11__) || defined(__GFX12__)
#define NOW wall_clock64()
#else
#define NOW __builtin_amdgcn_s_memrealtime()
#endif
  const unsigned long long start = NOW;
  while ((NOW - start) * 10 < nanoseconds) {}
}";

/// Compiles the kernel for this thread's device, with HIP's run-time compiler.
fn compile() -> Result<Vec<u8>, Error> {
    // Until ROCm 6 it is part of HIP's own library.
    let names =
        hip::NAMES.into_iter().flat_map(|name| [name.replace("amdhip64", "hiprtc"), name.into()]);
    let mut libraries = names.filter_map(|name| Library::open_rocm(&name).ok());
    let compiler = libraries
        .find_map(|it| Compiler::load(&it).ok())
        .ok_or(Error::Missing("hiprtc is not installed".into()))?;
    let check = |status| {
        if status == 0 {
            Ok(())
        } else {
            Err(Error::Call { function: "hiprtc", status: format!("status {status}") })
        }
    };
    let (mut program, mut size) = (null_mut(), 0);
    // SAFETY: the strings are C strings, and the buffer has the size that the compiler gave.
    unsafe {
        check(compiler.hiprtcCreateProgram(
            &mut program,
            SPIN.as_ptr(),
            c"spin.hip".as_ptr(),
            0,
            null(),
            null(),
        ))?;
        check(compiler.hiprtcCompileProgram(program, 0, null()))?;
        check(compiler.hiprtcGetCodeSize(program, &mut size))?;
        let mut code = vec![0; size];
        check(compiler.hiprtcGetCode(program, code.as_mut_ptr())).map(|()| code)
    }
}

pub(super) struct Checks;

impl Doctor for Checks {
    fn survey(&self, found: &mut Survey) {
        survey(found);
    }

    fn count(&self) -> Result<usize, Error> {
        Hip::open()?.devices()
    }

    fn select(&self, index: usize) -> Result<Box<dyn Gpu>, Error> {
        let hip = Hip::open()?;
        let stream = hip.stream(index)?;
        let [spin] = hip.load(compile()?.leak(), ["spin"])?;
        Ok(Box::new(Card { hip, stream, spin }))
    }

    /// Counters change how AMD's kernels are timed, so they get a test of their own.
    fn wave_counter(&self) -> Option<&'static str> {
        trace::sdk::open().map(|_| "SQ_WAVES")
    }
}

struct Card {
    hip: Hip,
    stream: Stream,
    spin: Function,
}

impl Gpu for Card {
    fn spin(&self, (groups, size): (u32, u32), time: Duration) -> Result<(), Error> {
        // SAFETY: the kernel takes one number, and touches no memory.
        unsafe { self.hip.launch(self.spin, self.stream, (groups, size), time.as_nanos() as u64) }
    }

    fn sync(&self) -> Result<(), Error> {
        self.hip.sync(self.stream)
    }

    fn round_trip(&self, sent: &[u8]) -> Result<Vec<u8>, Error> {
        self.hip.round_trip(sent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closed_or_missing_device_file_gets_its_fix() {
        assert!(advice(&ErrorKind::PermissionDenied.into()).contains("usermod -aG render"));
        let mut survey = Survey::default();
        device_file(&mut survey, Path::new("/absent/kfd"));
        let finding = &survey.findings[0];
        assert!(
            finding.verdict == Problem && finding.text.contains("--device=/dev/kfd"),
            "{finding:?}"
        );
    }
}
