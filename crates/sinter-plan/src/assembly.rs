//! Finds the symbols that assembly names, which neither the IR nor the linker knows it uses.
//!
//! Any word in the text may be a name. An external symbol that is named stays external. A local
//! one keeps its name and stays in the object that the text is in. So does whatever may depend
//! on the labels, macros and directives of its module's assembly.

use crate::facts::Facts;
use crate::table::PerSymbol;
use hashbrown::{HashMap, HashSet};
use sinter_link::{Id, Program};

#[derive(Debug, Default)]
pub struct Assembly {
    /// Every word of all assembly.
    pub words: HashSet<Vec<u8>>,
    pub local_symbols: HashSet<Id>,
    /// The definitions that must be in the same object as their module's assembly.
    pub bound: HashSet<Id>,
    /// The modules whose local names might clash with another's.
    pub secluded: HashSet<u32>,
    /// The `.symver` lines that choose a version of an undefined symbol, for all objects.
    pub versions: Vec<u8>,
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let in_word = |letter: &u8| {
        letter.is_ascii_alphanumeric() || !letter.is_ascii() || matches!(letter, b'_' | b'.' | b'$')
    };
    let plain = text
        .split(move |letter| !in_word(letter))
        .map(|word| &word[word.iter().take_while(|&&letter| letter == b'$').count()..]);
    let quoted = text.split(|&letter| letter == b'"').skip(1).step_by(2);
    plain
        .chain(quoted)
        .filter(|word| word.first().is_some_and(|first| !first.is_ascii_digit()))
}

fn statements(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&letter| matches!(letter, b'\n' | b';'))
        .map(<[u8]>::trim_ascii)
}

/// Whether other assembly or code could refer to something that the text defines.
fn defines_names(text: &[u8]) -> bool {
    statements(text).any(|statement| {
        match words(statement)
            .next()
            .filter(|word| statement.starts_with(word))
        {
            Some(b".macro" | b".set" | b".equ" | b".equiv" | b".comm" | b".lcomm" | b".symver") => {
                true
            }
            // Inline assembly makes a label unique with `${:uid}`, which ends the word at its `$`.
            Some(word) => matches!(
                statement[word.len()..].trim_ascii_start().first(),
                Some(b':' | b'=')
            ),
            None => false,
        }
    })
}

/// The `.symver` statements, each with a name and the versioned name that it gives that.
fn versions(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8], &[u8])> {
    statements(text).filter_map(|statement| {
        let operands = statement.strip_prefix(b".symver")?;
        let versioned = operands
            .split(|&letter| letter == b',')
            .nth(1)?
            .trim_ascii();
        let bare = (versioned.strip_prefix(b"\"")).and_then(|rest| rest.strip_suffix(b"\""));
        Some((
            statement,
            words(operands).next()?,
            bare.unwrap_or(versioned),
        ))
    })
}

/// Those of the text's `lost` definitions that aren't needed under a versioned name either.
pub fn discardable<'n>(text: &[u8], lost: &[&'n [u8]]) -> impl Iterator<Item = &'n [u8]> {
    let all: HashSet<&[u8]> = lost.iter().copied().collect();
    let needed: HashSet<&[u8]> = versions(text)
        .filter_map(|(_, name, versioned)| (!all.contains(versioned)).then_some(name))
        .collect();
    (lost.iter().copied()).filter(move |name| !needed.contains(name))
}

/// Whether assembling the text may read other files.
pub fn reads_files(text: &[u8]) -> bool {
    words(text)
        .any(|word| word.eq_ignore_ascii_case(b".incbin") || word.eq_ignore_ascii_case(b".include"))
}

/// The name that assembly knows a symbol by.
pub fn assembly_name(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"\x01").unwrap_or(name)
}

impl Assembly {
    pub fn examine(program: &Program<'_>, facts: &PerSymbol<Facts>) -> Self {
        let mut result = Self::default();
        let mut members: HashMap<u32, Vec<Id>> = HashMap::new();
        let with_inline = program
            .symbol_ids()
            .filter(|&id| !facts[id].inline_assembly.is_empty())
            .map(|id| program.symbol(id).origin.module);
        members.extend(
            program
                .loaded_modules()
                .filter(|&module| program.module(module).has_assembly)
                .chain(with_inline)
                .map(|module| (module, Vec::new())),
        );
        if members.is_empty() {
            return result;
        }
        for id in program
            .symbol_ids()
            .filter(|&id| program.symbol(id).head.defined)
        {
            members
                .entry(program.symbol(id).origin.module)
                .and_modify(|members| members.push(id));
        }
        let mut versions_seen = HashSet::new();
        for module in program.loaded_modules() {
            if let Some(members) = members.get(&module) {
                result.examine_module(program, facts, module, members, &mut versions_seen);
            }
        }
        result
    }

    fn examine_module(
        &mut self,
        program: &Program<'_>,
        facts: &PerSymbol<Facts>,
        module: u32,
        members: &[Id],
        versions_seen: &mut HashSet<Vec<u8>>,
    ) {
        let name = |id: Id| assembly_name(program.symbol(id).name());
        let defined: HashMap<&[u8], Id> = members.iter().map(|&id| (name(id), id)).collect();
        let is_local = |&id: &Id| program.symbol(id).head.linkage.is_local();
        let mut own_text = Vec::new();
        program.append_assembly(module, &mut own_text);

        let inline = members.iter().flat_map(|&id| {
            facts[id]
                .inline_assembly
                .iter()
                .map(move |text| (Some(id), text))
        });
        let mut shared_words: HashSet<&[u8]> = HashSet::new();
        let mut named_locals: HashSet<Id> = HashSet::new();
        let mut has_names = false;
        for (function, text) in [(None, &own_text)].into_iter().chain(inline) {
            let defines = defines_names(text);
            let named: Vec<Id> = words(text)
                .filter_map(|word| defined.get(word).copied())
                .collect();
            let locals = named.iter().copied().filter(is_local);
            words(text).for_each(|word| _ = self.words.get_or_insert_with(word, <[u8]>::to_vec));
            named_locals.extend(locals.clone());
            if locals.clone().next().is_some() {
                self.bound.extend(locals.chain(function));
            }
            if defines || function.is_none() {
                has_names |= defines;
                shared_words.extend(words(text));
                self.bound.extend(named);
            }
        }
        if has_names || !named_locals.is_empty() {
            self.secluded.insert(module);
        }

        // A local that is named can't be renamed, so its users can't be elsewhere. A declaration
        // that is named may be one of the assembly's own labels.
        for &id in members {
            let depends = |target: Id| {
                named_locals.contains(&target)
                    || !program.symbol(target).head.defined && shared_words.contains(name(target))
            };
            if (has_names && !facts[id].inline_assembly.is_empty())
                || facts[id].edges.iter().any(|edge| depends(edge.target))
            {
                self.bound.insert(id);
            }
        }

        self.local_symbols.extend(named_locals);

        let label = |statement| {
            let word = words(statement).next()?;
            (statement.strip_prefix(word)?.starts_with(b":")).then_some(word)
        };
        let labels: HashSet<&[u8]> = statements(&own_text).filter_map(label).collect();
        for (statement, name, versioned) in versions(&own_text) {
            let is_reference = versioned.iter().filter(|&&letter| letter == b'@').count() == 1;
            if is_reference
                && !defined.contains_key(name)
                && !labels.contains(name)
                && versions_seen.insert(statement.to_vec())
            {
                self.versions.extend(statement.iter().chain(b"\n"));
            }
        }
    }
}
