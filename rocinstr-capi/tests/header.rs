//! The header is what the source generates.

#[test]
fn the_header_is_up_to_date() {
    let generated = cbindgen::Builder::new()
        .with_config(cbindgen::Config::from_file("cbindgen.toml").unwrap())
        .with_src("../rocinstr/src/c_calls.rs")
        .with_src("src/lib.rs")
        .generate()
        .unwrap();
    let mut header = Vec::new();
    generated.write(&mut header);
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write("include/rocinstr.h", &header).unwrap();
    }
    assert!(
        std::fs::read("include/rocinstr.h").unwrap() == header,
        "run `UPDATE_HEADER=1 cargo test -p rocinstr-capi`"
    );
}
