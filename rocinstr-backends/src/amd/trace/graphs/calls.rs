//! What each of HIP's calls does to the graphs that we know.
//!
//! HIP shows a call's arguments as the struct for it in `hip_prof_str.h`: a word for each argument,
//! and after each pointer, room for what it points to.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, ThreadId};

use rocinstr_core::format::OperationKind;
use rocinstr_core::recorder;

use super::book::{Book, Node};
use super::plan::Task;
use super::queries::{Handle, Hip, Kind, Queries};
use super::run;
use crate::amd::sys::hip_graphs::{self as hip, CopyNode, FillNode, KernelNode};
use crate::amd::trace::held;

/// `hipStreamPerThread`, which is also what a null stream means to the calls that end in `_spt`.
const PER_THREAD: Handle = 2;

static BOOK: Mutex<Book> = Mutex::new(Book::new());
/// The streams that are being captured. A thread's own stream comes with the thread.
static CAPTURES: Mutex<Vec<Capture>> = Mutex::new(Vec::new());
/// Whatever orders a call on a stream after the start of its capture orders it after this is set.
static IS_CAPTURING: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq)]
struct Capture {
    stream: Handle,
    thread: Option<ThreadId>,
    graph: Handle,
}

/// Where a call gives the size of a copy.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Size {
    InWord(usize),
    /// It has rows, so HIP can be asked.
    InNode,
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Call {
    /// On a stream that is being captured, it adds a node.
    Enqueue(Size),
    BeginCapture {
        is_new_graph: bool,
    },
    /// It may draw a stream into a capture.
    WaitEvent,
    EndCapture,
    Create,
    Clone,
    Destroy,
    /// With the kind of node, if the call's name gives it.
    Add(Option<Kind>, Size),
    DestroyNode,
    SetCopy(Size),
    Instantiate,
    Update,
    /// Changes a node of an instance.
    Set(Option<Kind>, Size),
    SetEnabled,
    DestroyInstance,
    Launch,
}

impl Call {
    pub fn named(name: &str) -> Option<Self> {
        let name = name.strip_prefix("hip")?;
        let is_flat = name.ends_with("1D") || name.contains("Symbol");
        // The driver's calls take other structs.
        let otherwise = if name.starts_with("Drv") { Size::Unknown } else { Size::InNode };
        let size = |word| if is_flat { Size::InWord(word) } else { otherwise };
        let kinds = [
            ("Kernel", Kind::Kernel),
            ("Memcpy", Kind::Copy),
            ("Memset", Kind::Fill),
            ("Child", Kind::Child),
        ];
        let kind = kinds.into_iter().find(|(word, _)| name.contains(word)).map(|it| it.1);
        Some(match name.trim_start_matches("Drv").strip_prefix("Graph") {
            Some("Create") => Self::Create,
            Some("Clone") => Self::Clone,
            Some("Destroy") => Self::Destroy,
            Some("DestroyNode") => Self::DestroyNode,
            Some("Launch") => Self::Launch,
            Some("ExecUpdate") => Self::Update,
            Some("ExecDestroy") => Self::DestroyInstance,
            Some("NodeSetEnabled") => Self::SetEnabled,
            Some("AddNode") => Self::Add(None, Size::InNode),
            Some("ExecNodeSetParams") => Self::Set(None, Size::Unknown),
            Some("NodeSetParams") => Self::SetCopy(Size::InNode),
            Some(rest) if rest.starts_with("Instantiate") => Self::Instantiate,
            Some(rest) if rest.starts_with("Add") => Self::Add(Some(kind?), size(8)),
            Some(rest) if rest.starts_with("Exec") && rest.contains("SetParams") => {
                Self::Set(Some(kind?), size(4))
            }
            Some(rest) if rest.starts_with("MemcpyNodeSetParams") => Self::SetCopy(size(3)),
            Some(_) => return None,
            None => match name {
                "StreamBeginCapture" => Self::BeginCapture { is_new_graph: true },
                "StreamBeginCaptureToGraph" => Self::BeginCapture { is_new_graph: false },
                "StreamWaitEvent" => Self::WaitEvent,
                "StreamEndCapture" => Self::EndCapture,
                "MemcpyAsync"
                | "MemcpyDtoDAsync"
                | "MemcpyDtoHAsync"
                | "MemcpyHtoDAsync"
                | "MemcpyFromSymbolAsync"
                | "MemcpyToSymbolAsync" => Self::Enqueue(Size::InWord(2)),
                _ if name.contains("2D") || name.contains("3D") => {
                    name.ends_with("Async").then_some(Self::Enqueue(Size::InNode))?
                }
                _ if name.contains("Launch") || name.ends_with("Async") => {
                    Self::Enqueue(Size::Unknown)
                }
                _ => return None,
            },
        })
    }

    #[inline]
    pub fn is_wanted(self) -> bool {
        !matches!(self, Self::Enqueue(_) | Self::WaitEvent) || IS_CAPTURING.load(Relaxed)
    }

