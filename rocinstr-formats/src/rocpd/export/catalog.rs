//! A process's definitions, registered with the database as events come to need them.

use crate::rocpd::conventions::{self, Role};
use crate::rocpd::{self, *};
use crate::timeline::names;
use rocinstr_core::SiteKind;
use rocinstr_core::format::{self, Definition, Id};
use rocinstr_core::reader::{Cut, Nanos, Process, SiteId};
use rustc_hash::FxHashMap;

type Result<T> = std::result::Result<T, Error>;

/// The value in a map, made and put there if it is missing.
macro_rules! once {
    ($map:expr, $key:expr, $make:expr) => {
        match $map.get(&$key) {
            Some(&known) => Ok(known),
            None => {
                let made = $make;
                $map.insert($key, made);
                Ok(made)
            }
        }
    };
}

#[derive(Clone, Copy)]
pub struct Place {
    pub agent: AgentId,
    pub queue: QueueId,
    pub stream: StreamId,
}

pub struct Catalog<'a> {
    pub db: &'a mut Writer,
    process: &'a Process,
    pub id: ProcessId,
    pub host: AgentId,
    /// Each site's name and category.
    sites: Vec<Option<(StringId, StringId)>>,
    /// Each thread, and whether it has its name.
    threads: FxHashMap<u32, (ThreadId, bool)>,
    agents: FxHashMap<Id, AgentId>,
    places: FxHashMap<Id, Place>,
    code_objects: FxHashMap<Option<Id>, CodeObjectId>,
    kernels: FxHashMap<Id, KernelSymbolId>,
    copies: FxHashMap<Id, StringId>,
    tracks: FxHashMap<(ThreadId, Role), TrackId>,
    site_counters: FxHashMap<SiteId, CounterId>,
    hardware_counters: FxHashMap<(AgentId, String), CounterId>,
}

fn extdata(properties: &format::Properties) -> Json {
    properties.iter().cloned().collect()
}

impl<'a> Catalog<'a> {
    pub fn new(db: &'a mut Writer, process: &'a Process, cut: &Cut) -> Result<Self> {
        let info = &process.info;
        let machine_id = format!("{} {}", info.host, info.boot_id);
        let node = Node {
            machine_id: machine_id.trim_end(),
            hostname: Some(&info.host),
            system: Some("Linux"),
            ..Default::default()
        };
        let node = db.register_node(&node)?;
        let end = process.end.min(cut.to.unwrap_or(Nanos(u64::MAX)));
        let id = db.register_process(&rocpd::Process {
            node,
            pid: info.pid,
            parent_pid: Some(info.parent_pid),
            start: Some(process.first_seen.max(cut.from.unwrap_or_default()).min(end).0),
            end: Some(end.0),
            command: Some(&info.command.join(" ")),
            ..Default::default()
        })?;
        let host = Agent {
            process: id,
            processor: Processor::Cpu,
            name: Some("CPU"),
            ..Default::default()
        };
        let mut catalog = Self {
            host: db.register_agent(&host)?,
            db,
            process,
            id,
            sites: vec![None; process.sites.len()],
            threads: FxHashMap::default(),
            agents: FxHashMap::default(),
            places: FxHashMap::default(),
            code_objects: FxHashMap::default(),
            kernels: FxHashMap::default(),
            copies: FxHashMap::default(),
            tracks: FxHashMap::default(),
            site_counters: FxHashMap::default(),
            hardware_counters: FxHashMap::default(),
        };
        for (&id, definition) in &process.definitions {
            match definition {
                Definition::Device(_) => _ = catalog.agent(id)?,
                Definition::CodeObject(_) => _ = catalog.code_object(Some(id))?,
                _ => {}
            }
        }
        Ok(catalog)
    }

    /// A site's name and category.
    #[inline]
    pub fn site(&mut self, site: SiteId) -> Result<(StringId, StringId)> {
        let slot = &mut self.sites[site.0 as usize];
        if let Some(known) = *slot {
            return Ok(known);
        }
        let site = self.process.site(site);
        let category = if site.category.is_empty() { "rocinstr" } else { &site.category };
        Ok(*slot.insert((self.db.register_string(&site.name)?, self.db.register_string(category)?)))
    }

    /// A launch may mention a thread before the thread's own events give its name.
    pub fn thread(&mut self, tid: u32, name: Option<&str>) -> Result<ThreadId> {
        let id = match (self.threads.get(&tid), name) {
            (Some(&(id, _)), None) => return Ok(id),
            (Some(&(id, false)), Some(name)) => self.db.name_thread(id, name).map(|()| id)?,
            _ => self.db.register_thread(&Thread {
                process: self.id,
                tid: tid.into(),
                name,
                ..Default::default()
            })?,
        };
        self.threads.insert(tid, (id, name.is_some()));
        Ok(id)
    }

