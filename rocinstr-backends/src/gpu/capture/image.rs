//! The symbols of a program image. A cubin and an AMD code object are both ELF files.

use super::error::{Error, Result, refuse};
use elf::ElfBytes;
use elf::abi::{SHF_EXECINSTR, SHT_PROGBITS, SHT_REL, SHT_RELA, STT_FILE, STT_FUNC, STT_SECTION};
use elf::endian::LittleEndian;

/// Symbols that show state outside the program's allocations, which no capture holds.
const UNSUPPORTED: [(&str, &str); 4] = [
    ("malloc", "the device-side heap"),
    ("cudaLaunchDevice", "launches from the device"),
    ("cudaLaunchDeviceV2", "launches from the device"),
    ("__cudaCDP2LaunchDeviceV2", "launches from the device"),
];

pub(crate) struct Symbol<'a> {
    pub name: &'a str,
    /// Its address in an AMD code object, or its offset in its section in a cubin.
    pub value: u64,
    pub size: u64,
    section: usize,
    data: bool,
}

pub(crate) struct Image<'a> {
    pub elf: ElfBytes<'a, LittleEndian>,
    pub symbols: Vec<Symbol<'a>>,
}

pub(crate) fn unreadable(error: elf::ParseError) -> Error {
    Error::Refused(format!("the module is not a readable ELF file ({error})"))
}

impl<'a> Image<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let elf = ElfBytes::<LittleEndian>::minimal_parse(bytes).map_err(unreadable)?;
        let table = match elf.symbol_table().map_err(unreadable)? {
            None => elf.dynamic_symbol_table().map_err(unreadable)?,
            full => full,
        };
        let (Some((table, names)), Some(sections)) = (table, elf.section_headers()) else {
            refuse!("the module has no symbol table");
        };
        let symbols = table.iter().filter_map(|symbol| {
            let section = symbol.st_shndx.into();
            let holds_data = sections
                .get(section)
                .is_ok_and(|header| header.sh_flags & u64::from(SHF_EXECINSTR) == 0);
            Some(Symbol {
                name: names.get(symbol.st_name as usize).ok()?,
                value: symbol.st_value,
                size: symbol.st_size,
                section,
                data: holds_data
                    && section != 0
                    && ![STT_FUNC, STT_SECTION, STT_FILE].contains(&symbol.st_symtype()),
            })
        });
        Ok(Self { symbols: symbols.collect(), elf })
    }

    pub fn find(&self, name: &str) -> Option<&Symbol<'a>> {
        self.symbols.iter().find(|symbol| symbol.name == name && symbol.section != 0)
    }

    /// The program's own variables. Those the compiler made up (string literals, kernel
    /// descriptors) never change, and a rebuilt module has its own.
    pub fn variables(&self) -> impl Iterator<Item = &Symbol<'a>> {
        const INVENTED: [&str; 6] = ["$", ".", "__unnamed_", "__const", "__cudart_", "__hip_"];
        self.symbols.iter().filter(|Symbol { name, size, data, .. }| {
            let invented = name.ends_with(".kd") || INVENTED.iter().any(|p| name.starts_with(p));
            *data && *size > 0 && !invented
        })
    }

    /// Refuses a module whose state a capture cannot hold.
    pub fn check_capturable(&self) -> Result<()> {
        for (name, what) in UNSUPPORTED {
            if self.symbols.iter().any(|symbol| symbol.name == name) {
                refuse!("its module uses {what}");
            }
        }
        let mut patched = Vec::new();
        for header in self.elf.section_headers().into_iter().flatten() {
            let place = |offset| (header.sh_info as usize, offset);
            if header.sh_type == SHT_RELA {
                let entries = self.elf.section_data_as_relas(&header).map_err(unreadable)?;
                patched.extend(entries.map(|entry| place(entry.r_offset)));
            } else if header.sh_type == SHT_REL {
                let entries = self.elf.section_data_as_rels(&header).map_err(unreadable)?;
                patched.extend(entries.map(|entry| place(entry.r_offset)));
            }
        }
        patched.sort_unstable();
        for variable in self.variables() {
            // Dynamic relocations name no section: their offsets are addresses.
            for section in [variable.section, 0] {
                let next = patched.partition_point(|place| *place < (section, variable.value));
                let end = (section, variable.value.saturating_add(variable.size));
                if patched.get(next).is_some_and(|place| *place < end) {
                    refuse!(
                        "the device global {} holds the address of code or of another global, \
                         which moves at replay",
                        variable.name
                    );
                }
            }
        }
        Ok(())
    }
}

/// Refuses an ELF file that names bytes it does not have.
pub(crate) fn check_whole(bytes: &[u8]) -> Result<()> {
    let elf = ElfBytes::<LittleEndian>::minimal_parse(bytes).map_err(unreadable)?;
    let within = |offset: u64, size| offset.saturating_add(size) <= bytes.len() as u64;
    let mut segments = elf.segments().into_iter().flatten();
    // Only sections of these kinds are sure to take room in the file.
    let stored =
        |header: &elf::section::SectionHeader| (SHT_PROGBITS..=SHT_RELA).contains(&header.sh_type);
    let mut sections = elf.section_headers().into_iter().flatten().filter(stored);
    if !segments.all(|s| within(s.p_offset, s.p_filesz))
        || !sections.all(|s| within(s.sh_offset, s.sh_size))
    {
        refuse!("the module is an ELF file that is cut short");
    }
    Ok(())
}
