//! Names the local symbols that other partitions refer to.
//!
//! A name depends on the symbol and on the last part of its source file's name, so it is the same
//! in every checkout and after edits elsewhere. Profilers and demanglers know the `.llvm.` suffix.

use crate::plan::Analysis;
use crate::table::PerSymbol;
use hashbrown::{HashMap, HashSet};
use sinter_bitcode::schema::global::Linkage;
use sinter_bitcode::schema::tables;
use sinter_link::store::Operand;
use sinter_link::{Id, Program};
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

pub fn file_name<'p>(program: &'p Program<'_>, module: u32) -> &'p [u8] {
    program
        .module(module)
        .source_name
        .rsplit(|&letter| letter == b'/')
        .next()
        .unwrap_or_default()
}

pub fn promote(
    analysis: &Analysis<'_>,
    is_shared: &PerSymbol<bool>,
    homes: &PerSymbol<Option<u32>>,
    relocatable: bool,
) -> HashMap<Id, Vec<u8>> {
    let Analysis {
        program,
        standings,
        liveness,
        ..
    } = analysis;
    // Two relocatable outputs may meet in a later link, and differ in what they define.
    let roots = liveness
        .symbols
        .iter()
        .filter(|&&id| relocatable && standings[id].is_root);
    let salt = roots.fold(0, |salt, &id| {
        xxh3_64_with_seed(program.symbol(id).name(), salt)
    });

    let is_local = |id: Id| program.symbol(id).head.linkage.is_local();
    let mut taken: HashSet<Vec<u8>> = HashSet::new();
    let mut last_number: HashMap<(&[u8], u64), u64> = HashMap::new();
    let mut names = HashMap::new();
    for &id in liveness
        .symbols
        .iter()
        .filter(|&&id| is_shared[id] && homes[id].is_some() && is_local(id))
    {
        let symbol = program.symbol(id);
        let mut hasher = Xxh3::with_seed(salt);
        hasher.update(file_name(program, symbol.origin.module));
        // The compiler numbers string literals, so a new one would rename all that follow it.
        let data = symbol.operands[0].and_then(|initializer| program.store().get(initializer));
        let stem = match data.filter(|data| {
            symbol.head.linkage == Linkage::Private
                && symbol.head.constant
                && tables::is_plain_constant(data.code)
        }) {
            Some(data) => {
                data.operands().for_each(|operand| {
                    if let Operand::Number(number) = operand {
                        hasher.update(&number.to_le_bytes())
                    }
                });
                b"literal".as_slice()
            }
            None => symbol.name().strip_prefix(b".L").unwrap_or(symbol.name()),
        };
        let first = hasher.digest() >> 16;
        let number = last_number.entry((stem, first)).or_insert(first);
        let name = loop {
            *number += 1;
            let name = [
                if stem.is_empty() { b"unnamed" } else { stem },
                format!(".llvm.{number}").as_bytes(),
            ]
            .concat();
            if taken.insert(name.clone()) {
                break name;
            }
        };
        names.insert(id, name);
    }
    names
}
