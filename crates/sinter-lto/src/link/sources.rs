//! Finds the modules in whatever the command line names: bitcode, text, archives and objects.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use sinter_bitcode::is_bitcode;
use sinter_link::Role;

use super::arguments::Arguments;
use crate::files::archive::{self, Member};
use crate::files::contents::Contents;
use crate::files::embedded;

/// One helper converts fewer bytes than this sooner than a second one could load LLVM.
const SMALLEST_SHARED_WORK: usize = 128 << 10;

/// A file that the command line names.
pub struct File<'a> {
    path: &'a Path,
    contents: Contents,
    overrides: bool,
}

/// One module, or one bitcode file of several.
pub struct Source<'a> {
    pub name: String,
    pub bytes: Cow<'a, [u8]>,
    pub role: Role,
    pub is_text: bool,
}

/// Opens the inputs, and after them the overriding ones.
pub fn open(arguments: &Arguments) -> Result<Vec<File<'_>>> {
    let inputs = arguments.inputs.par_iter().map(|path| (path, false));
    let overrides = arguments.overrides.par_iter().map(|path| (path, true));
    let files = inputs.chain(overrides).map(|(path, overrides)| {
        let (path, contents) = if path.as_os_str() == "-" {
            let contents = Contents::from_stream(io::stdin().lock());
            (
                Path::new("<stdin>"),
                contents.context("cannot read <stdin>")?,
            )
        } else {
            (path.as_path(), Contents::open(path)?)
        };
        Ok(File {
            path,
            contents,
            overrides,
        })
    });
    // Collecting twice reports the first failure in order, not the first in time.
    files.collect::<Vec<_>>().into_iter().collect()
}

/// For each file that is an archive, its members.
pub fn members<'a>(files: &'a [File]) -> Result<Vec<Option<Vec<Member<'a>>>>> {
    let members = files.iter().map(|file| {
        archive::is_archive(&file.contents)
            .then(|| archive::members(file.path, &file.contents))
            .transpose()
    });
    members.collect()
}

/// Everything to link, in order.
pub fn find<'a>(
    files: &'a [File],
    members: &'a [Option<Vec<Member>>],
    ignore_non_bitcode: bool,
) -> Result<Vec<Source<'a>>> {
    let mut sources = Vec::with_capacity(files.len());
    for (index, (file, members)) in files.iter().zip(members).enumerate() {
        let role = match members {
            _ if file.overrides => Role::Override,
            Some(_) => Role::Member {
                archive: u32::try_from(index)?,
            },
            None => Role::File,
        };
        let Some(members) = members else {
            let name = file.path.display().to_string();
            add_file(&mut sources, &name, &file.contents, role).context(name)?;
            continue;
        };
        for member in members {
            if member.is_rust_metadata() || (ignore_non_bitcode && !is_bitcode(member)) {
                continue;
            }
            let name = member.label(file.path);
            if let Err(cause) = add_bitcode(&mut sources, &name, member, role) {
                bail!("{name}: {cause:#}; --ignore-non-bitcode skips such members");
            }
        }
    }
    Ok(sources)
}

/// Text IR has no magic number. It is whatever is nothing else and does not look binary.
fn add_file<'a>(
    sources: &mut Vec<Source<'a>>,
    name: &str,
    bytes: &'a [u8],
    role: Role,
) -> Result<()> {
    if bytes.is_empty() || is_bitcode(bytes) || bytes[..bytes.len().min(1024)].contains(&0) {
        return add_bitcode(sources, name, bytes, role);
    }
    sources.push(Source {
        name: name.to_owned(),
        bytes: bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).into(),
        role,
        is_text: true,
    });
    Ok(())
}

fn add_bitcode<'a>(
    sources: &mut Vec<Source<'a>>,
    name: &str,
    bytes: &'a [u8],
    role: Role,
) -> Result<()> {
    let mut add = |name, bytes: &'a [u8]| {
        sources.push(Source {
            name,
            bytes: bytes.into(),
            role,
            is_text: false,
        });
    };
    if is_bitcode(bytes) {
        add(name.to_owned(), bytes);
    } else if bytes.is_empty() {
        bail!("the file is empty");
    } else if embedded::is_object(bytes) {
        let section = embedded::section(bytes, &embedded::BITCODE_SECTIONS)?
            .context("a native object without bitcode (compile it with -flto or -emit-llvm)")?;
        match &embedded::split_joined(section)[..] {
            [only] => add(name.to_owned(), only),
            parts => {
                for (part, number) in parts.iter().zip(1..) {
                    add(format!("{name}(module {number})"), part);
                }
            }
        }
    } else {
        bail!("not a bitcode file");
    }
    Ok(())
}

/// Replaces the bytes of the chosen sources by what `convert` makes of them, in parallel.
pub fn convert(
    sources: &mut [Source],
    chosen: impl Fn(&Source) -> bool,
    convert: impl Fn(&Source) -> Result<Vec<u8>> + Sync,
) -> Result<()> {
    let chosen: Vec<_> = sources.iter_mut().filter(|source| chosen(source)).collect();
    let size: usize = chosen.iter().map(|source| source.bytes.len()).sum();
    let batch = if size < SMALLEST_SHARED_WORK {
        usize::MAX
    } else {
        1
    };
    let failure = chosen
        .into_par_iter()
        .with_min_len(batch)
        .find_map_first(|source| {
            let converted = convert(source).map(|bytes| source.bytes = bytes.into());
            converted.err()
        });
    failure.map_or(Ok(()), Err)
}
