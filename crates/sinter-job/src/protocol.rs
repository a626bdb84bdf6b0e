//! The conversation with the helper, over its standard input and output.
//!
//! The helper opens with [`GREETING`], then answers each [`Request`] with one [`Reply`]. It exits
//! the moment its input closes, even in the middle of a Job, so no helper outlives its client,
//! however that one ends. A message is its length in eight bytes and then its postcard encoding.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Job, Options, Output, SymbolTable};

/// Tells a helper of another release from ours.
pub const GREETING: &str = concat!("sinter-llvm ", env!("CARGO_PKG_VERSION"), " protocol 1\n");

/// The helper's exit status when an allocation fails.
pub const EXIT_OUT_OF_MEMORY: i32 = 71;

#[derive(Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "only one exists at a time")]
pub enum Request<'a> {
    /// LLVM's own options are process-wide, so one helper's Jobs must agree on `llvm_args`.
    Run {
        options: Cow<'a, Options>,
        job: Cow<'a, Job>,
        dwo_path: Option<OsString>,
    },
    Tool {
        tool: Tool,
        name: Cow<'a, str>,
        #[serde(serialize_with = "serde_bytes::serialize", deserialize_with = "owned")]
        input: Cow<'a, [u8]>,
    },
}

fn owned<'de, 'a, D: serde::Deserializer<'de>>(from: D) -> Result<Cow<'a, [u8]>, D::Error> {
    serde_bytes::deserialize::<Vec<u8>, D>(from).map(Cow::Owned)
}

/// See the methods of [`Tools`](crate::Tools).
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Tool {
    Assemble,
    Disassemble,
    Verify,
    Upgrade,
    SymbolTable,
    DefinedFunctions,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Output(Box<Output>),
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    SymbolTable(SymbolTable),
    Names(Vec<String>),
    /// The request failed, and the helper takes more.
    Failed(String),
    /// The request failed, and the helper is exiting.
    Fatal(String),
}

pub fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    to.write_all(&(bytes.len() as u64).to_le_bytes())?;
    to.write_all(&bytes)?;
    to.flush()
}

pub fn receive<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    // A damaged length must not decide the size of an allocation.
    const MOST_RESERVED: u64 = 64 << 20;
    let mut length = [0; 8];
    from.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let mut bytes = Vec::with_capacity(length.min(MOST_RESERVED) as usize);
    if (from.take(length).read_to_end(&mut bytes)? as u64) < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    postcard::from_bytes(&bytes).map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))
}