    /// Before the call. Gives what [`Call::exit`] needs.
    ///
    /// # Safety
    /// `words` are this call's arguments.
    pub unsafe fn enter(self, words: &[usize]) -> usize {
        let book = || held(BOOK.lock());
        match self {
            // Afterwards, another thread may have been given the same address.
            Self::Destroy => book().destroy(words[0]),
            Self::DestroyNode => book().destroy_node(words[0]),
            Self::DestroyInstance => book().destroy_instance(words[0]),
            Self::Launch => run::begin(book().instance(words[0]).map(|it| it.prepared())),
            Self::Create | Self::Clone | Self::Add(..) | Self::Instantiate => {
                // SAFETY: their first argument is where the result goes.
                return unsafe { read(words[0]) };
            }
            _ => {}
        }
        0
    }

    /// After the call.
    ///
    /// # Safety
    /// As for [`Call::enter`].
    pub unsafe fn exit(self, hip: &Hip, words: &[usize], before: usize) {
        match self {
            Self::Launch => run::end(),
            Self::Destroy | Self::DestroyNode | Self::DestroyInstance => {}
            Self::Enqueue(size) => enqueue(hip, words, size),
            Self::BeginCapture { is_new_graph } => {
                join_capture(hip, words[0].max(PER_THREAD), is_new_graph)
            }
            Self::WaitEvent => join_capture(hip, words[0].max(PER_THREAD), false),
            Self::EndCapture => {
                // SAFETY: the second argument is where the graph goes.
                end_capture(hip, words[0].max(PER_THREAD), unsafe { read(words[1]) })
            }
            Self::Create | Self::Clone | Self::Add(..) | Self::Instantiate => {
                // SAFETY: as in `enter`.
                unsafe { self.make(hip, words, (before, read(words[0]))) }
            }
            _ => {
                // SAFETY: the caller's promise.
                hip.ask(|it, is_clean| unsafe { self.change(hip, it, words, is_clean) });
            }
        }
    }

    /// For the calls that write a handle, given what was there before and after.
    unsafe fn make(self, hip: &Hip, words: &[usize], (before, made): (Handle, Handle)) {
        let has_succeeded = |_: &Queries, is_clean| is_clean || hip.keeps_errors && made != before;
        if made == 0 || hip.ask(has_succeeded) != Some(true) {
            return;
        }
        let graph = words[2];
        match self {
            Self::Create => held(BOOK.lock()).create(made),
            Self::Clone => _ = hip.ask(|it, _| held(BOOK.lock()).clone_graph(it, graph, made)),
            Self::Instantiate => {
                _ = hip.ask(|it, _| held(BOOK.lock()).instantiate(it, made, graph))
            }
            Self::Add(Some(Kind::Child), _) => add_child(hip, graph, made, words[6]),
            Self::Add(Some(kind), size) => add_work(hip, (graph, made), kind, words, size),
            Self::Add(None, size) => match hip.ask(|queries, _| queries.kind(made)) {
                Some(Kind::Child) => {
                    // SAFETY: the parameters of a child start with its graph.
                    add_child(hip, graph, made, unsafe { read(words[6] + hip::NODE_PARAMETERS) })
                }
                kind => add_work(hip, (graph, made), kind.unwrap_or(Kind::Other), words, size),
            },
            _ => {}
        }
    }

    /// For the calls that change a node or an instance.
    unsafe fn change(self, hip: &Hip, queries: &Queries, words: &[usize], is_clean: bool) {
        let (mut book, instance, node, given) = (held(BOOK.lock()), words[0], words[1], words[2]);
        // SAFETY: this argument is null, or where the update's result goes.
        let result = || unsafe { (words[4] as *const u32).as_ref() };
        let is_updated = || result() == Some(&hip::UPDATE_SUCCESS);
        match self {
            Self::Update if (is_clean || hip.keeps_errors) && node != 0 && is_updated() => {
                book.update(queries, instance, node)
            }
            Self::SetCopy(size) if is_clean => {
                let (node, is_copy) = (words[0], queries.kind(words[0]) == Kind::Copy);
                book.set_bytes(node, is_copy.then(|| size.of(queries, node, words)).flatten());
            }
            // We cannot tell whether the call failed, nor so trust its arguments. ROCm 6 leaves an
            // earlier error in place when it changes a child.
            Self::Set(Some(Kind::Child), _) if !is_clean => book.destroy_instance(instance),
            Self::Set(..) | Self::SetEnabled if !is_clean && hip.keeps_errors => {
                book.destroy_instance(instance)
            }
            _ if !is_clean => {}
            Self::SetEnabled => {
                _ = book.instance(instance).map(|it| it.set_enabled(node, given as u32 != 0))
            }
            _ if given == 0 => {}
            Self::Set(Some(Kind::Child), _) => book.update_child(queries, instance, node, given),
            Self::Set(kind, size) => {
                // SAFETY: HIP has accepted the parameters. Those for any kind start with the kind.
                let any =
                    || (hip.kind(unsafe { *(given as *const _) }), given + hip::NODE_PARAMETERS);
                let (kind, given) = kind.map_or_else(any, |kind| (kind, given));
                // SAFETY: as above.
                let task =
                    |detail| unsafe { new_task(queries, (kind, given), size, words, detail) };
                match kind {
                    Kind::Child => {
                        // SAFETY: the parameters of a child start with its graph.
                        book.update_child(queries, instance, node, unsafe { read(given) })
                    }
                    _ => _ = book.instance(instance).map(|it| it.set_task(node, task)),
                }
            }
            _ => {}
        }
    }
}

