//! The back ends of rocinstr, each behind its feature.
