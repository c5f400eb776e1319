//! Stores the memory around one launch: all that is on its device, and the host memory it can
//! reach.

use super::address_range::{AddressRange, Chunk, chunks_of};
use super::descriptor::{Kind, Launch, Region};
use super::device::{Allocation, BATCH, Memory, Residence, Scene, Subject};
use super::digest::Digest;
use super::error::{Result, refuse};
use super::packs::Packs;
use super::parallel;
use super::pointers::Targets;
use super::scan::{self, Scanner};
use super::store::Keep;
use std::collections::HashSet;

/// What a process remembers from one capture to the next.
pub(crate) struct Archive {
    pub packs: Packs,
    scanner: Scanner,
    /// The chunks that held a pointer when they were stored. Only these need a second look.
    with_pointers: HashSet<Digest>,
}

enum Role {
    Allocation(Residence),
    Global(String),
}

struct Place {
    span: AddressRange,
    role: Role,
    /// Empty unless the place is part of the capture.
    table: Vec<Digest>,
}

impl Place {
    fn kind(&self) -> Option<Kind> {
        match &self.role {
            Role::Global(name) => Some(Kind::Global(name.clone())),
            Role::Allocation(Residence::Device) => Some(Kind::Device),
            Role::Allocation(Residence::Host) if !self.table.is_empty() => Some(Kind::Host),
            Role::Allocation(_) => None,
        }
    }
}

/// The places of one capture, in order of address.
pub(crate) struct Snapshot {
    places: Vec<Place>,
    targets: Targets,
}

impl Snapshot {
    fn lay_out(scene: &Scene, subject: &mut dyn Subject) -> Result<Self> {
        let place = |span, role| Place { span, role, table: Vec::new() };
        let allocated = |found: &Allocation| place(found.span, Role::Allocation(found.residence));
        let mut places: Vec<_> = scene.allocations.iter().map(allocated).collect();
        let globals = scene.globals.iter();
        places.extend(globals.map(|(name, span)| place(*span, Role::Global(name.clone()))));
        for (_, word) in scene.launch.words() {
            if !places.iter().any(|place| place.span.contains(word)) {
                places.extend(subject.identify(word).as_ref().map(allocated));
            }
        }
        places.retain(|place| place.span.size > 0);
        places.sort_by_key(|place| place.span);
        // Two symbols may name one variable.
        places.dedup_by_key(|place| place.span);
        if let Some([_, second]) =
            places.array_windows().find(|[a, b]| a.span.end() > b.span.address)
        {
            refuse!("two allocations overlap at {:#x}", second.span.address);
        }
        let targets = Targets::new(places.iter().map(|place| place.span));
        Ok(Self { places, targets })
    }

    fn indexes(&self, wanted: impl Fn(Kind) -> bool) -> Vec<usize> {
        (0..self.places.len()).filter(|&i| self.places[i].kind().is_some_and(&wanted)).collect()
    }
}

impl Archive {
    pub fn new(packs: Packs) -> Self {
        Self { packs, scanner: Scanner::default(), with_pointers: HashSet::new() }
    }

    /// Stores memory as it is before the launch.
    pub fn before(
        &mut self,
        scene: &Scene,
        subject: &mut dyn Subject,
    ) -> Result<(Snapshot, Vec<Region>)> {
        let mut snapshot = Snapshot::lay_out(scene, subject)?;
        let memory = subject.memory()?;
        let resident = snapshot.indexes(|_| true);
        self.store(&mut snapshot, &resident, memory)?;
        self.follow_pointers(&mut snapshot, &scene.launch, memory)?;
        let mut regions = Vec::new();
        for place in &snapshot.places {
            if let Some(kind) = place.kind() {
                let AddressRange { address, size } = place.span;
                let before = self.packs.keep_table(&place.table)?;
                regions.push(Region { kind, address, size, before, after: None });
            }
        }
        Ok((snapshot, regions))
    }

