//! A database's entities as a journal's sites and definitions.

use super::source::{Counter, Entities, Line, Link, follow};
use crate::reduction::reduction;
use crate::rocpd::conventions::{self, Provenance};
use rocinstr_core::format::{self, Definition, Id, OperationKind, Reduce, SiteDefinition, Vendor};
use rocinstr_core::writer::Journal;
use rocinstr_core::{Site, SiteInfo, SiteKind};
use rustc_hash::FxHashMap;

/// Parts of the names of the calls that block until a device or a peer catches up.
const WAITS: [&str; 3] = ["Synchronize", "hsa_signal_wait", "hsa_amd_signal_wait"];

pub struct Definitions<'a> {
    journal: &'static Journal,
    entities: &'a Entities,
    /// Another tool wrote it.
    is_foreign: bool,
    /// The sites of the [`Provenance`], if there is one.
    declared: Vec<&'static Site>,
    /// The others, by kind, name, category and the names of their fields.
    guessed: FxHashMap<Vec<u8>, &'static Site>,
    /// Room for such a key, so that finding a site allocates nothing.
    key: Vec<u8>,
    known: FxHashMap<Key, Id>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Device(Link),
    Queue(Line),
    CodeObject(Link),
    Kernel(Link),
    Copy(Link),
    Counter(i64),
}

/// A journal knows a site by its address for as long as the process lives.
fn leak(site: &SiteDefinition) -> &'static Site {
    let text = |text: &str| &*text.to_owned().leak();
    let fields: Vec<_> = (0..).map_while(|index| site.fields.get(index)).map(text).collect();
    Box::leak(Box::new(Site::new(SiteInfo {
        category: text(&site.category),
        file: text(&site.file),
        line: site.line,
        unit: text(&site.unit),
        fields: fields.leak(),
        ..SiteInfo::new(site.kind, text(&site.name))
    })))
}

/// `rocprofv3` writes categories such as `HIP_RUNTIME_API`, and `rocprof-sys` as `rocm_hip_api`.
fn has_word(category: &str, word: &str) -> bool {
    category.contains('_') && category.split('_').any(|it| it.eq_ignore_ascii_case(word))
}

/// Whether a region of another tool's is something that AMD's kernel driver did, such as a page
/// fault, a migration or the eviction of a queue. It is no call, and nests with none.
pub fn is_driver_event(category: &str) -> bool {
    has_word(category, "KFD")
}

/// What a region of another tool's is, by AMD's names.
pub fn kind_of_region(name: &str, category: &str) -> SiteKind {
    let is_runtime = has_word(category, "API") && !has_word(category, "MARKER");
    let is_plain_copy = name.starts_with("hipMemcpy") && !name.contains("Async");
    match is_runtime {
        true if is_plain_copy || WAITS.iter().any(|wait| name.contains(wait)) => SiteKind::Wait,
        true => SiteKind::Api,
        false => SiteKind::Span,
    }
}

impl<'a> Definitions<'a> {
    pub fn new(
        journal: &'static Journal,
        entities: &'a Entities,
        provenance: Option<&Provenance>,
    ) -> Self {
        let declared: Vec<_> = provenance.iter().flat_map(|it| &it.sites).map(leak).collect();
        // Defined even if no event follows, so that those never hit are known.
        declared.iter().for_each(|site| _ = journal.site(site));
        Self {
            journal,
            entities,
            is_foreign: provenance.is_none(),
            declared,
            guessed: FxHashMap::default(),
            key: Vec::new(),
            known: FxHashMap::default(),
        }
    }

