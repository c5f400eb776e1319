//! The rocinstr commands and this repository's chores.

fn main() {}
