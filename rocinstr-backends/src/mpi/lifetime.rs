//! `MPI_Init`, `MPI_Init_thread` and `MPI_Finalize`, which measure the clocks.

use std::ffi::c_int;
use std::sync::Mutex;

use rocinstr_core::settings::back_ends::MPI_ALL_RANKS;
use rocinstr_core::{SiteKind, recorder};

use super::abi::{Mpi, SUCCESS, Word, out};
use super::channel::Channel;
use super::clocks::Clocks;
use super::roster::Announced;
use super::wrap::{Wrapped, is_wanted, pass_on, switch};

static CLOCKS: Mutex<Option<Clocks>> = Mutex::new(None);

#[unsafe(no_mangle)]
#[allow(non_snake_case)]
unsafe extern "C-unwind" fn MPI_Init(count: Word, arguments: Word) -> c_int {
    static WRAPPED: Wrapped = Wrapped::new(SiteKind::Api, "MPI_Init\0", &[]);
    WRAPPED.call(|real| start(|| pass_on!(real, (count, arguments))), |_| ([], None))
}

#[unsafe(no_mangle)]
#[allow(non_snake_case)]
unsafe extern "C-unwind" fn MPI_Init_thread(
    count: Word,
    arguments: Word,
    required: Word,
    provided: Word,
) -> c_int {
    static WRAPPED: Wrapped = Wrapped::new(SiteKind::Api, "MPI_Init_thread\0", &[]);
    WRAPPED.call(
        |real| start(|| pass_on!(real, (count, arguments, required, provided))),
        |_| ([], None),
    )
}

#[unsafe(no_mangle)]
#[allow(non_snake_case)]
unsafe extern "C-unwind" fn MPI_Finalize() -> c_int {
    static WRAPPED: Wrapped = Wrapped::new(SiteKind::Wait, "MPI_Finalize\0", &[]);
    let finalize = |real| {
        if let Some(clocks) = CLOCKS.lock().ok().and_then(|mut clocks| clocks.take()) {
            chores(|| {
                clocks.finish();
                Some(())
            });
        }
        pass_on!(real, ())
    };
    WRAPPED.call(finalize, |_| ([], None))
}

/// How a rank learns who else takes part.
enum Company {
    /// The user has promised that every rank is built with this feature.
    Everyone,
    Roster(Announced),
}

fn start(init: impl FnOnce() -> c_int) -> c_int {
    let company = if recorder::unobserved(|| switch(&MPI_ALL_RANKS, false)) {
        Some(Company::Everyone)
    } else {
        let meeting = is_wanted().then(recorder::meeting_place).flatten();
        let announce = |(seat, folder)| chores(|| Announced::new(folder, seat).ok());
        meeting.and_then(announce).map(Company::Roster)
    };
    let code = init();
    if let (SUCCESS, Some(company), Ok(mut clocks)) = (code, company, CLOCKS.lock()) {
        *clocks = chores(|| Clocks::start(join(company)?));
    }
    code
}

/// Our own work between the ranks, which writes files and must not harm the program.
fn chores<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    recorder::unobserved(|| recorder::without_write_signals(|| recorder::guard(work)))?
}

fn join(company: Company) -> Option<Channel> {
    let mpi = Mpi::get()?;
    // SAFETY: MPI is up.
    let (rank, size) = unsafe {
        let rank = out(|rank| mpi.call.PMPI_Comm_rank(mpi.world, rank))?;
        (rank, out(|size| mpi.call.PMPI_Comm_size(mpi.world, size))?)
    };
    let members = match company {
        // As under a launcher that this MPI cannot talk to, which makes each rank a job of its own.
        _ if size == 1 => return None,
        Company::Everyone => (0..size).collect(),
        Company::Roster(announced) => {
            let explain = |error: &_| recorder::say(format_args!("clocks not measured: {error}"));
            announced.agree(rank).inspect_err(explain).ok()?
        }
    };
    let is_sound = members.len() > 1 && members.iter().all(|member| (0..size).contains(member));
    (is_sound && members.contains(&rank)).then(|| Channel::open(mpi, &members))?
}
