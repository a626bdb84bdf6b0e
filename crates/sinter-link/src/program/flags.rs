//! Merges module flags, each by the behaviour that it names.

use super::Program;
use crate::error::quoted;
use crate::store::Operand;
use crate::{Error, Id, NamedMetadata, Result};
use hashbrown::{HashMap, HashSet};
use sinter_bitcode::codes::metadata;
use sinter_bitcode::schema::Space;

/// ThinLTO never merges modules, so its users may have conflicts in these. They only inform
/// optimizations, which do without them.
pub const ADVISORY: [&[u8]; 6] = [
    b"EnableSplitLTOUnit",
    b"ThinLTO",
    b"UnifiedLTO",
    b"ProfileSummary",
    b"CSProfileSummary",
    b"wchar_size",
];

/// Many flags can share one long list, so the size of the inputs does not bound the joined lists.
const APPENDED_LIMIT: usize = 1 << 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Behaviour {
    Error,
    Warning,
    Require,
    Override,
    Append,
    AppendUnique,
    Max,
    Min,
}

#[derive(Debug, Clone)]
struct Flag {
    node: Id,
    behaviour: Behaviour,
    key: Id,
    value: Id,
    /// Where the value came from.
    module: u32,
    /// The last of the modules with flags to have this one, and how many of them have.
    last_module: u32,
    modules: u32,
    /// The elements so far, once a list has been appended to.
    appended: Option<Vec<Operand>>,
}