/// # Safety
/// HIP has accepted the call. Unless its size is in a word, `given` is the address of the
/// parameters of that kind of node.
unsafe fn new_task(
    hip: &Queries,
    (kind, given): (Kind, usize),
    size: Size,
    words: &[usize],
    with_detail: bool,
) -> Task {
    // SAFETY: the caller's promise.
    let bytes = unsafe {
        match (kind, size) {
            (Kind::Kernel, _) => return hip.describe(&*(given as *const KernelNode), with_detail),
            (Kind::Child | Kind::Other, _) => return Task::Nothing,
            (_, Size::Unknown) => None,
            (_, Size::InWord(word)) => Some(words[word] as u64),
            (Kind::Fill, Size::InNode) => (*(given as *const FillNode)).bytes(),
            (Kind::Copy, Size::InNode) => (*(given as *const CopyNode)).bytes(),
        }
    };
    let kind = if kind == Kind::Fill { OperationKind::Fill } else { OperationKind::Copy };
    Task::Transfer { kind, bytes }
}

impl Size {
    fn of(self, hip: &Queries, node: Handle, words: &[usize]) -> Option<u64> {
        match self {
            Self::InWord(word) => Some(words[word] as u64),
            Self::InNode => hip.copied_bytes(node),
            Self::Unknown => None,
        }
    }
}

/// # Safety
/// `address` is zero, or that of a handle.
unsafe fn read(address: usize) -> Handle {
    // SAFETY: the caller's promise.
    if address == 0 { 0 } else { unsafe { (address as *const Handle).read_volatile() } }
}

fn add_work(hip: &Hip, (graph, node): (Handle, Handle), kind: Kind, words: &[usize], size: Size) {
    if matches!(kind, Kind::Kernel | Kind::Copy | Kind::Fill)
        && !held(BOOK.lock()).knows(graph, node)
    {
        let bytes =
            (kind == Kind::Copy).then(|| hip.ask(|it, _| size.of(it, node, words))?).flatten();
        let origin = recorder::capture(recorder::launch());
        held(BOOK.lock()).add(graph, node, Node::Work(origin, bytes));
    }
}

fn add_child(hip: &Hip, graph: Handle, node: Handle, child: Handle) {
    let adder = recorder::launch();
    hip.ask(|queries, _| {
        let (copy, mut book) = (queries.child(node)?, held(BOOK.lock()));
        book.clone_graph(queries, child, copy);
        book.add(graph, node, Node::Child(adder, copy));
        Some(())
    });
}

/// The stream is found among the call's arguments, which spares us a list of where each has it.
fn enqueue(hip: &Hip, words: &[usize], size: Size) {
    let is_used = |it: &&Capture| match it.thread {
        Some(thread) => thread == thread::current().id(),
        None => words.contains(&it.stream),
    };
    let used: Vec<_> = held(CAPTURES.lock()).iter().filter(is_used).map(|it| it.stream).collect();
    for stream in used {
        let latest = |queries: &Queries, _| {
            let (graph, last) = queries.capture(stream, true)?;
            Some((graph, Vec::from_iter(last.into_iter().map(|node| (node, queries.kind(node))))))
        };
        let Some((graph, last)) = hip.ask(latest).flatten() else { continue };
        last.into_iter().for_each(|(node, kind)| add_work(hip, (graph, node), kind, words, size));
    }
}

fn join_capture(hip: &Hip, stream: Handle, is_new_graph: bool) {
    let Some((graph, _)) = hip.ask(|queries, _| queries.capture(stream, false)).flatten() else {
        return;
    };
    let capture =
        Capture { stream, thread: (stream == PER_THREAD).then(|| thread::current().id()), graph };
    let mut captures = held(CAPTURES.lock());
    if !captures.contains(&capture) {
        captures.retain(|it| (it.stream, it.thread) != (stream, capture.thread));
        captures.push(capture);
        IS_CAPTURING.store(true, Relaxed);
        if is_new_graph {
            held(BOOK.lock()).create(graph);
        }
    }
}

/// `made` is the graph that the program now has.
fn end_capture(hip: &Hip, stream: Handle, made: Handle) {
    if hip.ask(|queries, _| queries.capture(stream, false)).flatten().is_some() {
        return;
    }
    let (mut captures, thread) = (held(CAPTURES.lock()), thread::current().id());
    let is_it = |it: &&Capture| it.stream == stream && it.thread.is_none_or(|it| it == thread);
    let Some(&Capture { graph, .. }) = captures.iter().find(is_it) else { return };
    captures.retain(|it| it.graph != graph);
    IS_CAPTURING.store(!captures.is_empty(), Relaxed);
    if made != graph {
        held(BOOK.lock()).destroy(graph);
    }
}
