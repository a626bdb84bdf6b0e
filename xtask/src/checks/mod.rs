//! Checks of correctness that take too long for the test suite.

pub mod clean_root;
pub mod csmith;
pub mod projects;
