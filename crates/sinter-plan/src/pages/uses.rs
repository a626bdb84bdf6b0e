//! Finds which variables the functions and loops use together, and which ones threads contend for.

use super::items::Items;
use crate::code::{Code, Graph, Value};
use crate::guided::Evidence;
use crate::plan::{Analysis, Improvements};
use crate::table::PerSymbol;
use hashbrown::HashSet;
use rayon::prelude::*;
use sinter_bitcode::codes::inst;
use sinter_job::pages::Area;
use sinter_link::{Id, Program};

/// A callee up to this cost may be inlined, so its variables count as its callers' too.
const INLINE_COST_LIMIT: u32 = 130;
const INLINE_DEPTH: u32 = 2;
/// The most variables that a callee adds to its callers'.
const INLINED_ITEM_LIMIT: usize = 64;
/// How far the constants and instructions that derive an address are followed.
const ADDRESS_DEPTH: u32 = 6;

/// How the names start of library functions that take a lock or an atomic variable by its address.
const SYNCHRONIZERS: [&str; 8] = [
    "pthread_",
    "mtx_",
    "cnd_",
    "sem_",
    "omp_",
    "__atomic_",
    "__sync_",
    "__aarch64_",
];

/// The items that a function or a loop uses, each once and with a weight.
pub type Region = Vec<(usize, u64)>;

pub struct Uses {
    /// For each function, its whole body and then its outermost loops.
    pub regions: Vec<Vec<Region>>,
    pub contended: HashSet<Id>,
}

/// One use of a variable or a callee.
struct Mention {
    symbol: Id,
    /// The header of the outermost loop around it.
    around: Option<u32>,
    weight: u64,
}

#[derive(Default)]
struct Body {
    /// By loop.
    mentions: Vec<Mention>,
    written_atomically: Vec<Id>,
    writes_atomically_through_pointer: bool,
    /// Variables whose addresses it passes, each with the callee.
    passed: Vec<(Id, Id)>,
}

pub fn gather(
    analysis: &Analysis<'_>,
    improvements: &Improvements,
    evidence: Option<&Evidence<'_>>,
    items: &Items,
) -> Uses {
    let Analysis {
        program,
        facts,
        liveness,
        ..
    } = analysis;
    let mut is_live = PerSymbol::filled(program, false);
    liveness.symbols.iter().for_each(|&id| is_live[id] = true);
    let bodies = PerSymbol::compute(program, |id| {
        let code = is_live[id].then(|| Code::read(program, id))??;
        let counts = evidence.and_then(|evidence| evidence.block_counts(id, &code));
        Some(read(program, &improvements.stand_ins, items, &code, counts))
    });
    let contended = find_contended(analysis, items, &bodies);

    let expand = |inlined: &PerSymbol<Region>, mentions: &[Mention]| {
        let mut region = Region::new();
        for &Mention { symbol, weight, .. } in
            mentions.iter().filter(|it| !contended.contains(&it.symbol))
        {
            region.extend(items.of(symbol).map(|item| (item, weight)));
            region.extend(inlined[symbol].iter().map(|&(item, _)| (item, weight)));
        }
        summed(region)
    };
    // Each round lets callers see one more level of calls.
    let mut inlined: PerSymbol<Region> = PerSymbol::filled(program, Vec::new());
    for _ in 0..INLINE_DEPTH {
        inlined = PerSymbol::compute(program, |id| {
            let body = bodies[id]
                .as_ref()
                .filter(|_| facts[id].inline_cost <= INLINE_COST_LIMIT);
            let mut region = body.map_or_else(Region::new, |body| expand(&inlined, &body.mentions));
            region.truncate(INLINED_ITEM_LIMIT);
            region
        });
    }
    let regions = |&id: &Id| {
        let mentions = &bodies[id].as_ref()?.mentions;
        let frame = improvements.rewrites.frames.get(&id);
        let planned = frame.into_iter().flat_map(|frame| frame.all_inlines());
        let parts = planned.filter_map(|inline| Some(&bodies[inline.callee].as_ref()?.mentions));
        let whole = summed(
            parts
                .chain([mentions])
                .flat_map(|part| expand(&inlined, part))
                .collect(),
        );
        let loops = mentions
            .chunk_by(|a, b| a.around == b.around)
            .filter(|run| run[0].around.is_some());
        Some(
            std::iter::once(whole)
                .chain(loops.map(|run| expand(&inlined, run)))
                .collect(),
        )
    };
    Uses {
        regions: liveness.symbols.par_iter().filter_map(regions).collect(),
        contended,
    }
}

