//! Sites, bundles, clock, settings and the journal of rocinstr.
