//! A few random multi-file programs. `cargo xtask csmith` checks a thousand.
#![cfg(feature = "llvm")]

use sinter_testkit::csmith::Case;

#[test]
fn random_programs_print_what_their_plain_builds_do() {
    for seed in [1, 3, 4, 6, 15] {
        let dir = tempfile::tempdir().unwrap();
        Case::generate(seed, dir.path()).unwrap();
        let case = Case::open(seed, dir.path()).expect("the seed gives a usable program");
        case.check(env!("CARGO_BIN_EXE_sinter-ld").as_ref(), &[])
            .unwrap();
    }
}
