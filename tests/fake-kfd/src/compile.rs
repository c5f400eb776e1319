//! Code objects for the rig's GPUs.

use std::collections::BTreeSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// An architecture's name, and its number in an ELF header's flags.
type Target = (&'static str, u8);

/// Chips that Debian's compiler is too old for, each with a relative that it knows. The rig runs no
/// machine code, so the relative's code object serves once it has the chip's name and number.
const RELATIVES: [(Target, Target); 3] = [
    (("gfx942", 0x4c), ("gfx940", 0x40)),
    (("gfx1100", 0x41), ("gfx1030", 0x36)),
    (("gfx1201", 0x4e), ("gfx1031", 0x37)),
];

pub fn cached(source: &str, chips: &str) -> PathBuf {
    let chips: BTreeSet<_> = chips.split(',').collect();
    let mut hasher = DefaultHasher::new();
    (source, &chips).hash(&mut hasher);
    let object = crate::library().with_file_name(format!("rig-{:016x}.hsaco", hasher.finish()));
    let lock = fs::File::create(object.with_extension("lock")).expect("target is writable");
    lock.lock().expect("target supports locks");
    if !object.exists() {
        let (input, partial) = (object.with_extension("hip"), object.with_extension("partial"));
        fs::write(&input, source).expect("target is writable");
        hipcc(&input, &partial, chips.iter().copied())
            .or_else(|_| as_relatives(&input, &partial, &chips))
            .unwrap_or_else(|error| panic!("hipcc: {error}"));
        fs::rename(partial, &object).expect("target is writable");
    }
    object
}

fn hipcc<'a>(
    input: &Path,
    output: &Path,
    chips: impl Iterator<Item = &'a str>,
) -> Result<(), String> {
    let mut hipcc = Command::new("hipcc");
    hipcc.args(chips.map(|chip| format!("--offload-arch={chip}")));
    hipcc.args(["--genco", "-Wall", "-Werror", "-o"]).args([output, input]);
    // The compiler need not be of the installation under test.
    hipcc.env_remove("LD_PRELOAD").env_remove("ROCM_PATH");
    let result = hipcc.output().expect("hipcc runs; `cargo xtask test` installs it");
    if !result.status.success() {
        return Err(String::from_utf8_lossy(&result.stderr).into_owned());
    }
    Ok(())
}

fn as_relatives(input: &Path, output: &Path, chips: &BTreeSet<&str>) -> Result<(), String> {
    const ELF_FLAGS: usize = 48;
    let relative = |chip: &str| RELATIVES.into_iter().find(|(wanted, _)| wanted.0 == chip);
    hipcc(input, output, chips.iter().map(|chip| relative(chip).map_or(*chip, |it| it.1.0)))?;
    let mut bundle = fs::read(output).expect("hipcc wrote it");
    for (wanted, built) in chips.iter().filter_map(|chip| relative(chip)) {
        for at in 0..bundle.len() {
            let rest = &mut bundle[at..];
            if rest.starts_with(built.0.as_bytes()) {
                rest[..built.0.len()].copy_from_slice(wanted.0.as_bytes());
            } else if rest.starts_with(b"\x7fELF") && rest[ELF_FLAGS] == built.1 {
                rest[ELF_FLAGS] = wanted.1;
            }
        }
    }
    fs::write(output, bundle).map_err(|error| error.to_string())
}