impl Program<'_> {
    /// The value of a module flag.
    pub fn flag(&self, name: &[u8]) -> Option<Id> {
        let mut flags = self.flags.iter().filter_map(|&flag| self.store.tuple(flag));
        flags
            .find(|flag| flag.reference(1).and_then(|key| self.string(key)) == Some(name))?
            .reference(2)
    }

    /// The integer that a metadata node wraps.
    pub fn metadata_integer(&self, node: Id) -> Option<i64> {
        self.store.integer(self.store.wrapped_value(node)?)
    }

    /// A conflict in one of the `droppable` flags removes it, and in any other is an error.
    pub(super) fn merge_flags(&mut self, droppable: &[&[u8]]) -> Result<()> {
        let mut dropped = HashSet::new();
        let mut flags: Vec<Flag> = Vec::new();
        let mut positions: HashMap<Id, usize> = HashMap::new();
        let mut requirements = HashSet::new();
        let mut warnings = Vec::new();
        let mut modules_with_flags = 0;
        let mut appended = 0;
        for module in self.loaded_modules() {
            let Some((_, nodes)) = self
                .named_metadata_of(module)
                .find(|(name, _)| *name == NamedMetadata::FLAGS)
            else {
                continue;
            };
            modules_with_flags += 1;
            for node in nodes {
                let flag = self
                    .read_flag(node, module)
                    .ok_or_else(|| self.error_in(module, "a module flag is malformed"))?;
                if flag.behaviour == Behaviour::Require {
                    flags.extend(requirements.insert(flag.value).then_some(flag));
                } else if let Some(&position) = positions.get(&flag.key) {
                    let key = flag.key;
                    let length = |flag: &Flag| flag.appended.as_ref().map_or(0, Vec::len);
                    let before = length(&flags[position]);
                    match self.merge_flag(&mut flags[position], flag, &mut warnings) {
                        Err(_)
                            if self
                                .string(key)
                                .is_some_and(|name| droppable.contains(&name)) =>
                        {
                            _ = dropped.insert(key)
                        }
                        result => result?,
                    }
                    appended += length(&flags[position]).saturating_sub(before);
                    if appended > APPENDED_LIMIT {
                        let cause = format_args!(
                            "module flags append more than the limit of {APPENDED_LIMIT} elements"
                        );
                        return Err(self.error_in(module, cause));
                    }
                } else {
                    positions.insert(flag.key, flags.len());
                    flags.push(flag);
                }
            }
        }
        self.warnings.append(&mut warnings);
        for flag in &mut flags {
            self.finish_flag(flag, modules_with_flags);
        }
        for flag in flags
            .iter()
            .filter(|flag| flag.behaviour == Behaviour::Require)
        {
            let pair = self
                .store
                .tuple(flag.value)
                .and_then(|pair| pair.reference(0).zip(pair.reference(1)));
            let (key, value) = pair.ok_or_else(|| {
                self.error_in(flag.module, "a module flag's requirement is malformed")
            })?;
            let actual = positions.get(&key).map(|&position| &flags[position]);
            if actual.map(|actual| actual.value) != Some(value) {
                let found = actual.map_or("no input sets it".into(), |actual| {
                    format!("it is {}", self.describe(actual))
                });
                let (name, value) = (self.show(key, 0), self.show(value, 0));
                return Err(self.error_in(
                    flag.module,
                    format_args!("module flag {name} is required to be {value}, but {found}"),
                ));
            }
        }
        self.flags = flags
            .iter()
            .filter(|flag| !dropped.contains(&flag.key))
            .map(|flag| flag.node)
            .collect();
        Ok(())
    }

    fn read_flag(&self, node: Id, module: u32) -> Option<Flag> {
        use Behaviour::*;
        let tuple = self
            .store
            .tuple(node)
            .filter(|tuple| tuple.operands().len() == 3)?;
        let number = usize::try_from(self.metadata_integer(tuple.reference(0)?)?).ok()?;
        let behaviour = *[
            Error,
            Warning,
            Require,
            Override,
            Append,
            AppendUnique,
            Max,
            Min,
        ]
        .get(number.checked_sub(1)?)?;
        let (key, value) = (tuple.reference(1)?, tuple.reference(2)?);
        self.string(key)?;
        Some(Flag {
            node,
            behaviour,
            key,
            value,
            module,
            last_module: module,
            modules: 1,
            appended: None,
        })
    }

    fn merge_flag(&self, old: &mut Flag, mut new: Flag, warnings: &mut Vec<String>) -> Result<()> {
        use Behaviour::{Append, AppendUnique, Max, Min, Override, Warning};
        old.modules += u32::from(std::mem::replace(&mut old.last_module, new.module) != new.module);
        new.modules = old.modules;
        let clash = |what: &str| {
            format!(
                "module flag {} has conflicting {what}: {} and {}",
                self.show(new.key, 0),
                self.describe(old),
                self.describe(&new)
            )
        };
        let differs = old.value != new.value;
        let behaviour = match (old.behaviour, new.behaviour) {
            (Override, Override) | (Behaviour::Error, Behaviour::Error) if differs => {
                return Err(Error::new(clash("values")));
            }
            (Override, _) => return Ok(()),
            (_, Override) => Override,
            (Warning, other @ (Warning | Max | Min)) | (other @ (Max | Min), Warning) => {
                warnings.extend(differs.then(|| clash("values")));
                other
            }
            (first, second) if first == second => first,
            (first, second) => {
                return Err(Error::new(clash(&format!(
                    "behaviours, {first:?} and {second:?}"
                ))));
            }
        };
        match behaviour {
            Override => *old = new,
            Max | Min => {
                let number = |flag: &Flag| {
                    self.metadata_integer(flag.value)
                        .ok_or_else(|| Error::new(clash("types")))
                };
                let (first, second) = (number(old)? as u64, number(&new)? as u64);
                if old.behaviour != behaviour {
                    (old.behaviour, old.node) = (behaviour, new.node);
                }
                if second != first && (second > first) == (behaviour == Max) {
                    (old.value, old.module) = (new.value, new.module);
                }
            }
            Append | AppendUnique => {
                let (Some(first), Some(second)) =
                    (self.store.tuple(old.value), self.store.tuple(new.value))
                else {
                    return Err(Error::new(clash("types")));
                };
                old.appended
                    .get_or_insert_with(|| first.operands().collect())
                    .extend(second.operands());
            }
            _ => {}
        }
        Ok(())
    }

    /// Makes the flag's node say what the merge decided.
    fn finish_flag(&mut self, flag: &mut Flag, modules_with_flags: u32) {
        let store = &mut self.store;
        // A minimum that some module doesn't state is zero: a protection holds only if all have it.
        if flag.behaviour == Behaviour::Min
            && flag.modules < modules_with_flags
            && let Some(ty) = store
                .get_as(flag.value, Space::Metadata, metadata::VALUE)
                .and_then(|value| value.reference(0))
            && store
                .wrapped_value(flag.value)
                .and_then(|value| store.integer(value))
                .is_some_and(|number| number != 0)
        {
            let zero = store.add_integer(ty, 0);
            flag.value = store.add(
                Space::Metadata,
                metadata::VALUE,
                &[Operand::Required(ty), Operand::Required(zero)],
            );
        }
        let mut code = metadata::TUPLE;
        if let Some(mut elements) = flag.appended.take() {
            let mut seen = HashSet::new();
            elements.retain(|&element| flag.behaviour == Behaviour::Append || seen.insert(element));
            code = metadata::DISTINCT_TUPLE;
            flag.value = store.add(Space::Metadata, code, &elements);
        }
        let mut operands: Vec<Operand> = store
            .tuple(flag.node)
            .expect("it was read")
            .operands()
            .collect();
        if std::mem::replace(&mut operands[2], Operand::Optional(flag.value)).id()
            != Some(flag.value)
        {
            flag.node = store.add(Space::Metadata, code, &operands);
        }
    }

    fn describe(&self, flag: &Flag) -> String {
        format!(
            "{} in {}",
            self.show(flag.value, 0),
            self.modules[flag.module as usize].name
        )
    }

    /// A short rendering of a flag's value.
    fn show(&self, node: Id, depth: usize) -> String {
        const SHOWN: usize = 8;
        const LETTERS_SHOWN: usize = 200;
        if let Some(number) = self.metadata_integer(node) {
            number.to_string()
        } else if let Some(text) = self.string(node) {
            quoted(&text[..text.len().min(LETTERS_SHOWN)])
        } else if let Some(tuple) = self.store.tuple(node).filter(|_| depth < 2) {
            let mut items: Vec<String> = tuple
                .references()
                .take(SHOWN)
                .map(|item| self.show(item, depth + 1))
                .collect();
            items.extend((tuple.operands().len() > SHOWN).then(|| "…".into()));
            format!("{{{}}}", items.join(", "))
        } else {
            "…".into()
        }
    }
}
