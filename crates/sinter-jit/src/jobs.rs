//! Writes the Job for one function.

use anyhow::Result;
use hashbrown::{HashMap, HashSet};
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::global::{Kind, Linkage, Visibility};
use sinter_job::rewrite::{Frame, Name};
use sinter_job::{Job, PlanSlice};
use sinter_link::store::Store;
use sinter_link::{Id, NamedMetadata, Pipeline, Program, Selection, Symbol};

use crate::symbols::Symbols;

/// Every thread-local variable that code can name is in the block that a thread starts with.
const LOCAL_EXEC: u8 = 4;
/// These are large, and of no use here.
const DROPPED_FLAGS: [&[u8]; 4] = [
    b"CG Profile",
    b"CSProfileSummary",
    b"Debug Info Version",
    b"ProfileSummary",
];
/// A constant with more parts than this is not worth showing to the optimizer.
const LARGEST_COPIED_CONSTANT: usize = 256;

pub fn module_flags(program: &Program<'_>) -> Vec<NamedMetadata> {
    let mut lists = program.named_metadata(std::iter::empty());
    let key = |flag: Id| program.string(program.store().tuple(flag)?.reference(1)?);
    for list in &mut lists {
        list.nodes
            .retain(|&flag| key(flag).is_none_or(|key| !DROPPED_FLAGS.contains(&key)));
    }
    lists
}

/// A symbol under the name that objects have for it, and in no group.
pub fn renamed(symbols: &Symbols, id: Id) -> Symbol<'static> {
    let mut symbol = symbols.program.symbol(id).clone();
    if !symbols.name(id).is_empty() && symbols.name(id) != symbol.name() {
        symbol.rename(symbols.name(id).to_vec());
    }
    (symbol.comdat, symbol.attachments) = (None, Box::default());
    symbol
}

/// The symbols that a function's body names.
pub fn named_in(symbols: &Symbols, function: Id) -> Vec<Id> {
    let program = symbols.program;
    let uses = program
        .body(function)
        .into_iter()
        .flat_map(|body| body.uses());
    let values = uses.filter(|it| it.space == Space::Value && !it.is_weak);
    let with_parts = values.flat_map(|it| program.store().values_in(it.id).take(4).chain([it.id]));
    with_parts
        .filter(|&id| program.as_symbol(id).is_some())
        .map(|id| symbols.stand_in(id))
        .collect()
}

struct Part<'p> {
    symbols: &'p Symbols,
    /// The function comes first, and then what its frame names.
    roots: Vec<Id>,
    copies: HashSet<Id>,
}

pub enum Copies {
    None,
    /// Of all that the function names, since it may hold addresses of their labels.
    Named,
    /// Of what the frame inlines, and of small constants.
    Inlined,
}

pub fn write(symbols: &Symbols, function: Id, frame: &Frame<Id>, wanted: Copies) -> Result<Job> {
    let (program, mut roots) = (symbols.program, vec![function]);
    let mut names: HashMap<Id, Name> = HashMap::from([(function, Name(0))]);
    let named_frame = frame.map(&mut |id| {
        *names.entry(id).or_insert_with(|| {
            roots.push(id);
            Name(roots.len() as u32 - 1)
        })
    });
    let mut bodies = vec![function];
    bodies.extend(frame.all_inlines().into_iter().map(|inline| inline.callee));
    let mut copies: HashSet<Id> = bodies.iter().copied().collect();
    let named = copies.iter().flat_map(|&body| named_in(symbols, body));
    let more: Vec<Id> = match wanted {
        Copies::None => Vec::new(),
        Copies::Named => named
            .filter(|&id| symbols.entry(id).stub.is_some())
            .collect(),
        Copies::Inlined => named.filter(|&id| is_small_constant(symbols, id)).collect(),
    };
    copies.extend(more);
    let is_optimized =
        |&id: &Id| program.module(program.symbol(id).origin.module).pipeline == Pipeline::FullLto;
    let plan = PlanSlice {
        inputs_optimized: bodies.iter().all(is_optimized),
        names: roots.iter().map(|&id| symbols.name(id).to_vec()).collect(),
        rewrites: vec![(Name(0), named_frame)],
        runs_in_place: true,
        ..PlanSlice::default()
    };
    let bitcode = sinter_link::emit(
        program,
        &Part {
            symbols,
            roots,
            copies,
        },
    )?
    .into_vec();
    Ok(Job { bitcode, plan })
}

/// The object of a whole program that will be a shared library.
pub fn compile_library(program: &Program<'_>) -> Result<Vec<u8>> {
    crate::symbols::check_target(program)?;
    let bitcode = sinter_link::emit(program, &program.everything())?.into_vec();
    let plan = PlanSlice::default();
    sinter_llvm::jit::compile_library(&Job { bitcode, plan }).map_err(anyhow::Error::msg)
}

fn is_small_constant(symbols: &Symbols, id: Id) -> bool {
    let (symbol, store) = (symbols.program.symbol(id), symbols.program.store());
    let (head, mut parts) = (symbol.head, Vec::from_iter(symbol.operands[0]));
    let is_fixed = head.linkage.is_odr() || !symbols.may_be_replaced(id);
    if head.kind != Kind::Variable
        || !head.constant
        || head.externally_initialized
        || !head.provides_symbol()
        || !is_fixed
    {
        return false;
    }
    let mut size = 0;
    while let Some(part) = parts.pop() {
        let Some(record) = store.get(part) else {
            continue;
        };
        size += record.operands().len();
        if size > LARGEST_COPIED_CONSTANT
            || record.is(Space::Value, sinter_bitcode::codes::constant::BLOCK_ADDRESS)
        {
            return false;
        }
        parts.extend(store.values_in(part));
    }
    true
}

impl Selection for Part<'_> {
    fn roots(&self) -> &[Id] {
        &self.roots
    }

    fn symbol(&self, id: Id, store: &mut Store<'_>) -> Option<Symbol<'_>> {
        let mut symbol = renamed(self.symbols, id);
        let is_own = symbol.head.provides_symbol();
        if id == self.roots[0] {
            symbol.head.linkage = Linkage::External;
        } else if self.copies.contains(&id) {
            symbol.head.linkage = Linkage::AvailableExternally;
        } else if symbol.head.defined {
            symbol.declare(store);
        }
        let head = &mut symbol.head;
        (head.visibility, head.dso_local, symbol.section) = (Visibility::Default, is_own, None);
        head.thread_local = if head.thread_local == 0 {
            0
        } else {
            LOCAL_EXEC
        };
        Some(symbol)
    }

    fn stand_in(&self, id: Id) -> Id {
        self.symbols.stand_in(id)
    }

    fn named_metadata(&self, _: &mut Store<'_>) -> Vec<NamedMetadata> {
        module_flags(self.symbols.program)
    }

    fn assembly(&self) -> Vec<u8> {
        Vec::new()
    }

    fn source_name(&self) -> &[u8] {
        b"sinter-run"
    }
}
