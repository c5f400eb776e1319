//! `cargo rocinstr`.

fn main() -> std::process::ExitCode {
    cargo_rocinstr::main()
}