    /// Stores what the launch changed.
    pub fn after(
        &mut self,
        mut snapshot: Snapshot,
        regions: &mut [Region],
        memory: &mut dyn Memory,
    ) -> Result<()> {
        for on_host in [false, true] {
            let indexes = snapshot.indexes(|kind| (kind == Kind::Host) == on_host);
            self.store(&mut snapshot, &indexes, memory)?;
        }
        for (index, region) in snapshot.indexes(|_| true).into_iter().zip(regions) {
            let after = self.packs.keep_table(&snapshot.places[index].table)?;
            region.after = (after != region.before).then_some(after);
        }
        Ok(())
    }

    /// Stores the places at `indexes`, which are all on the host or all on the device.
    fn store(
        &mut self,
        snapshot: &mut Snapshot,
        indexes: &[usize],
        memory: &mut dyn Memory,
    ) -> Result<()> {
        let Snapshot { places, targets } = snapshot;
        let chunks = chunks_of(indexes.iter().map(|&i| places[i].span));
        let keep = &mut |batch: &[(Digest, &[u8])]| {
            let shares = batch.chunks(parallel::share(batch.len())).collect();
            let pointing = parallel::map(shares, |share: &[(Digest, &[u8])]| {
                let points = |chunk: &&(_, _)| targets.pointed_at(chunk.1).next().is_some();
                share.iter().filter(points).map(|chunk| chunk.0).collect::<Vec<_>>()
            });
            self.with_pointers.extend(pointing.into_iter().flatten());
            self.packs.keep(batch)
        };
        let digests = match indexes.first().map(|&i| &places[i].role) {
            None => return Ok(()),
            // A kernel that read managed memory would move its pages.
            Some(Role::Allocation(Residence::Host)) => scan::download(memory, &chunks, keep)?,
            Some(_) => self.scanner.scan(memory, &chunks, keep)?,
        };
        let mut digests = digests.into_iter();
        for &index in indexes {
            let place = &mut places[index];
            place.table = digests.by_ref().take(place.span.chunk_count()).collect();
        }
        Ok(())
    }

    /// Walks from the arguments and the globals to all that the kernel can reach. Host memory on
    /// the way is stored; memory that would be wrong at replay ends the capture.
    fn follow_pointers(
        &mut self,
        snapshot: &mut Snapshot,
        launch: &Launch,
        memory: &mut dyn Memory,
    ) -> Result<()> {
        let mut reached = vec![false; snapshot.places.len()];
        let mut next = snapshot.indexes(|kind| matches!(kind, Kind::Global(_)));
        next.extend(launch.words().filter_map(|(_, word)| snapshot.targets.find(word)));
        while let Some(index) = next.pop() {
            if std::mem::replace(&mut reached[index], true) {
                continue;
            }
            let span = snapshot.places[index].span;
            match snapshot.places[index].role {
                Role::Allocation(Residence::Foreign(what)) => {
                    refuse!("it can reach {what}, at {:#x}", span.address)
                }
                Role::Allocation(Residence::Host) => self.store(snapshot, &[index], memory)?,
                _ => {}
            }
            let chunks = span.chunks().zip(&snapshot.places[index].table);
            let pointing = chunks.filter(|(_, digest)| self.with_pointers.contains(digest));
            let pointing: Vec<_> =
                pointing.map(|(span, _)| Chunk { span, region: index }).collect();
            let mut found = HashSet::new();
            for batch in pointing.chunks(BATCH) {
                for bytes in scan::read(memory, batch)? {
                    found.extend(snapshot.targets.pointed_at(bytes));
                }
            }
            for &target in &found {
                if let Role::Global(name) = &snapshot.places[target].role {
                    refuse!(
                        "memory at {:#x} holds the address of the device global {name}, which \
                         moves at replay",
                        span.address
                    );
                }
            }
            next.extend(found);
        }
        Ok(())
    }
}