    pub fn declared(&self, index: usize) -> Option<&'static Site> {
        self.declared.get(index).copied()
    }

    pub fn guessed<'f>(
        &mut self,
        kind: SiteKind,
        name: &str,
        category: &str,
        unit: &str,
        fields: impl Iterator<Item = &'f str> + Clone,
    ) -> &'static Site {
        self.key.clear();
        self.key.push(kind as u8);
        let mut add = |text: &str| {
            self.key.extend_from_slice(text.as_bytes());
            // No text has this byte.
            self.key.push(0xff);
        };
        add(name);
        add(category);
        fields.clone().for_each(add);
        if let Some(site) = self.guessed.get(&self.key) {
            return site;
        }
        let (name, category, unit) = (name.into(), category.into(), unit.into());
        let fields = Vec::from_iter(fields.map(String::from)).into();
        let site =
            leak(&SiteDefinition { kind, name, category, file: "".into(), line: 0, unit, fields });
        self.guessed.insert(self.key.clone(), site);
        site
    }

    /// The site of a counter that is read on the host.
    pub fn value(&mut self, kind: SiteKind, counter: i64) -> Option<&'static Site> {
        let it = self.entities.counters.get(&counter)?;
        let declared = self.declared(it.code).filter(|site| site.name() == it.name);
        Some(declared.unwrap_or_else(|| self.guessed(kind, &it.name, "", &it.unit, [].into_iter())))
    }

    fn once(
        &mut self,
        key: Key,
        describe: impl FnOnce(&mut Self) -> Option<Definition<'static>>,
    ) -> Option<Id> {
        if let Some(&id) = self.known.get(&key) {
            return Some(id);
        }
        let definition = describe(self)?;
        let id = self.journal.define(&definition)?;
        self.known.insert(key, id);
        Some(id)
    }

    /// `None` for a CPU.
    pub fn device(&mut self, agent: Link) -> Option<Id> {
        self.once(Key::Device(agent), |it| {
            let agent = follow(&it.entities.agents, agent).filter(|agent| agent.is_gpu)?;
            let device = format::Device {
                vendor: Vendor::Amd,
                index: agent.index,
                name: if agent.product.is_empty() { &agent.architecture } else { &agent.product }
                    .clone(),
                architecture: agent.architecture.clone(),
                properties: agent.properties.clone().into_iter().collect(),
            };
            // The format is AMD's own, and a database need not name its vendor.
            Some(Definition::Device(if agent.vendor.is_empty() {
                device
            } else {
                device.made_by(&agent.vendor)
            }))
        })
    }

    pub fn queue(&mut self, line: Line) -> Id {
        let id = self.once(Key::Queue(line), |it| {
            let stream = follow(&it.entities.streams, line.stream);
            // Without HIP's calls, rocprofv3 gives everything to stream 0.
            let queue =
                follow(&it.entities.queues, line.queue).filter(|_| line.stream.unwrap_or(0) == 0);
            Some(Definition::Queue(format::Queue {
                device: it.device(line.agent).unwrap_or_default(),
                number: line.queue.or(line.stream).unwrap_or(0) as u64,
                name: queue.or(stream).map_or("queue", String::as_str).to_owned(),
            }))
        });
        id.unwrap_or_default()
    }

    pub fn kernel(&mut self, kernel: Link) -> Id {
        let id = self.once(Key::Kernel(kernel), |it| {
            let kernel = follow(&it.entities.kernels, kernel)?;
            let object = kernel.code_object;
            let code_object = it.once(Key::CodeObject(object), |it| {
                let object = follow(&it.entities.code_objects, object)
                    .filter(|object| !object.uri.is_empty())?;
                let (uri, base, size, delta) =
                    (object.uri.clone(), object.base, object.size, object.delta);
                Some(Definition::CodeObject(format::CodeObject {
                    device: it.device(object.agent),
                    uri,
                    base,
                    size,
                    delta,
                }))
            });
            let properties = (conventions::KERNEL_PROPERTIES.into_iter().zip(kernel.properties))
                .filter_map(|(name, value)| Some((name.into(), value?.to_string())));
            Some(Definition::Operation(format::Operation {
                name: kernel.symbol.clone(),
                code_object,
                properties: properties.collect(),
                ..Default::default()
            }))
        });
        id.unwrap_or_default()
    }

    pub fn copy(&mut self, name: Link) -> Id {
        let id = self.once(Key::Copy(name), |it| {
            let name = conventions::copy_words(it.entities.string(name));
            let kind = if name == "fill" { OperationKind::Fill } else { OperationKind::Copy };
            Some(Definition::Operation(format::Operation { kind, name, ..Default::default() }))
        });
        id.unwrap_or_default()
    }

    /// How a dispatch's rows of a counter, one for each hardware unit, make one value.
    pub fn reduce(&self, counter: i64) -> Reduce {
        // Our own databases have several rows only for a counter that adds up.
        let counter = self.entities.counters.get(&counter).filter(|_| self.is_foreign);
        counter.map_or(Reduce::Sum, |Counter { name, block, expression, .. }| {
            let is_unstated = block.is_empty() && expression.is_empty();
            let block = name.split('_').next().filter(|_| is_unstated).unwrap_or(block);
            reduction(name, block, expression)
        })
    }

    pub fn hardware_counter(&mut self, counter: i64) -> Option<Id> {
        let reduce = self.reduce(counter);
        self.once(Key::Counter(counter), |it| {
            let it = it.entities.counters.get(&counter)?;
            let (name, description, unit) =
                (it.name.clone(), it.description.clone(), it.unit.clone());
            Some(Definition::HardwareCounter(format::Counter {
                name,
                description,
                unit,
                reduce,
                ..Default::default()
            }))
        })
    }
}
