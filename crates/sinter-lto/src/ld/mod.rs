//! `sinter-ld`, the stand-in for `ld.lld`.

mod install;

pub use install::install_links;
