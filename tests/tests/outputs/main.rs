//! Reports, diffs and converted files, checked on runs whose every time is known.

mod amd_schema;
mod call_paths;
mod cards;
mod convert;
mod database;
mod diff;
mod estimated;
mod findings;
mod formats_agree;
mod hostile_names;
mod html;
mod in_flight;
mod library;
mod metrics;
mod parts;
mod planted;
mod recordings;
mod report;
mod rocpd_reading;
mod rocpd_writer;
mod script;
mod traces;
mod unfinished;
mod view;
