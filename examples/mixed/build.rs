//! Compiles the C half.

fn main() {
    println!("cargo::rerun-if-changed=src/bisect.c");
    cc::Build::new()
        .file("src/bisect.c")
        .include("../../rocinstr-capi/include")
        .warnings_into_errors(true)
        .compile("bisect");
}
