//! From places in code to functions and lines, inlined ones included.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use addr2line::Loader;
use object::{Object, ObjectSymbol, SymbolKind};
use rocinstr_core::format::samples::{Frame, FrameId, Function, Origin, Tables};
use rocinstr_core::symbol::demangle;
use rustc_hash::FxHashMap;

use crate::image::{self, Image, ImageId, Images, Location};
use crate::origin;
use crate::space::CUT_OFF;

/// One function at a place, and the line that it has reached there.
type Level = (Function, u32);

/// Resolves each place once for the whole run.
pub struct Symbols<'a> {
    images: &'a Images,
    readers: FxHashMap<ImageId, Reader>,
    /// The function with the code, then those inlined into it.
    resolved: FxHashMap<Location, Vec<Level>>,
}

struct Reader {
    name: String,
    /// By address: each function's start, size and symbol.
    symbols: Vec<(u64, u64, String)>,
    lines: Option<Loader>,
    is_stripped: bool,
}

impl Reader {
    fn new(image: &Image) -> Self {
        let name = image.name();
        let separate = separate_debug_file(image);
        let separate_bytes = separate.as_ref().and_then(|it| image::map(&File::open(it).ok()?));
        let (mut symbols, mut is_stripped) = (Vec::new(), true);
        for bytes in [image.bytes()].into_iter().chain(separate_bytes.as_deref()) {
            let Ok(elf) = object::File::parse(bytes) else { continue };
            is_stripped &= elf.symbols().next().is_none();
            let code = elf.symbols().chain(elf.dynamic_symbols());
            let code = code.filter(|it| it.kind() == SymbolKind::Text && it.is_definition());
            symbols.extend(
                code.filter_map(|it| Some((it.address(), it.size(), it.name().ok()?.into()))),
            );
        }
        // Of a function's aliases, the plainest.
        symbols.sort_by_key(|(start, size, name): &(u64, u64, String)| {
            (*start, *size == 0, name.starts_with('_'), name.len())
        });
        symbols.dedup_by_key(|(start, ..)| *start);
        // The lines of hidden libraries are not shown, and the C library's take long to unpack.
        let has_lines = origin::of_image(&name).is_none();
        let path = separate.or_else(|| image.current_path()).filter(|_| has_lines);
        Self { name, symbols, lines: path.and_then(|path| Loader::new(path).ok()), is_stripped }
    }

    /// The start and the name of the function that holds the address.
    fn symbol(&self, address: u64) -> Option<(u64, String)> {
        let after = self.symbols.partition_point(|(start, ..)| *start <= address);
        let (start, size, name) = &self.symbols[after.checked_sub(1)?];
        // Code in assembly may state no size.
        (address - start < *size || *size == 0 && !self.is_stripped)
            .then(|| (*start, demangle(name)))
    }

    /// The name, file and line of each function at the address, innermost first.
    fn lines_at(&self, address: u64) -> Vec<(Option<String>, String, u32)> {
        let mut levels = Vec::new();
        let mut frames = self.lines.as_ref().and_then(|lines| lines.find_frames(address).ok());
        while let Some(frame) = frames.as_mut().and_then(|frames| frames.next().ok()?) {
            let name = frame.function.and_then(|it| Some(demangle(&it.raw_name().ok()?)));
            let (file, line) = frame.location.map(|it| (it.file, it.line)).unwrap_or_default();
            levels.push((name, file.unwrap_or_default().to_owned(), line.unwrap_or(0)));
        }
        levels
    }

