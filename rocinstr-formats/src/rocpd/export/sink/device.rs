//! The rows of launches, device work and memory.

use super::{Result, RocpdSink, number};
use crate::rocpd::conventions::{Flags, Role};
use crate::rocpd::*;
use rocinstr_core::format::{OperationKind, Reduce};
use rocinstr_core::reader::{Launch, Memory, Owner, PathId, Work};

fn owner_number(launch: Option<Launch>) -> u64 {
    match launch {
        Some(Launch { owner: Owner::Path(path), .. }) => number(path),
        _ => 0,
    }
}

impl RocpdSink<'_> {
    /// The stack id of a launch, whose sample is written once.
    fn launch(&mut self, launch: Launch, thread: ThreadId) -> Result<u64> {
        let (stack_id, is_new) =
            self.arrows.of(launch.tid, (launch.at, launch.stack), || *self.last_stack_id + 1);
        if !is_new {
            return Ok(stack_id);
        }
        *self.last_stack_id = stack_id;
        let track = self.catalog.track(thread, Role::Launch)?;
        let call_stack = self.call_stack_of(launch);
        let event = Event {
            category: Some(self.categories[0]),
            call_stack: call_stack.as_ref(),
            stack_id,
            correlation_id: self.launcher(launch).map_or(0, number),
            ..Default::default()
        };
        self.catalog.db.insert_sample(&Sample { track, time: launch.at.0, event })?;
        Ok(stack_id)
    }

    /// The path that made a launch, without the spans that a graph's node was captured in.
    fn launcher(&self, launch: Launch) -> Option<PathId> {
        let Owner::Path(path) = launch.owner else { return None };
        let mut callers = std::iter::successors(Some(path), |it| self.process.path(*it).parent);
        callers.find(|it| !self.process.path(*it).in_graph)
    }

    pub(super) fn thread_of(&mut self, launch: Option<Launch>) -> Result<ThreadId> {
        self.catalog.thread(launch.map_or(self.process.info.pid, |launch| launch.tid), None)
    }

    /// The name of the innermost annotation around a launch.
    fn region_of(&mut self, launch: Option<Launch>) -> Result<Option<StringId>> {
        let Some(Launch { owner: Owner::Path(path), .. }) = launch else { return Ok(None) };
        let mut sites = self.process.callers(path).map(|path| path.site);
        let site = sites.find(|&site| self.process.site(site).kind.is_annotation());
        site.map(|site| Ok(self.catalog.site(site)?.0)).transpose()
    }

    pub(super) fn write_work(&mut self, work: &Work) -> Result {
        let (thread, place) = (self.thread_of(work.launch)?, self.catalog.place(work.queue)?);
        let known = work.launch.filter(|launch| launch.owner != Owner::Unknown);
        let stack_id = known.map_or(Ok(0), |launch| self.launch(launch, thread))?;
        let (region, start, end) = (self.region_of(work.launch)?, work.start.0, work.end.0);
        let inferred = work.launch.is_some_and(|it| self.process.is_inferred(it.owner));
        let extdata = Flags { counted: work.counted, inferred, ..Flags::default() }.extdata();
        let event = |category| Event {
            category: Some(category),
            stack_id,
            parent_stack_id: stack_id,
            correlation_id: owner_number(work.launch),
            extdata: extdata.as_ref(),
            ..Default::default()
        };
        if let Some(copy) =
            self.process.operation(work.operation).filter(|it| it.kind != OperationKind::Kernel)
        {
            let side = |is_host| if is_host { self.catalog.host } else { place.agent };
            let (source, destination) =
                (side(copy.name.contains("host to")), side(copy.name.ends_with("to host")));
            let name = self.catalog.copy_name(work.operation)?;
            self.catalog.db.insert_memory_copy(&MemoryCopy {
                thread,
                name,
                start,
                end,
                source,
                destination,
                size: work.bytes,
                queue: Some(place.queue),
                stream: Some(place.stream),
                region,
                event: event(self.categories[1]),
                ..Default::default()
            })?;
            return Ok(());
        }
        let kernel = self.catalog.kernel(work.operation)?;
        let dispatch = self.catalog.db.insert_kernel_dispatch(&KernelDispatch {
            thread,
            agent: place.agent,
            kernel,
            queue: place.queue,
            stream: place.stream,
            start,
            end,
            workgroup: work.block,
            grid: [0, 1, 2].map(|axis| u64::from(work.grid[axis]) * u64::from(work.block[axis])),
            private_segment_size: Some(work.scratch_bytes),
            group_segment_size: Some(work.shared_bytes),
            region,
            event: event(self.categories[0]),
        })?;
        for reading in self.counted.take(work).into_iter().flat_map(|counted| counted.readings) {
            let counter = self.catalog.hardware_counter(place.agent, &reading.counter)?;
            // The views add a counter's rows up, so only one that sums gets a row for each unit.
            let values = if reading.counter.reduce == Reduce::Sum {
                reading.values
            } else {
                vec![reading.value()]
            };
            for value in values.into_iter().filter(|value| !value.is_nan()) {
                self.catalog.db.insert_counter_value(dispatch, counter, value)?;
            }
        }
        Ok(())
    }

    pub(super) fn write_memory(&mut self, memory: &Memory) -> Result {
        let allocation = MemoryAllocation {
            thread: self.thread_of(memory.launch)?,
            agent: Some(
                memory.device.map_or(Ok(self.catalog.host), |device| self.catalog.agent(device))?,
            ),
            action: if memory.freed { MemoryAction::Free } else { MemoryAction::Allocate },
            start: memory.at.0,
            end: memory.at.0,
            address: Some(memory.address),
            size: memory.bytes,
            event: Event {
                category: Some(self.categories[2]),
                stack_id: self.next_stack_id(),
                correlation_id: owner_number(memory.launch),
                ..Default::default()
            },
            ..Default::default()
        };
        self.catalog.db.insert_memory_allocation(&allocation).map(drop)
    }
}
