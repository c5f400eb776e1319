//! Makes the real HSA runtime of ROCm 6 or 7.0 act as that of ROCm 10, which no registry has.
//!
//! Named in `HSA_TOOLS_LIB`, it loads before rocinstr and so lies below it. `table` grows AMD's
//! table, `functions` fills the new slots, and `packets` hands them over in batches. The variable
//! `NEWER_HSA` asks for more, with these words:
//!
//! | word | effect |
//! |---|---|
//! | `future` | the table has slots past ROCm 10's, the last of which makes a queue |
//! | `unknown_version` | the table has the next major version |
//! | `trace_copies` | as under `rocprofv3`, copies run on a signal that is not the program's |
//! | `stall` | asking for a kernel's times never returns |

mod functions;
mod packets;
mod table;

fn is_asked(word: &str) -> bool {
    std::env::var("NEWER_HSA").is_ok_and(|words| words.contains(word))
}
