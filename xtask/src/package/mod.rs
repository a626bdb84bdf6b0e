//! Sinter's packages: the `.deb`, what goes into it, and a check of each way to install.

pub mod check;
pub mod deb;
mod help;
pub mod manuals;
