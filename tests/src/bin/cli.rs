//! `cargo rocinstr`, where the tests can find it.

fn main() -> std::process::ExitCode {
    cargo_rocinstr::main()
}
