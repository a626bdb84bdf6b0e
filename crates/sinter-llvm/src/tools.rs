//! The services of [`sinter_job::Tools`].

use sinter_job::protocol::{Reply, Tool};

use crate::Result;
use crate::llvm::{Context, process};

pub fn use_tool(context: &Context, tool: Tool, name: &str, input: &[u8]) -> Result<Reply> {
    let reply = answer(context, tool, name, input);
    for diagnostic in context.take_diagnostics() {
        eprintln!("warning: {name}: {}", diagnostic.message);
    }
    // The text parser's messages name the file already.
    reply.map_err(|message| match message.starts_with(&format!("{name}:")) {
        true => message,
        false => format!("{name}: {message}"),
    })
}

fn answer(context: &Context, tool: Tool, name: &str, input: &[u8]) -> Result<Reply> {
    Ok(match tool {
        Tool::Assemble => {
            let module = context.parse_text(name, input)?;
            module.verify()?;
            Reply::Bytes(module.to_bitcode())
        }
        Tool::Disassemble => Reply::Bytes(context.parse_bitcode(name, input)?.to_text()),
        Tool::Verify => {
            context.verify_file(name, input)?;
            // The reader only warns of broken debug info, and then strips it.
            if let Some(warning) = context.take_diagnostics().pop() {
                return Err(warning.message);
            }
            Reply::Bytes(Vec::new())
        }
        Tool::Upgrade => Reply::Bytes(context.upgrade_file(name, input)?),
        Tool::SymbolTable => Reply::SymbolTable(process::symbol_table(name, input)?),
        Tool::DefinedFunctions => {
            Reply::Names(context.parse_symbols(name, input)?.defined_functions())
        }
    })
}
