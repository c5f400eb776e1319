//! Reports, diffs and converted files, checked on runs whose every time is known.

mod amd_schema;
mod database;
mod rocpd_writer;
