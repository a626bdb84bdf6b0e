//! Reads the file that lld writes for `--save-temps=resolution`.
//!
//! For each bitcode file in the link it holds a line with the file's name, then one line
//! `-r=NAME,SYMBOL,FLAGS` for each symbol. Nothing is quoted, so the lines are matched against the
//! symbols that the stub is known to have.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};

use memchr::{memchr, memmem};
use sinter_plan::{Object, Resolution};

use super::args::Arg;
use super::inputs::{Bitcode, Inputs};
use super::names::leading_number;
use super::stubs::{self, Stub};

/// A bitcode input that lld took into the link.
pub struct Linked<'a> {
    pub input: &'a Bitcode,
    /// One for each symbol of the input's table.
    resolutions: Vec<Resolution>,
}

#[derive(Default)]
pub struct Resolved<'a> {
    /// In the order in which lld took them.
    pub linked: Vec<Linked<'a>>,
    /// The numbers of the stubs for which compiled objects can be given, in lld's order. Archive
    /// members are left out, since lld would name their objects in another way.
    pub places: Vec<usize>,
}

/// lld read bitcode under this name that was not replaced by a stub.
pub struct Unforeseen(pub String);

pub fn parse<'a>(
    mut text: &[u8],
    token: &str,
    inputs: &'a Inputs,
) -> Result<Resolved<'a>, Unforeseen> {
    let mut resolved = Resolved::default();
    while let Some(end) = memchr(b'\n', text) {
        let name = &text[..end];
        text = &text[end + 1..];
        let unforeseen = || Unforeseen(String::from_utf8_lossy(name).into_owned());
        let at = memmem::rfind(name, token.as_bytes()).ok_or_else(unforeseen)?;
        let (number, _) = leading_number(&name[at + token.len()..]).ok_or_else(unforeseen)?;
        if let Stub::Bitcode(input) = stubs::numbered(number, inputs) {
            let prefix = [b"-r=", name, b","].concat();
            let resolutions = (input.table.symbols.iter())
                .map(|symbol| take_line(&mut text, &prefix, symbol.name))
                .collect::<Option<_>>()
                .ok_or_else(unforeseen)?;
            resolved.linked.push(Linked { input, resolutions });
            if input.member.is_some() {
                continue;
            }
        }
        resolved.places.push(number);
    }
    Ok(resolved)
}

fn take_line(text: &mut &[u8], prefix: &[u8], symbol: &[u8]) -> Option<Resolution> {
    let rest = text.strip_prefix(prefix)?.strip_prefix(symbol)?;
    let rest = rest.strip_prefix(b",")?;
    let flags = &rest[..memchr(b'\n', rest)?];
    *text = &rest[flags.len() + 1..];
    Some(Resolution {
        prevailing: flags.contains(&b'p'),
        final_in_unit: flags.contains(&b'l'),
        visible_outside: flags.contains(&b'x'),
        redefined: flags.contains(&b'r'),
    })
}

/// Writes the same file again with the user's names, as `llvm-lto2` reads it.
pub fn write(linked: &[Linked], file: impl Write) -> io::Result<()> {
    let mut file = BufWriter::new(file);
    for Linked { input, resolutions } in linked {
        writeln!(file, "{}", input.label)?;
        for (symbol, resolution) in input.table.symbols.iter().zip(resolutions) {
            let flags = [
                (resolution.prevailing, 'p'),
                (resolution.final_in_unit, 'l'),
                (resolution.visible_outside, 'x'),
                (resolution.redefined, 'r'),
            ];
            let flags = flags.iter().filter(|flag| flag.0).map(|flag| flag.1);
            write!(file, "-r={},", input.label)?;
            file.write_all(symbol.name)?;
            writeln!(file, ",{}", String::from_iter(flags))?;
        }
    }
    file.flush()
}

impl Linked<'_> {
    pub fn object(&self) -> Object<'static> {
        let symbols = || self.input.table.symbols.iter().zip(&self.resolutions);
        Object {
            name: self.input.label.clone(),
            bytes: self.input.bytes,
            resolutions: symbols()
                .filter(|(symbol, _)| !symbol.is_assembly())
                .map(|(symbol, resolution)| (symbol.ir_name, *resolution))
                .collect(),
            discarded_asm: symbols()
                .filter(|(symbol, _)| symbol.is_assembly() && !symbol.is_undefined())
                .filter(|(_, resolution)| !resolution.prevailing)
                .map(|(symbol, _)| symbol.name)
                .collect(),
        }
    }
}

/// The IR names of the definitions that are reached in ways that the IR doesn't show: from
/// module assembly, by calls that code generation makes, or under another spelling.
pub fn names_to_keep(linked: &[Linked], args: &[Arg]) -> Vec<Vec<u8>> {
    // lld keeps a wrapper only if an input calls the wrapped function, but LLVM may add the call.
    let wrapped = args.iter().filter(|arg| arg.name == "wrap");
    let wrappers = wrapped.map(|arg| [b"__wrap_", arg.value.as_encoded_bytes()].concat());
    let symbols = linked.iter().flat_map(|one| &one.input.table.symbols);
    let keep: BTreeSet<&[u8]> = symbols
        .filter(|symbol| symbol.is_used() || symbol.ir_name != symbol.name)
        .flat_map(|symbol| [symbol.name, symbol.ir_name])
        .filter(|name| !name.is_empty())
        .collect();
    keep.into_iter()
        .map(<[u8]>::to_vec)
        .chain(wrappers)
        .collect()
}
