//! Puts the user's file names back into what lld prints and reports.
//!
//! A stub becomes the input that it stands for. A compiled object holds code of many inputs: where
//! lld names one of its sections or symbols, it becomes the input that defined that, and elsewhere
//! `OUTPUT.lto.N.o`.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::{memchr, memmem};

use super::inputs::{Bitcode, Inputs};
use super::scratch::Scratch;
use super::stubs::{self, Stub};

/// The symbols that one compiled object defines, each with the input that it came from.
pub type Origins<'a> = HashMap<Vec<u8>, &'a Bitcode>;

pub struct Names<'a> {
    inputs: &'a Inputs,
    scratch: &'a Scratch,
    output: &'a Path,
    /// Which compiled object lld got for the stub of each number.
    objects: HashMap<usize, usize>,
    origins: &'a [Origins<'a>],
    /// The same by [`demangled`] name, made when a message needs it.
    demangled: Vec<OnceCell<Origins<'a>>>,
}

impl<'a> Names<'a> {
    pub fn new(
        inputs: &'a Inputs,
        scratch: &'a Scratch,
        output: &'a Path,
        places: &[usize],
        origins: &'a [Origins<'a>],
    ) -> Self {
        Self {
            inputs,
            scratch,
            output,
            objects: places.iter().copied().zip(0..).collect(),
            origins,
            demangled: vec![OnceCell::new(); origins.len()],
        }
    }

    /// Restores the names in messages, a link map or a trace.
    pub fn in_text(&self, text: &[u8]) -> Vec<u8> {
        self.restore(text, <[u8]>::to_vec)
    }

    /// Restores the names in a dependency file.
    pub fn in_makefile(&self, text: &[u8]) -> Vec<u8> {
        self.restore(text, make_escaped)
    }

    fn restore(&self, mut text: &[u8], escape: fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
        let token = memmem::Finder::new(self.scratch.token());
        let folder = escape(&[bytes(self.scratch.folder()), b"/"].concat());
        let output_name = self.scratch.lld_output().file_name().unwrap_or_default();
        let object_prefix = [&folder, output_name.as_bytes(), b".lto."].concat();
        let mut result = Vec::with_capacity(text.len());
        while let Some(at) = token.find(text) {
            let after = &text[at + token.needle().len()..];
            let Some((number, rest)) = leading_number(after) else {
                result.extend(&text[..text.len() - after.len()]);
                text = after;
                continue;
            };
            result.extend(&text[..at]);
            text = rest.strip_prefix(b".o").unwrap_or(rest);
            let is_object = remove_suffix(&mut result, &object_prefix);
            remove_suffix(&mut result, &folder);
            match stubs::numbered(number, self.inputs) {
                _ if is_object && let Some(&object) = self.objects.get(&number) => {
                    self.name_object(object, &mut result, text);
                }
                Stub::Slot => text = remove_mention(&mut result, text),
                Stub::Copy(original) => result.extend(escape(bytes(original))),
                Stub::Bitcode(input) => {
                    let container = &self.inputs.containers[input.container];
                    let member = input.member.map(|member| container.members[member].name);
                    result.extend(escape(member.unwrap_or(bytes(&container.file.path))));
                }
            }
        }
        result.extend(text);
        if self.scratch.lld_output() != self.output {
            let (from, to) = (bytes(self.scratch.lld_output()), bytes(self.output));
            result = bstr::ByteSlice::replace(&result[..], escape(from), escape(to));
        }
        result
    }

    fn name_object(&self, object: usize, before: &mut Vec<u8>, following: &[u8]) {
        match self.origin(object, following) {
            Some(input) => {
                name_source(before, input.table.source);
                before.extend(input.label.as_bytes());
            }
            None => {
                before.extend([bytes(self.output), format!(".lto.{object}.o").as_bytes()].concat())
            }
        }
    }

    /// The input that defined the place which lld names after an object: `:(.text.f)`,
    /// `:(.text.f+0x4)`, `:(function f: .text.f+0x4)`, `:(f)` or `:(f(int)) in archive`.
    fn origin(&self, object: usize, following: &[u8]) -> Option<&'a Bitcode> {
        let origins = self.origins.get(object)?;
        let line = &following[..memchr(b'\n', following).unwrap_or(following.len())];
        let place = inside_parentheses(line.strip_prefix(b":(")?);
        let section = place.rsplit(|&byte| byte == b' ').next()?;
        let section = section.split(|&byte| byte == b'+').next()?;
        // A section's name is a prefix of one or more parts, a dot and the symbol's name.
        let mut after_dots = memchr::memchr_iter(b'.', section).map(|at| &section[at + 1..]);
        let found = match section.first() {
            Some(b'.') => after_dots.find_map(|symbol| origins.get(symbol)),
            _ => origins.get(place).or_else(|| {
                let demangle = |(name, input): (&Vec<u8>, &&'a Bitcode)| (demangled(name), *input);
                let demangled = || origins.iter().map(demangle).collect();
                let by_demangled = self.demangled[object].get_or_init(demangled);
                by_demangled.get(&without_spaces(place))
            }),
        };
        found.copied()
    }
}