/// Adds up the weights of each key, and sorts by key.
pub fn summed<K: Ord + Copy>(mut weights: Vec<(K, u64)>) -> Vec<(K, u64)> {
    weights.sort_unstable();
    let runs = weights.chunk_by(|a, b| a.0 == b.0);
    runs.map(|run| (run[0].0, run.iter().map(|one| one.1).sum()))
        .collect()
}

/// The variables that are written atomically, or passed to a function that may do that to them.
fn find_contended(
    analysis: &Analysis<'_>,
    items: &Items,
    bodies: &PerSymbol<Option<Body>>,
) -> HashSet<Id> {
    let synchronizes = |callee: Id| match &bodies[callee] {
        Some(body) => body.writes_atomically_through_pointer,
        None => {
            let name = analysis.program.symbol(callee).name();
            (SYNCHRONIZERS.iter()).any(|prefix| name.starts_with(prefix.as_bytes()))
        }
    };
    let mut contended = HashSet::new();
    for body in (analysis.liveness.symbols.iter()).filter_map(|&id| bodies[id].as_ref()) {
        let passed = body
            .passed
            .iter()
            .filter(|&&(_, callee)| synchronizes(callee));
        contended.extend(passed.map(|&(variable, _)| variable));
        contended.extend(&body.written_atomically);
    }
    contended.retain(|&id| {
        items
            .of(id)
            .is_some_and(|item| items.list[item].area != Area::ReadOnly)
    });
    contended
}

/// Weights grow slowly with a profile's counts, since the size of cold code matters too.
fn read(
    program: &Program<'_>,
    stand_ins: &PerSymbol<Id>,
    items: &Items,
    code: &Code,
    counts: Option<Vec<f64>>,
) -> Body {
    let symbol = |value: Value| Some(stand_ins[base(program, code, value)?]);
    let variable = |&value: &Value| symbol(value).filter(|&id| items.of(id).is_some());
    let (graph, mut body) = (Graph::new(code), Body::default());
    for &block in &graph.order {
        let weight = 1 + match &counts {
            Some(counts) => u64::from((counts[block as usize] as u64 | 1).ilog2().pow(2)),
            None => 2 * u64::from(graph.loop_depth(block).min(4)),
        };
        let around = graph.loops(block).take(64).last();
        for instruction in code.in_block(block) {
            let values = code.values(instruction);
            let named = values
                .iter()
                .filter(|value| !matches!(value, Value::Instruction(_)));
            let callee = instruction
                .is_call()
                .then(|| code.callee(program, instruction));
            let callee = callee.flatten().map(|callee| stand_ins[callee]);
            let mentioned = named.filter_map(variable).chain(callee);
            (body.mentions).extend(mentioned.map(|symbol| Mention {
                symbol,
                around,
                weight,
            }));
            if let Some(callee) = callee {
                let passed = values.iter().filter_map(variable);
                body.passed
                    .extend(passed.map(|variable| (variable, callee)));
            } else if let inst::ATOMIC_STORE | inst::ATOMIC_UPDATE | inst::COMPARE_EXCHANGE =
                instruction.code
            {
                let target = values.first().and_then(|&address| symbol(address));
                body.written_atomically.extend(target);
                body.writes_atomically_through_pointer |= target.is_none();
            }
        }
    }
    body.mentions.sort_by_key(|mention| mention.around);
    body
}

/// The symbol that an address is computed from.
fn base(program: &Program<'_>, code: &Code, mut value: Value) -> Option<Id> {
    for _ in 0..ADDRESS_DEPTH {
        value = match value {
            Value::Symbol(id) => return Some(id),
            Value::Constant(id) => match program.store().values_in(id).next()? {
                first if program.as_symbol(first).is_some() => Value::Symbol(first),
                first => Value::Constant(first),
            },
            Value::Local(at) => *code.values(code.constants.get(at as usize)?).first()?,
            Value::Instruction(at) => {
                let instruction = code.instructions.get(at as usize);
                *code
                    .values(instruction.filter(|it| it.code == inst::GEP)?)
                    .first()?
            }
            Value::Argument(_) | Value::Absent => return None,
        }
    }
    None
}
