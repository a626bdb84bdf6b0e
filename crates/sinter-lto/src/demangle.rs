//! Gives a C++ or Rust symbol the name that its source has.

use std::fmt;

/// A short symbol can stand for a name of any length, since its parts may repeat each other.
const LONGEST: usize = 4096;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.0.push_str(more);
        (self.0.len() <= LONGEST).then_some(()).ok_or(fmt::Error)
    }
}

/// Any other symbol stays as it is.
pub fn demangled(symbol: &[u8]) -> Vec<u8> {
    use fmt::Write;
    let mut text = Bounded(String::new());
    let rust = str::from_utf8(symbol).ok();
    let written = match rust.and_then(|it| rustc_demangle::try_demangle(it).ok()) {
        Some(name) => write!(text, "{name:#}"),
        None if symbol.starts_with(b"_Z") => cpp_demangle::Symbol::new(symbol)
            .map_err(|_| fmt::Error)
            .and_then(|name| name.structured_demangle(&mut text, &Default::default())),
        None => Err(fmt::Error),
    };
    match written {
        Ok(()) => text.0.into_bytes(),
        Err(_) if text.0.len() > LONGEST => (text.0 + "…").into_bytes(),
        Err(_) => symbol.to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_doubles_at_each_level_is_cut_short() {
        let mut symbol = String::from("_Z1f1pIiiE");
        for earlier in "0123456789ABCDEFGHIJKLMNOPQRSTUVW".chars() {
            symbol += &format!("S_IS{earlier}_S{earlier}_E");
        }
        let name = String::from_utf8(demangled(symbol.as_bytes())).unwrap();
        assert!(
            name.starts_with("f(p<int, int>, p<p<int, int>, p<int, int> >"),
            "{name}"
        );
        assert!(name.ends_with('…') && name.len() < 2 * LONGEST);
    }
}
