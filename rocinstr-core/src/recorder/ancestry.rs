//! The processes above this one, as `/proc` shows them.

use crate::os::read_text;

/// A live process.
pub struct Relative {
    pid: u32,
    parent: u32,
    /// The first 15 bytes of its name.
    pub name: String,
    /// Its id and its start: no other process of this boot has both.
    pub identity: String,
}

impl Relative {
    fn read(pid: u32) -> Option<Self> {
        let stat = read_text(&format!("/proc/{pid}/stat"))?;
        // The name may hold spaces and brackets. proc_pid_stat(5) numbers the next field 3.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let field = |number: usize| rest.split_whitespace().nth(number - 3);
        let identity = format!("{pid} {}", field(22)?);
        Some(Self { pid, parent: field(4)?.parse().ok()?, name: name.to_owned(), identity })
    }

    /// The word after `option` on its command line.
    pub fn option(&self, option: &str) -> Option<String> {
        let line = read_text(&format!("/proc/{}/cmdline", self.pid))?;
        line.split('\0').skip_while(|word| *word != option).nth(1).map(str::to_owned)
    }

    /// A variable of the environment that it started with.
    pub fn variable(&self, name: &str) -> Option<String> {
        let all = read_text(&format!("/proc/{}/environ", self.pid))?;
        all.split('\0').find_map(|it| it.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
    }
}

/// This process, its parent, and so on, as far as they can be seen.
pub fn line() -> Vec<Relative> {
    let own = Relative::read(std::process::id());
    // Ids are reused, so a walk that is not atomic could go round.
    std::iter::successors(own, |child| Relative::read(child.parent)).take(256).collect()
}

/// Whether the process with this [`Relative::identity`] still runs.
pub fn is_alive(identity: &str) -> bool {
    let pid = identity.split(' ').next().and_then(|pid| pid.parse().ok());
    pid.and_then(Relative::read).is_some_and(|process| process.identity == identity)
}
