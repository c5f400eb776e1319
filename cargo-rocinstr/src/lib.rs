//! Run, report on, convert and view rocinstr recordings.