/// The number at the start of `text`, and what follows it.
pub fn leading_number(text: &[u8]) -> Option<(usize, &[u8])> {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let number = str::from_utf8(&text[..digits]).ok()?.parse().ok()?;
    Some((number, &text[digits..]))
}

/// In an error, the line above an object's name holds a source file and line. Without debug info
/// it holds just the name of the partition's module, for which this puts `source`.
fn name_source(text: &mut Vec<u8>, source: &[u8]) {
    let Some(above) = text.trim_ascii_end().strip_suffix(b"\n>>>") else {
        return;
    };
    let start = memchr::memrchr(b'\n', above).map_or(0, |at| at + 1);
    let leads: [&[u8]; 2] = [b">>> referenced by ", b">>> defined at "];
    let place = leads
        .iter()
        .find_map(|lead| above[start..].strip_prefix(*lead));
    if let Some(place) = place.filter(|place| !place.contains(&b':')) {
        let range = above.len() - place.len()..above.len();
        text.splice(range, source.iter().copied());
    }
}

/// Takes a slot out of a trace, a log or a dependency file. Returns the text that follows it.
fn remove_mention<'t>(before: &mut Vec<u8>, after: &'t [u8]) -> &'t [u8] {
    if remove_suffix(before, b" \\\n ") {
        return after;
    }
    before.truncate(memchr::memrchr(b'\n', before).map_or(0, |at| at + 1));
    if after.starts_with(b":\n") {
        before.pop();
    }
    &after[memchr(b'\n', after).map_or(after.len(), |at| at + 1)..]
}

/// The text up to the parenthesis that closes one already opened.
fn inside_parentheses(text: &[u8]) -> &[u8] {
    let mut depth = 1;
    let is_inside = |&&byte: &&u8| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth > 0
    };
    &text[..text.iter().take_while(is_inside).count()]
}

/// Demanglers differ mostly in their spaces.
fn demangled(name: &[u8]) -> Vec<u8> {
    let symbol = cpp_demangle::Symbol::new(name).ok();
    let text = symbol.and_then(|symbol| symbol.demangle().ok());
    without_spaces(text.as_ref().map_or(name, |text| text.as_bytes()))
}

fn without_spaces(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|&byte| byte != b' ').collect()
}

/// A path as make and Ninja read it.
fn make_escaped(path: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::new();
    for (at, &byte) in path.iter().enumerate() {
        match byte {
            b' ' => {
                escaped.extend(path[..at].iter().rev().take_while(|&&byte| byte == b'\\'));
                escaped.push(b'\\');
            }
            b'#' => escaped.push(b'\\'),
            b'$' => escaped.push(b'$'),
            _ => {}
        }
        escaped.push(byte);
    }
    escaped
}

fn remove_suffix(text: &mut Vec<u8>, suffix: &[u8]) -> bool {
    let found = text.ends_with(suffix);
    text.truncate(text.len() - if found { suffix.len() } else { 0 });
    found
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}
