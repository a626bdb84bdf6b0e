//! Finds symbols that another can stand in for: aliases, and functions that are identical.
//!
//! A function's shape is a digest of its records with the symbols left out. Functions fold if
//! their shapes agree and so do the symbols, after the folds of the round before. Each function's
//! debug info is its own, so those that have any never fold: a debugger would show the wrong one.

use crate::Result;
use crate::fuel::{Decision, Fuel};
use crate::plan::Analysis;
use crate::table::PerSymbol;
use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;
use sinter_bitcode::schema::Space;
use sinter_bitcode::schema::body::Visitor;
use sinter_bitcode::schema::global::{Kind, UnnamedAddress};
use sinter_link::store::Store;
use sinter_link::{Body, Id};
use xxhash_rust::xxh3::xxh3_128;

/// Each round folds callers of what the last one folded, and later ones find little.
const ROUNDS: usize = 4;

/// Sends each reference to an alias that only the bitcode uses straight to its target.
pub fn bypass_aliases(analysis: &Analysis<'_>, stand_ins: &mut PerSymbol<Id>, fuel: &mut Fuel) {
    let Analysis {
        program,
        standings,
        liveness,
        ..
    } = analysis;
    for &id in &liveness.symbols {
        let alias = program.symbol(id);
        if alias.head.kind == Kind::Alias
            && !standings[id].is_root
            && let Some(target) = alias.operands[0]
            && let Some(symbol) = program.as_symbol(target)
            && matches!(symbol.head.kind, Kind::Function | Kind::Variable)
            && (symbol.ty, symbol.head.thread_local) == (alias.ty, alias.head.thread_local)
            && symbol.head.unnamed_address <= alias.head.unnamed_address
            && standings[target].is_exact()
            && !standings[target].is_replaceable
            && fuel.allows(Decision::BypassAlias, id)
        {
            stand_ins[id] = target;
        }
    }
}

pub fn fold_functions(
    analysis: &Analysis<'_>,
    stand_ins: &mut PerSymbol<Id>,
    fuel: &mut Fuel,
) -> Result<()> {
    let Analysis {
        program,
        facts,
        standings,
        liveness,
        assembly,
    } = analysis;
    let mut anchored: HashSet<Id> = HashSet::new();
    for &id in &liveness.symbols {
        let is_alias = matches!(program.symbol(id).head.kind, Kind::Alias | Kind::IFunc);
        anchored.extend(
            facts[id]
                .edges
                .iter()
                .filter(|edge| edge.is_tied || is_alias)
                .flat_map(|edge| [id, edge.target]),
        );
    }
    let is_candidate = |&id: &Id| {
        let head = program.symbol(id).head;
        head.kind == Kind::Function
            && head.provides_symbol()
            && !standings[id].is_root
            && (head.unnamed_address != UnnamedAddress::Nowhere || !liveness.escapes[id])
            && !facts[id].traits.forbids_optimization()
            && facts[id].subprogram.is_none()
            && facts[id].inline_assembly.is_empty()
            && !anchored.contains(&id)
            && !assembly.bound.contains(&id)
            && liveness.fellows(program, id).is_none()
    };
    let candidates: Vec<Id> = liveness
        .symbols
        .iter()
        .copied()
        .filter(is_candidate)
        .collect();
    let shapes: Vec<Result<Shape>> = candidates
        .par_iter()
        .map_init(Vec::new, |operands, &id| Shape::of(analysis, id, operands))
        .collect();
    let mut shapes: Vec<Shape> = shapes.into_iter().collect::<Result<_>>()?;

    for _ in 0..ROUNDS {
        let mut leaders: HashMap<(u128, Vec<Option<Id>>), Id> =
            HashMap::with_capacity(shapes.len());
        let mut folds = Vec::new();
        shapes.retain(|shape| {
            let symbols = shape
                .symbols
                .iter()
                .map(|&symbol| Some(stand_ins[symbol]).filter(|&symbol| symbol != shape.function))
                .collect();
            let leader = *leaders
                .entry((shape.digest, symbols))
                .or_insert(shape.function);
            let folds_away =
                leader != shape.function && fuel.allows(Decision::Fold, shape.function);
            folds.extend(folds_away.then_some((shape.function, leader)));
            !folds_away
        });
        if folds.is_empty() {
            break;
        }
        folds
            .into_iter()
            .for_each(|(function, leader)| stand_ins[function] = leader);
        for id in program.symbol_ids() {
            stand_ins[id] = stand_ins[stand_ins[id]];
        }
    }
    Ok(())
}

