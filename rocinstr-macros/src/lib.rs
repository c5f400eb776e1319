//! The attributes of rocinstr.
