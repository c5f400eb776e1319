//! CUDA: what is there, and the self-test's kernel on it.

use std::ffi::CStr;
use std::fs;
use std::ptr::null_mut;
use std::time::Duration;

use super::device::describe;
use super::libraries::{cupti, driver, driver_version};
use super::sys::{Driver, Handle};
use super::versions::{self, Version};
use crate::gpu::survey::Verdict::{Fine, Note, Problem};
use crate::gpu::survey::{Doctor, Gpu};
use crate::gpu::survey::{Survey, has_card, location};
use crate::process::Error;

/// Calls a function of the driver, and makes its failure an error that names it.
macro_rules! call {
    ($table:expr, $function:ident($($argument:expr),*)) => {
        match $table.$function($($argument),*) {
            0 => Ok(()),
            status => Err(Error::Call { function: stringify!($function), status: format!("CUDA error {status}") }),
        }
    };
}

fn survey(survey: &mut Survey) {
    let version = match driver_version() {
        Ok(version) => format!("CUDA {}.{}", version / 1000, version % 1000 / 10),
        Err(_) if !has_card("0x10de") => return survey.add(Note, "GPU", "this machine has none"),
        Err(cause) => {
            let fix = "install NVIDIA's driver, or give a container `--gpus all`";
            return survey.add(Problem, "driver", format!("{cause}; {fix}"));
        }
    };
    survey.add(Fine, "driver", version);
    let names = names().unwrap_or_else(|cause| {
        let fix =
            "see `nvidia-smi`, and check CUDA_VISIBLE_DEVICES and your access to /dev/nvidia*";
        survey.add(Problem, "GPU", format!("{cause}; {fix}"));
        Vec::new()
    });
    for (index, name) in names.iter().enumerate() {
        survey.add(Fine, &format!("GPU {index}"), name);
    }
    match cupti() {
        Ok(cupti) => {
            let (file, version) = (location(&cupti.library, "cuptiSubscribe"), Version::in_use());
            survey.add(Fine, "CUPTI", version.map_or(file.clone(), |it| format!("{it}, {file}")));
            for fault in version.into_iter().flat_map(Version::faults) {
                survey.add(Note, "CUPTI", fault);
            }
            for text in (0..names.len() as i32).filter_map(versions::unsupported) {
                survey.add(Problem, "CUPTI", text);
            }
            survey.gpus = names.len();
        }
        Err(cause) => survey.add(Problem, "CUPTI", cause.to_string()),
    }
    counter_permission(
        survey,
        &fs::read_to_string("/proc/driver/nvidia/params").unwrap_or_default(),
    );
    let injected = ["CUDA_INJECTION64_PATH", "NV_COMPUTE_PROFILER_PERFWORKS_DIR"];
    let effect = "CUPTI serves one profiler at a time; run outside Nsight, or unset it";
    survey.variables(Problem, "other profiler", &injected, effect);
    survey.variables(Note, "devices", &["CUDA_VISIBLE_DEVICES"], "only these are used");
}

fn names() -> Result<Vec<String>, Error> {
    (0..Checks.count()?).map(|index| Ok(describe(index as i32)?.name)).collect()
}

/// `parameters` are the kernel module's.
fn counter_permission(survey: &mut Survey, parameters: &str) {
    match parameters
        .lines()
        .find_map(|line| line.strip_prefix("RmProfilingAdminOnly:"))
        .map(str::trim)
    {
        Some("0") => survey.add(Fine, "counters", "open to all users"),
        Some(_) => {
            let text = "only for root with CAP_SYS_ADMIN; to open them to all, load the nvidia module with \
                        NVreg_RestrictProfilingToAdminUsers=0";
            survey.add(Note, "counters", text);
        }
        None => {}
    }
}

/// It watches the GPU's own nanosecond timer.
const SPIN: &CStr = c".version 7.0
.target sm_52
.address_size 64
.visible .entry spin(.param .u64 nanoseconds) {
    .reg .u64 length, start, passed;
    .reg .pred more;
    ld.param.u64 length, [nanoseconds];
    mov.u64 start, %globaltimer;
watch:
    mov.u64 passed, %globaltimer;
    sub.u64 passed, passed, start;
    setp.lt.u64 more, passed, length;
    @more bra watch;
    ret;
}";

pub(super) struct Checks;

impl Doctor for Checks {
    fn survey(&self, found: &mut Survey) {
        survey(found);
    }

    fn count(&self) -> Result<usize, Error> {
        let (driver, mut count) = (driver()?, 0);
        // SAFETY: the pointer is valid.
        unsafe {
            call!(driver.functions, cuInit(0))?;
            call!(driver.functions, cuDeviceGetCount(&mut count)).map(|()| count as usize)
        }
    }

    fn select(&self, index: usize) -> Result<Box<dyn Gpu>, Error> {
        let cuda = &driver()?.functions;
        let [mut context, mut module, mut spin] = [0; 3];
        // SAFETY: the pointers are valid, and the texts are C strings.
        unsafe {
            call!(cuda, cuDevicePrimaryCtxRetain(&mut context, index as i32))?;
            call!(cuda, cuCtxSetCurrent(context))?;
            call!(cuda, cuModuleLoadData(&mut module, SPIN.as_ptr().cast()))?;
            call!(cuda, cuModuleGetFunction(&mut spin, module, c"spin".as_ptr()))?;
        }
        Ok(Box::new(Card { cuda, spin }))
    }
}

struct Card {
    cuda: &'static Driver,
    spin: Handle,
}

impl Gpu for Card {
    fn spin(&self, (blocks, size): (u32, u32), time: Duration) -> Result<(), Error> {
        let mut nanoseconds = time.as_nanos() as u64;
        let (mut arguments, none) = ([(&raw mut nanoseconds).cast()], 0);
        // SAFETY: the kernel takes one number, and touches no memory.
        unsafe {
            call!(
                self.cuda,
                cuLaunchKernel(
                    self.spin,
                    blocks,
                    1,
                    1,
                    size,
                    1,
                    1,
                    0,
                    none,
                    arguments.as_mut_ptr(),
                    null_mut()
                )
            )
        }
    }

    fn sync(&self) -> Result<(), Error> {
        // SAFETY: the function has no preconditions.
        unsafe { call!(self.cuda, cuCtxSynchronize()) }
    }

    fn round_trip(&self, sent: &[u8]) -> Result<Vec<u8>, Error> {
        let (mut device, mut back) = (0, vec![0; sent.len()]);
        // SAFETY: the three buffers have one size.
        unsafe {
            call!(self.cuda, cuMemAlloc_v2(&mut device, sent.len()))?;
            call!(self.cuda, cuMemcpyHtoD_v2(device, sent.as_ptr(), sent.len()))?;
            call!(self.cuda, cuMemcpyDtoH_v2(back.as_mut_ptr(), device, sent.len()))?;
            call!(self.cuda, cuMemFree_v2(device)).map(|()| back)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restricted_counters_get_their_fix() {
        let mut survey = Survey::default();
        for parameters in ["Mobile: 1\nRmProfilingAdminOnly: 1\n", "RmProfilingAdminOnly: 0\n", ""]
        {
            counter_permission(&mut survey, parameters);
        }
        assert_eq!(survey.findings.iter().map(|it| it.verdict).collect::<Vec<_>>(), [Note, Fine]);
    }
}