    fn resolve(&self, image: &Image, address: u64) -> Vec<Level> {
        let (mut levels, (start, symbol)) = (self.lines_at(address), self.symbol(address).unzip());
        let first_line = start.and_then(|start| self.lines_at(start).pop());
        // Bare line tables name a function without its module; its symbol has that.
        let (name, file, line) = levels.pop().unwrap_or_default();
        let first_line = first_line.filter(|it| it.1 == file).map_or(0, |(.., line)| line);
        levels.push((symbol.or(name), file, line));
        let level = |(name, file, line): (Option<String>, String, u32)| {
            let name = name.unwrap_or_else(|| match origin::of_image(&self.name) {
                Some(_) => format!("[{}]", self.name.trim_matches(['[', ']'])),
                None => {
                    format!("{}+{:#x}", self.name, image.function_start(address).unwrap_or(address))
                }
            });
            let name = origin::shown_name(name, &self.name);
            let origin = origin::of_function(&name, &file, &self.name);
            (Function { name, image: self.name.clone(), file, line: 0, origin }, line)
        };
        let mut levels: Vec<Level> = levels.into_iter().rev().map(level).collect();
        levels[0].0.line = first_line;
        levels
    }
}

/// Where distributions and `objcopy --add-gnu-debuglink` put what was stripped from an image.
fn separate_debug_file(image: &Image) -> Option<PathBuf> {
    let elf = object::File::parse(image.bytes()).ok()?;
    let by_id = elf.build_id().ok().flatten().and_then(|id| {
        let digits: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
        let (folder, file) = digits.split_at_checked(2)?;
        Some(PathBuf::from(format!("/usr/lib/debug/.build-id/{folder}/{file}.debug")))
    });
    let link = elf.gnu_debuglink().ok().flatten().and_then(|(name, _)| str::from_utf8(name).ok());
    let by_link = link.map(|name| image.path.with_file_name(name));
    by_id.into_iter().chain(by_link).find(|path| path.is_file() && *path != image.path)
}

impl<'a> Symbols<'a> {
    pub fn new(images: &'a Images) -> Self {
        Self { images, readers: FxHashMap::default(), resolved: FxHashMap::default() }
    }

    fn resolve(&mut self, location: Location) -> &[Level] {
        self.resolved.entry(location).or_insert_with(|| match location {
            Location::Code(image, address) => {
                let file = self.images.get(image);
                self.readers
                    .entry(image)
                    .or_insert_with(|| Reader::new(file))
                    .resolve(file, address)
            }
            Location::Named(name) => {
                // Hidden, it would make an inner function look like a thread's first.
                let origin = if location == CUT_OFF { Origin::Library } else { Origin::Runtime };
                let (name, [image, file]) = (name.into(), Default::default());
                vec![(Function { name, image, file, line: 0, origin }, 0)]
            }
        })
    }
}

/// Builds one process's tree of frames.
#[derive(Default)]
pub struct Tree {
    tables: Tables,
    functions: FxHashMap<Function, u32>,
    frames: FxHashMap<Frame, FrameId>,
    images: BTreeSet<ImageId>,
}

impl Tree {
    /// The innermost frame at `location`, when that is called from `caller`.
    pub fn add(
        &mut self,
        symbols: &mut Symbols,
        caller: Option<FrameId>,
        location: Location,
    ) -> FrameId {
        let Tables { functions, frames, .. } = &mut self.tables;
        let mut caller = caller;
        for (depth, (function, line)) in symbols.resolve(location).iter().enumerate() {
            let function = self.functions.get(function).copied().unwrap_or_else(|| {
                self.functions.insert(function.clone(), functions.len() as u32);
                functions.push(function.clone());
                functions.len() as u32 - 1
            });
            let frame = Frame { caller, function, line: *line, is_inlined: depth > 0 };
            caller = Some(*self.frames.entry(frame).or_insert_with(|| {
                frames.push(frame);
                FrameId(frames.len() as u32 - 1)
            }));
        }
        if let Location::Code(image, _) = location {
            self.images.insert(image);
        }
        caller.unwrap_or_default()
    }

    /// The tables, with a note if the symbols of `program` are missing.
    pub fn finish(mut self, symbols: &Symbols, program: Option<&str>) -> Tables {
        let mut readers = self.images.iter().filter_map(|image| symbols.readers.get(image));
        if let Some(program) = program
            && readers.any(|reader| reader.is_stripped && reader.name == program)
        {
            self.tables.notes.push(format!(
                "`{program}` is stripped, so its functions are shown as addresses. Install its debug \
                 symbols, or build it with `strip = false` and `debug = 1`, as `cargo rocinstr run` does."
            ));
        }
        self.tables
    }
}
