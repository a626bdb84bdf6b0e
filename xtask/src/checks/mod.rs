//! Checks of correctness that take too long for the test suite.

pub mod csmith;
pub mod projects;
