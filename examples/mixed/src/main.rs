//! `cargo xtask run -p rocinstr-mixed`

fn main() {
    println!("{:.6}", rocinstr_mixed::solve());
}
