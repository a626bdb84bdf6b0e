//! Expands `@file` arguments, with the quoting that LLVM's tools use on Unix.
//!
//! White space separates arguments, either kind of quote groups them, and a backslash protects
//! the next byte, inside quotes too. A nested `@file` is relative to the working directory.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::Encoding;

/// How deep response files may nest.
pub const MAX_DEPTH: usize = 32;
/// How many response files one command may read.
pub const MAX_FILES: usize = 100_000;
/// How many bytes they may hold together.
pub const MAX_BYTES: u64 = 256 << 20;
/// How many arguments they may hold together.
pub const MAX_ARGUMENTS: usize = 4_000_000;

/// Replaces each `@file` by the arguments in it. One that names no file stays as it is, since
/// it may be a value such as `@loader_path`.
pub fn expand(arguments: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>> {
    let mut expansion = Expansion::default();
    for argument in arguments {
        expansion.add(argument, 0)?;
    }
    Ok(expansion.arguments)
}

#[derive(Default)]
struct Expansion {
    arguments: Vec<OsString>,
    files: usize,
    bytes: u64,
}

impl Expansion {
    fn add(&mut self, argument: OsString, depth: usize) -> Result<()> {
        let Some(name) = argument.as_bytes().strip_prefix(b"@") else {
            self.arguments.push(argument);
            return Ok(());
        };
        let path = Path::new(OsStr::from_bytes(name));
        let culprit = || format!("response file {}", path.display());
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.arguments.push(argument);
                return Ok(());
            }
            other => other.with_context(culprit)?,
        };
        let bytes = self.read(file, depth).with_context(culprit)?;
        for word in words(&without_byte_order_mark(&bytes)) {
            ensure!(
                self.arguments.len() < MAX_ARGUMENTS,
                "{}: more than {MAX_ARGUMENTS} arguments",
                culprit()
            );
            self.add(word.with_context(culprit)?, depth + 1)?;
        }
        Ok(())
    }

    fn read(&mut self, file: File, depth: usize) -> Result<Vec<u8>> {
        ensure!(
            depth < MAX_DEPTH,
            "nested more than {MAX_DEPTH} deep; does it include itself?"
        );
        self.files += 1;
        ensure!(
            self.files <= MAX_FILES,
            "more than {MAX_FILES} response files"
        );
        let mut bytes = Vec::new();
        self.bytes += file
            .take(MAX_BYTES - self.bytes + 1)
            .read_to_end(&mut bytes)? as u64;
        ensure!(
            self.bytes <= MAX_BYTES,
            "more than {} MiB of arguments",
            MAX_BYTES >> 20
        );
        Ok(bytes)
    }
}

/// Text without a mark stays as it is, because paths need not be UTF-8.
fn without_byte_order_mark(bytes: &[u8]) -> Cow<'_, [u8]> {
    match Encoding::for_bom(bytes) {
        Some((encoding, _)) => Cow::Owned(encoding.decode(bytes).0.into_owned().into_bytes()),
        None => Cow::Borrowed(bytes),
    }
}

/// Splits the text of one response file into arguments.
pub fn words(text: &[u8]) -> impl Iterator<Item = Result<OsString>> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let start = text.len() - rest.len();
        (!rest.is_empty()).then(|| {
            take_word(&mut rest).with_context(|| {
                let line = 1 + text[..start].iter().filter(|&&byte| byte == b'\n').count();
                format!("line {line}")
            })
        })
    })
}

/// After an error nothing is left in `text`.
fn take_word(text: &mut &[u8]) -> Result<OsString> {
    let mut word = Vec::new();
    let mut quote = None;
    let mut bytes = std::mem::take(text).iter();
    while let Some(&byte) = bytes.next() {
        match byte {
            b'\\' => word.push(bytes.next().copied().unwrap_or(byte)),
            _ if quote == Some(byte) => quote = None,
            _ if quote.is_some() => word.push(byte),
            b'"' | b'\'' => quote = Some(byte),
            _ if byte.is_ascii_whitespace() => break,
            _ => word.push(byte),
        }
    }
    ensure!(
        !word.contains(&0),
        "holds a zero byte; save it as UTF-8 text"
    );
    if let Some(quote) = quote {
        bail!("the quote {} is never closed", char::from(quote));
    }
    *text = bytes.as_slice();
    Ok(OsString::from_vec(word))
}

/// The text of a response file that holds exactly these arguments, one on each line.
pub fn quote(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let mut text = Vec::new();
    for argument in arguments {
        text.push(b'"');
        for &byte in argument.as_ref().as_bytes() {
            if matches!(byte, b'"' | b'\\') {
                text.push(b'\\');
            }
            text.push(byte);
        }
        text.extend(b"\"\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand_text(text: &[u8]) -> Result<Vec<OsString>> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, text)?;
        expand([format!("@{}", file.path().display()).into()])
    }

    #[test]
    fn quotes_escapes_and_line_ends() {
        let text = b"a.bc\r\n\"b c.bc\"\t'd\"e' f\\ g -o=\"x y\"z \"\" '\\''\r\n";
        let expected = ["a.bc", "b c.bc", "d\"e", "f g", "-o=x yz", "", "'"];
        assert_eq!(expand_text(text).unwrap(), expected);
    }

    #[test]
    fn byte_order_marks() {
        let text = "\u{feff}é.bc b.bc";
        let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes(), &little, &big] {
            assert_eq!(expand_text(bytes).unwrap(), ["é.bc", "b.bc"]);
        }
    }

    #[test]
    fn quoting_round_trips() {
        let arguments = [&b"a \"b\"\n"[..], b"\\", b"\xff'", b""].map(OsStr::from_bytes);
        assert_eq!(expand_text(&quote(arguments)).unwrap(), arguments);
    }

    #[test]
    fn an_open_quote_is_reported_with_its_line() {
        let error = format!("{:#}", expand_text(b"a\nit's.bc\nb\n").unwrap_err());
        assert!(error.ends_with("line 2: the quote ' is never closed"));
    }

    #[test]
    fn a_zero_byte_is_refused_even_if_escaped() {
        for text in [&b"a\0.\0"[..], b"a\\\0"] {
            assert!(format!("{:#}", expand_text(text).unwrap_err()).contains("zero byte"));
        }
    }

    #[test]
    fn a_name_that_is_no_file_stays() {
        assert_eq!(expand_text(b"@loader_path").unwrap(), ["@loader_path"]);
    }

    #[test]
    fn a_file_that_includes_itself_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let argument = format!("@{}", file.path().display());
        std::fs::write(&file, format!("{argument} {argument}")).unwrap();
        let error = format!("{:#}", expand([argument.into()]).unwrap_err());
        assert!(error.contains("nested more than 32 deep"), "{error}");
    }
}