struct Shape {
    function: Id,
    digest: u128,
    /// The symbols that the body names directly, at each use.
    symbols: Vec<Id>,
}

impl Shape {
    fn of(analysis: &Analysis<'_>, function: Id, operands: &mut Vec<u64>) -> Result<Self> {
        let (symbol, store) = (analysis.program.symbol(function), analysis.program.store());
        let body = analysis
            .program
            .body(function)
            .expect("it is a defined function");
        let ids = [
            Some(symbol.ty),
            symbol.attributes,
            symbol.section,
            symbol.collector,
        ]
        .into_iter()
        .chain(symbol.operands);
        let mut key: Vec<u64> = ids.map(|id| id.map_or(0, Id::index) as u64).collect();
        key.extend([
            symbol.head.calling_convention.into(),
            symbol.head.alignment.into(),
            u64::from(symbol.head.address_space),
        ]);
        let mut digester = Digester {
            store,
            body,
            function,
            in_loop_attachment: false,
            key,
            symbols: Vec::new(),
        };
        body.walk(operands, &mut digester)?;
        Ok(Self {
            function,
            digest: xxh3_128(bytemuck::cast_slice(&digester.key)),
            symbols: digester.symbols,
        })
    }
}

/// Writes a body with the program's ids for its module's, and local values numbered from one.
struct Digester<'p> {
    store: &'p Store<'p>,
    body: Body<'p>,
    function: Id,
    /// The last index was the kind of metadata that describes a loop.
    in_loop_attachment: bool,
    key: Vec<u64>,
    symbols: Vec<Id>,
}

impl Visitor for Digester<'_> {
    fn index(&mut self, space: Space, index: u32) -> u32 {
        let Some(id) = self.body.id(space, index) else {
            // A fixed sync scope, or a local node, whose contents the walk doesn't show.
            self.key.push(if space == Space::Metadata {
                self.function.index() as u64
            } else {
                0
            });
            return index;
        };
        // A loop's properties are a distinct tuple that starts with itself.
        let names_loop = std::mem::replace(
            &mut self.in_loop_attachment,
            space == Space::MetadataKind && self.store.is_named(id, b"llvm.loop"),
        );
        if let Some(tuple) = self
            .store
            .tuple(id)
            .filter(|tuple| names_loop && tuple.reference(0) == Some(id))
        {
            self.key.extend(
                tuple
                    .references()
                    .skip(1)
                    .map(|property| property.index() as u64),
            );
            return 0;
        }
        id.index() as u32
    }

    fn value(&mut self, index: u32) -> u32 {
        let Some(id) = self.body.id(Space::Value, index) else {
            return index.wrapping_add(self.shift());
        };
        let is_symbol = self.store.get(id).is_none() && id != Id::ABSENT;
        self.symbols.extend(is_symbol.then_some(id));
        self.key.push(if is_symbol { 0 } else { id.index() as u64 });
        0
    }

    fn debug_value(&mut self, index: u32) -> u32 {
        self.value(index)
    }

    fn shift(&self) -> u32 {
        1u32.wrapping_sub(self.body.first_argument())
    }

    fn record(&mut self, block: u32, code: u32, operands: &[u64], _: Option<u32>) {
        self.key
            .extend([block.into(), code.into(), operands.len() as u64]);
        self.key.extend(operands);
    }
}
