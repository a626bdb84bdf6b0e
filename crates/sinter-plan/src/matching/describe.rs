//! What a profile calls a function, and how it knows the function again.

use crate::code::{Code, Instruction, Value};
use crate::names::file_name;
use crate::plan::Analysis;
use sinter_bitcode::codes::{inst, metadata};
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::{Kind, Linkage};
use sinter_link::{Id, Program};
use sinter_profile::{Block, Function, Name, Shape, Site};
use xxhash_rust::xxh3::xxh3_64;

/// Locations are followed no further than this, since damaged input may have them in a cycle.
const INLINING_DEPTH: usize = 1000;

pub fn name(program: &Program<'_>, id: Id) -> Name {
    let symbol = program.symbol(id);
    let unit = (symbol.head.linkage.is_local()).then(|| file_name(program, symbol.origin.module));
    Name {
        symbol: symbol.name().to_vec(),
        unit: unit.unwrap_or_default().to_vec(),
    }
}

/// A record with no counts.
pub fn describe(analysis: &Analysis<'_>, id: Id, code: &Code) -> Function {
    let (program, store) = (analysis.program, analysis.program.store());
    // These are a subprogram's file and a file's name.
    let operand = |node: Id, at| store.get(node)?.reference(at);
    let file = || program.string(operand(operand(analysis.facts[id].subprogram?, 4)?, 1)?);
    Function {
        name: name(program, id),
        key: key(program, code),
        shape: shape(program, code),
        file: file().unwrap_or_default().to_vec(),
        ..Function::default()
    }
}

pub fn shape(program: &Program<'_>, code: &Code) -> Shape {
    let block = |block| Block {
        successors: code.successors(block).to_vec(),
        line: (code.in_block(block).iter().find_map(|it| line(program, it))).unwrap_or(0),
    };
    let site = |site| Site {
        block: code.site(site).block,
        line: line(program, code.site(site)).unwrap_or(0),
    };
    Shape {
        blocks: (0..code.blocks.len() as u32).map(block).collect(),
        sites: (0..code.sites.len() as u32).map(site).collect(),
    }
}

/// Code that the compiler inlined has the line of the call, which is in the function's own file.
pub fn line(program: &Program<'_>, instruction: &Instruction) -> Option<u32> {
    let location = instruction.location?;
    let node = |id: Option<Id>| {
        program
            .store()
            .get_as(id?, Space::Metadata, metadata::LOCATION)
    };
    let calls = std::iter::successors(node(location.inlined_at), |call| node(call.reference(4)));
    let outermost = calls
        .take(INLINING_DEPTH)
        .last()
        .and_then(|call| call.number(1));
    Some(outermost.map_or(location.line, |line| line as u32)).filter(|&line| line > 0)
}

/// Covers the instructions, the flow of values and of control, integers, and the names that mean the
/// same after an edit elsewhere. Saved profiles depend on every bit of this.
pub fn key(program: &Program<'_>, code: &Code) -> u64 {
    let mut words: Vec<u64> = Vec::with_capacity(6 * code.instructions.len());
    for instruction in &code.instructions {
        let has_operator = matches!(instruction.code, inst::BINARY | inst::CAST | inst::COMPARE);
        let operator = code.operator(instruction).filter(|_| has_operator);
        let ty = instruction.ty.and_then(|ty| program.store().get(ty));
        let ty = ty.map_or(0, |ty| ty.code);
        words.push(u64::from(instruction.code) | u64::from(ty) << 8 | operator.unwrap_or(0) << 16);
        words.extend(code.values(instruction).iter().flat_map(|&value| {
            match value {
                Value::Argument(position) => [1, position.into()],
                Value::Instruction(position) => [2, position.into()],
                Value::Symbol(id) => [3, stable_name(program, id).map_or(0, xxh3_64)],
                _ => code
                    .number(program, value)
                    .map_or([4, 0], |number| [5, number as u64]),
            }
        }));
    }
    words.extend(code.edges.iter().map(|&block| u64::from(block)));
    xxh3_64(bytemuck::cast_slice(&words))
}

/// Compilers number private symbols and local variables, and the types in intrinsics' names.
fn stable_name<'p>(program: &'p Program<'_>, id: Id) -> Option<&'p [u8]> {
    let symbol = program.symbol(id);
    let name = symbol.name();
    match symbol.head.linkage {
        Linkage::Private => None,
        Linkage::Internal if symbol.head.kind != Kind::Function => None,
        Linkage::Internal => name.split(|&letter| letter == b'.').next(),
        _ if symbol.is_intrinsic() => name.split(|&letter| letter == b'.').nth(1),
        _ => Some(name),
    }
}
