//! Annotated tests.

#[rocinstr::trace]
#[test]
fn above() {}

#[test]
#[rocinstr::trace]
fn below() -> Result<(), std::num::ParseIntError> {
    "1".parse::<u8>().map(drop)
}

#[rocinstr::trace]
mod inside {
    #[test]
    #[should_panic]
    fn panics() {
        panic!();
    }

    #[test]
    #[ignore]
    fn ignored() {}
}
