//! Explains a link in one self-contained page. It only watches, and changes nothing in the link.
//!
//! A [`Watch`] sees each Job go by. [`History`] compares those with the last link's, [`Findings`]
//! joins them with the Plan, and [`write`] adds what is known once the output exists.

mod advice;
mod calls;
mod findings;
mod history;
mod misses;
mod model;
mod page;
mod reasons;
mod sizes;
mod text;
mod traces;
mod watch;

pub use advice::Setup;
pub use findings::Findings;
pub use history::{History, Settings};
pub use model::{Measures, Phase};
pub use page::write;
pub use watch::Watch;

/// Gives a symbol's name as its source has it.
pub type Demangler = fn(&[u8]) -> Vec<u8>;