    pub fn agent(&mut self, device: Id) -> Result<AgentId> {
        once!(self.agents, device, {
            let known = self.process.device(device);
            let index = known.map_or(0, |it| it.index);
            self.db.register_agent(&Agent {
                process: self.id,
                // The host is agent 0.
                absolute_index: index.saturating_add(1),
                logical_index: index.saturating_add(1),
                type_index: index,
                name: known.map(|it| &*it.architecture),
                vendor: known.map(format::Device::vendor_name),
                product: known.map(|it| &*it.name),
                extdata: known.map(|it| extdata(&it.properties)).as_ref(),
                ..Default::default()
            })?
        })
    }

    /// A journal has one line of work where rocpd has a queue and a stream, so it is both.
    pub fn place(&mut self, queue: Id) -> Result<Place> {
        once!(self.places, queue, {
            let known = self.process.queue(queue);
            let (process, name) = (self.id, known.map(|it| &*it.name));
            Place {
                agent: self.agent(known.map_or_else(Id::default, |it| it.device))?,
                queue: self.db.register_queue(&Queue { process, name, extdata: None })?,
                stream: self.db.register_stream(&Stream { process, name, extdata: None })?,
            }
        })
    }

    /// Every kernel needs one, so those whose module is not known share an empty one.
    fn code_object(&mut self, id: Option<Id>) -> Result<CodeObjectId> {
        once!(self.code_objects, id, {
            let mut object = CodeObject { process: self.id, ..Default::default() };
            if let Some(Definition::CodeObject(it)) =
                id.and_then(|id| self.process.definitions.get(&id))
            {
                object.agent = it.device.map(|device| self.agent(device)).transpose()?;
                object.uri = Some(&it.uri);
                object.storage =
                    Some(if it.uri.starts_with("file:") { Storage::File } else { Storage::Memory });
                (object.load_base, object.load_size, object.load_delta) =
                    (Some(it.base), Some(it.size), Some(it.delta));
            }
            self.db.register_code_object(&object)?
        })
    }

    pub fn kernel(&mut self, operation: Id) -> Result<KernelSymbolId> {
        once!(self.kernels, operation, {
            let (known, shown) =
                (self.process.operation(operation), self.process.operation_name(operation));
            let number =
                |key| known?.properties.iter().find(|(name, _)| name == key)?.1.parse().ok();
            let [kernarg_size, arch_vgpr_count, sgpr_count, accum_vgpr_count] =
                conventions::KERNEL_PROPERTIES.map(number);
            let mut extdata = extdata(known.map_or(&Vec::new(), |it| &it.properties));
            extdata["formatted_kernel_name"] = shown.as_str().into();
            extdata["demangled_kernel_name"] = shown.as_str().into();
            extdata["truncated_kernel_name"] = rocinstr_core::symbol::short_name(&shown).into();
            let code_object = self.code_object(known.and_then(|it| it.code_object))?;
            self.db.register_kernel_symbol(&KernelSymbol {
                code_object,
                name: known.map_or(&shown, |it| &it.name),
                display_name: Some(&shown),
                kernarg_size,
                arch_vgpr_count,
                sgpr_count,
                accum_vgpr_count,
                extdata: Some(&extdata),
                ..Default::default()
            })?
        })
    }

    pub fn copy_name(&mut self, operation: Id) -> Result<StringId> {
        once!(self.copies, operation, {
            self.db
                .register_string(&conventions::copy_name(&self.process.operation_name(operation)))?
        })
    }

    pub fn track(&mut self, thread: ThreadId, role: Role) -> Result<TrackId> {
        once!(self.tracks, (thread, role), {
            let name = match role {
                Role::Site(site) | Role::Future(site) => self.site(SiteId(site as u32))?.0,
                Role::Launch => self.db.register_string(names::LAUNCH)?,
                Role::Stack => self.db.register_string("stack samples")?,
                Role::Gap => self.db.register_string(names::GAP)?,
            };
            let extdata = serde_json::to_value(role).ok();
            self.db.register_track(&Track {
                process: self.id,
                thread: Some(thread),
                name,
                extdata: extdata.as_ref(),
            })?
        })
    }

    /// The definition of a `counter!` or a metric. Its `event_code` is its site's index.
    pub fn site_counter(&mut self, site: SiteId) -> Result<CounterId> {
        once!(self.site_counters, site, {
            let it = self.process.site(site);
            self.db.register_counter(&Counter {
                process: self.id,
                agent: Some(self.host),
                target: Some(Processor::Cpu),
                name: &it.name,
                event_code: Some(site.0),
                component: Some("rocinstr"),
                units: &it.unit,
                value_type: if it.kind == SiteKind::Metric {
                    ValueType::Relative
                } else {
                    ValueType::Absolute
                },
                ..Default::default()
            })?
        })
    }

    pub fn hardware_counter(&mut self, agent: AgentId, it: &format::Counter) -> Result<CounterId> {
        once!(self.hardware_counters, (agent, it.name.clone()), {
            self.db.register_counter(&Counter {
                process: self.id,
                agent: Some(agent),
                target: Some(Processor::Gpu),
                name: &it.name,
                description: Some(&it.description),
                units: &it.unit,
                ..Default::default()
            })?
        })
    }
}
