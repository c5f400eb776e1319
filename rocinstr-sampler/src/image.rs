//! The executables and libraries that the sampled processes map.

use std::fs::File;
use std::ops::{Deref, Range};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::gimli::{BaseAddresses, EhFrame, EhFrameHdr, NativeEndian, UnwindSection};
use framehop::ExplicitModuleSectionInfo;
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSegment};
use rustc_hash::FxHashMap;

/// The kernel's name for the library that it gives every process.
const VDSO: &str = "[vdso]";

/// An index into [`Images`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ImageId(u32);

/// A place in code, which means the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// An address as the image's own tables give it.
    Code(ImageId, u64),
    /// Something that has no address, such as `[kernel]`.
    Named(&'static str),
}

/// A part of a mapped file.
#[derive(Clone)]
pub struct Bytes(Arc<Mmap>, Range<usize>);

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

pub struct Image {
    pub path: PathBuf,
    /// Held from its first use, so that a rebuild during the run changes nothing.
    contents: Option<(File, Arc<Mmap>)>,
    /// Each segment's range in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    pub unwind_tables: ExplicitModuleSectionInfo<Bytes>,
}

impl Image {
    fn open(path: &Path) -> Self {
        let file = if path == Path::new(VDSO) { own_vdso() } else { File::open(path).ok() };
        let contents = file.and_then(|file| Some((Arc::new(map(&file)?), file)));
        let mut image = Self {
            path: path.to_owned(),
            contents: contents.map(|(bytes, file)| (file, bytes)),
            segments: Vec::new(),
            unwind_tables: ExplicitModuleSectionInfo {
                base_svma: 0,
                text_svma: None,
                text: None,
                stubs_svma: None,
                stub_helper_svma: None,
                got_svma: None,
                unwind_info: None,
                eh_frame_svma: None,
                eh_frame: None,
                eh_frame_hdr_svma: None,
                eh_frame_hdr: None,
                debug_frame: None,
                text_segment_svma: None,
                text_segment: None,
            },
        };
        let Some((_, bytes)) = &image.contents else { return image };
        let Ok(elf) = object::File::parse(&bytes[..]) else { return image };
        let segments = elf.segments().map(|it| (it.file_range(), it.address()));
        image.segments =
            segments.map(|((at, size), to)| (at..at.saturating_add(size), to)).collect();
        let addresses = |name| {
            let section = elf.section_by_name(name)?;
            Some(section.address()..section.address().checked_add(section.size())?)
        };
        let data = |name| {
            let (start, size) = elf.section_by_name(name)?.file_range()?;
            let range = start as usize..start.checked_add(size)? as usize;
            bytes.get(range.clone()).map(|_| Bytes(bytes.clone(), range))
        };
        let tables = &mut image.unwind_tables;
        (tables.text_svma, tables.got_svma) = (addresses(".text"), addresses(".got"));
        (tables.eh_frame_svma, tables.eh_frame) = (addresses(".eh_frame"), data(".eh_frame"));
        tables.eh_frame_hdr_svma = addresses(".eh_frame_hdr");
        tables.eh_frame_hdr = data(".eh_frame_hdr");
        image
    }

    /// Its file's name.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or(self.path.as_os_str()).to_string_lossy().into_owned()
    }

    pub fn bytes(&self) -> &[u8] {
        self.contents.as_ref().map_or(&[], |(_, bytes)| bytes)
    }

    /// A path that opens it, though it may have been replaced since.
    pub fn current_path(&self) -> Option<PathBuf> {
        let (file, _) = self.contents.as_ref()?;
        let is_there = identity(file.metadata().ok()) == identity(self.path.metadata().ok());
        // Split debug information is found from the true path.
        Some(if is_there { self.path.clone() } else { descriptor_path(file) })
    }

    /// Where the function that holds the address starts, by the tables that stripping leaves.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        let tables = &self.unwind_tables;
        let bases = BaseAddresses::default()
            .set_eh_frame(tables.eh_frame_svma.as_ref()?.start)
            .set_eh_frame_hdr(tables.eh_frame_hdr_svma.as_ref()?.start);
        let frames = EhFrame::new(tables.eh_frame.as_deref()?, NativeEndian);
        let index =
            EhFrameHdr::new(tables.eh_frame_hdr.as_deref()?, NativeEndian).parse(&bases, 8).ok()?;
        let entry =
            index.table()?.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset);
        Some(entry.ok()?.initial_address())
    }

    /// What must be taken from an address in a mapping of this part of the file to give the image's.
    pub fn bias(&self, start: u64, length: u64, offset: u64) -> u64 {
        // A mapping is whole pages, so it may also hold the ends of the segments on either side.
        let end = offset.saturating_add(length);
        let overlap =
            |range: &Range<u64>| range.end.min(end).saturating_sub(range.start.max(offset));
        let text = self.unwind_tables.text_svma.as_ref().map_or(0, |text| text.start);
        let segment = self.segments.iter().filter(|(range, _)| overlap(range) > 0).max_by_key(
            |(range, at)| (text.wrapping_sub(*at) < range.end - range.start, overlap(range)),
        );
        let shift = segment.map_or(0, |(range, address)| address.wrapping_sub(range.start));
        start.wrapping_sub(offset).wrapping_sub(shift)
    }
}

pub fn map(file: &File) -> Option<Mmap> {
    // SAFETY: linkers and package managers replace such a file, and do not write to it.
    unsafe { Mmap::map(file) }.ok()
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// A copy of this process's, which is the same as every other's.
fn own_vdso() -> Option<File> {
    use std::io::Write;
    let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
    let (range, _) = maps.lines().find(|line| line.ends_with(VDSO))?.split_once(' ')?;
    let (start, end) = range.split_once('-')?;
    let [start, end] = [start, end].map(|text| usize::from_str_radix(text, 16).ok());
    let first = std::ptr::with_exposed_provenance(start?);
    // SAFETY: the kernel keeps those pages mapped, readable and unchanged.
    let bytes = unsafe { std::slice::from_raw_parts::<u8>(first, end? - start?) };
    let mut file = tempfile::tempfile().ok()?;
    file.write_all(bytes).ok().map(|()| file)
}

type Identity = Option<(u64, u64, i64)>;

fn identity(metadata: Option<std::fs::Metadata>) -> Identity {
    metadata.map(|it| (it.ino(), it.size(), it.mtime_nsec()))
}

/// Each file is opened once, however many processes map it.
#[derive(Default)]
pub struct Images {
    all: Vec<Image>,
    known: FxHashMap<(PathBuf, Identity), ImageId>,
}

impl Images {
    pub fn open(&mut self, path: &Path) -> ImageId {
        *self.known.entry((path.to_owned(), identity(path.metadata().ok()))).or_insert_with(|| {
            self.all.push(Image::open(path));
            ImageId(self.all.len() as u32 - 1)
        })
    }

    pub fn get(&self, id: ImageId) -> &Image {
        &self.all[id.0 as usize]
    }
}
