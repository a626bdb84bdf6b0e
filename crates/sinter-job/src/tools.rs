//! The helper's small services.

use serde::{Deserialize, Serialize};

use crate::helper::Process;
use crate::protocol::{Reply, Request, Tool};
use crate::{Error, Helper};

/// A helper process that serves one request at a time; make one for each thread.
///
/// Each method's `name` is what errors call the input. LLVM's warnings go to standard error.
pub struct Tools {
    helper: Helper,
    process: Process,
}

/// LLVM's `irsymtab`: the blob of a bitcode file's symbol table block, and the strings that it
/// points into.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SymbolTable {
    #[serde(with = "serde_bytes")]
    pub symtab: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub strtab: Vec<u8>,
}

impl Tools {
    /// Returns at once, so that LLVM loads while the caller does something else.
    pub fn start(helper: &Helper) -> Result<Tools, Error> {
        let (helper, process) = (helper.clone(), helper.start()?);
        Ok(Tools { helper, process })
    }

    /// Text IR to verified bitcode.
    pub fn assemble(&mut self, name: &str, text: &[u8]) -> Result<Vec<u8>, Error> {
        self.convert(Tool::Assemble, name, text)
    }

    /// Bitcode to text IR, with `name` as its module's identifier.
    pub fn disassemble(&mut self, name: &str, bitcode: &[u8]) -> Result<Vec<u8>, Error> {
        self.convert(Tool::Disassemble, name, bitcode)
    }

    /// Runs LLVM's verifier. Broken debug info is an error too.
    pub fn verify(&mut self, name: &str, bitcode: &[u8]) -> Result<(), Error> {
        self.convert(Tool::Verify, name, bitcode).map(drop)
    }

    /// Rewrites each module in LLVM 22's dialect, with a symbol table and without summaries.
    pub fn upgrade(&mut self, name: &str, bitcode: &[u8]) -> Result<Vec<u8>, Error> {
        self.convert(Tool::Upgrade, name, bitcode)
    }

    /// The symbol table that lld would use for this file.
    pub fn symbol_table(&mut self, name: &str, bitcode: &[u8]) -> Result<SymbolTable, Error> {
        match self.use_tool(Tool::SymbolTable, name, bitcode)? {
            Reply::SymbolTable(table) => Ok(table),
            _ => Err(self.process.foreign()),
        }
    }

    /// The functions that a module defines, without its `available_externally` copies.
    pub fn defined_functions(&mut self, name: &str, bitcode: &[u8]) -> Result<Vec<String>, Error> {
        match self.use_tool(Tool::DefinedFunctions, name, bitcode)? {
            Reply::Names(names) => Ok(names),
            _ => Err(self.process.foreign()),
        }
    }

    fn convert(&mut self, tool: Tool, name: &str, input: &[u8]) -> Result<Vec<u8>, Error> {
        match self.use_tool(tool, name, input)? {
            Reply::Bytes(bytes) => Ok(bytes),
            _ => Err(self.process.foreign()),
        }
    }

    fn use_tool(&mut self, tool: Tool, name: &str, input: &[u8]) -> Result<Reply, Error> {
        self.ask(
            name,
            &Request::Tool {
                tool,
                name: name.into(),
                input: input.into(),
            },
        )
    }

    fn ask(&mut self, name: &str, request: &Request) -> Result<Reply, Error> {
        let reply = self.process.ask(name, request);
        if reply.is_err() && !self.process.is_running() {
            self.process = self.helper.start()?;
        }
        reply
    }
}
