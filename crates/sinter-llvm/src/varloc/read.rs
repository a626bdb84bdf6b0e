//! Builds the solver's input from the shim's description of a function.

use std::ops::Range;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use sinter_varloc::{
    Assignment, BlockId, CallId, CellId, FrameChange, Function, Label, Operand, Scope, ScopeId,
    Step, Substitution, Variable, VariableId,
};

use super::Target;
use super::expression::Expressions;
use super::opcodes::Opcodes;
use super::registers::Registers;
use super::stack::Stack;
use crate::llvm::varloc::{self as raw, DebugValue, Header, Kind, Subregister};

/// The scope of variables whose own has no code. The scopes that have no parent are its children.
const NO_SCOPE: ScopeId = ScopeId::from_raw_unchecked(0);

/// What a cell stands for.
#[derive(Clone, Copy)]
pub enum Home {
    Family(u16),
    Object(usize),
}

pub struct Source {
    /// Zero if unknown.
    pub bits: u64,
    is_own_parameter: bool,
    scope: ScopeId,
    whole: Option<VariableId>,
}

/// It is kept from one function to the next, for its tables and its allocations.
pub struct Reader {
    pub(super) target: Target,
    pub(super) registers: Registers,
    pub(super) opcodes: Opcodes,
    pub(super) expressions: Expressions,
    pub(super) constants: Vec<raw::Operand>,
    constant_numbers: FxHashMap<raw::Operand, u32>,

    pub(super) function: Function,
    pub(super) stack: Stack,
    pub(super) homes: IndexVec<CellId, Home>,
    pub(super) family_cells: Vec<Option<CellId>>,
    pub(super) masks: IndexVec<CallId, raw::Operand>,
    pub(super) sources: Vec<Source>,
    fragments: FxHashMap<(u32, Range<u64>), VariableId>,
    /// By LLVM's numbers, which `edges` lead to.
    blocks: Vec<BlockId>,
    edges: Vec<(BlockId, u32)>,
    entry_values: bool,
    /// A debug value may name a spill slot by its address, and go stale when the slot is reused.
    addresses_are_suspect: bool,
    is_understood: bool,
}

fn label(packed: u64) -> Label {
    Label((packed >> 32) as u32, packed as u32)
}

impl Reader {
    pub(super) fn new(target: Target, header: &Header) -> Reader {
        Reader {
            target,
            registers: Registers::new(target, header.target, header.registers),
            opcodes: Opcodes::new(target, header.target),
            expressions: Expressions::default(),
            constants: Vec::new(),
            constant_numbers: FxHashMap::default(),
            function: Function::default(),
            stack: Stack::default(),
            homes: IndexVec::new(),
            family_cells: Vec::new(),
            masks: IndexVec::new(),
            sources: Vec::new(),
            fragments: FxHashMap::default(),
            blocks: Vec::new(),
            edges: Vec::new(),
            entry_values: false,
            addresses_are_suspect: false,
            is_understood: true,
        }
    }

    pub(super) fn begin(&mut self, header: &Header) {
        self.function.clear();
        self.function.scopes.push(Scope::default());
        self.stack
            .begin(self.target, header, &self.registers, &mut self.function);
        self.homes.clear();
        self.family_cells.clear();
        self.family_cells
            .resize(self.registers.families.len(), None);
        // A name of nothing needs some cell.
        self.register_cell(u16::from(self.registers.stack_pointer == 0));
        self.masks.clear();
        self.sources.clear();
        self.fragments.clear();
        self.blocks
            .resize(header.block_numbers as usize, BlockId::new(0));
        self.entry_values = header.entry_values;
        self.addresses_are_suspect = header.plain_and_optimized && self.stack.has_spills();
        self.is_understood = true;
    }

    pub fn block(&mut self, number: u32, starts_section: bool, is_landing_pad: bool) {
        self.blocks[number as usize] = self.function.start_block(starts_section);
        if !is_landing_pad {
            return;
        }
        for family in 0..self.registers.families.len() as u16 {
            if self.registers.families[family as usize].is_exception
                && let Some(cell) = self.register_cell(family)
            {
                self.function.push(Step::Define(cell));
            }
        }
        // The unwinder removes the arguments that were pushed.
        if let Some(frame) = self.stack.frame_of(self.registers.stack_pointer) {
            self.function
                .push(Step::Frame(frame, FrameChange::Establish));
        }
    }

    pub fn split_block(&mut self) {
        let rest = self.function.start_block(false);
        self.function.edges.push((rest - 1, rest));
    }

    pub fn edge(&mut self, to: u32) {
        self.edges.push((self.function.blocks.last_idx(), to));
    }

    pub fn source(&mut self, bits: u64, is_own_parameter: bool) {
        self.sources.push(Source {
            bits,
            is_own_parameter,
            scope: NO_SCOPE,
            whole: None,
        });
    }

    #[inline]
    pub fn value(&mut self, value: &DebugValue) {
        let number = self
            .expressions
            .number(&value.expression, value.is_indirect);
        let expression = self.expressions.get(number);
        let source = &mut self.sources[value.source as usize];
        let mut add = |bits| {
            let (scope, source) = (NO_SCOPE, value.source);
            self.function.variables.push(Variable {
                scope,
                source,
                bits,
            })
        };
        let (variable, bits) = match &expression.fragment {
            None => (
                *source.whole.get_or_insert_with(|| add(0..u64::MAX)),
                source.bits,
            ),
            Some(bits) => {
                let entry = self.fragments.entry((value.source, bits.clone()));
                (
                    *entry.or_insert_with(|| add(bits.clone())),
                    bits.end - bits.start,
                )
            }
        };
        // A vector register doesn't say how much of it is in use, and a spill saves only that.
        let bytes = match bits.div_ceil(8) {
            _ if !expression.is_plain() => 8,
            0 => u16::MAX,
            bytes => bytes.try_into().unwrap_or(u16::MAX),
        };
        let allows_entry_value =
            self.entry_values && source.is_own_parameter && expression.allows_entry_value();
        let is_entry_value = expression.is_entry_value();
        self.is_understood &= expression.is_list || value.operands.len() <= 1;
        let first = self.function.operands.len();
        for &operand in value.operands.iter() {
            let Some(operand) = self.operand(operand, is_entry_value) else {
                self.function.operands.truncate(first);
                break;
            };
            self.function.operands.push(operand);
        }
        let operands = first as u32..self.function.operands.len() as u32;
        self.function.assign(Assignment {
            variable,
            expression: number,
            operands,
            bytes,
            allows_entry_value,
        });
    }

    /// `None` if it has no value that can be followed.
    fn operand(&mut self, operand: raw::Operand, is_entry_value: bool) -> Option<Operand> {
        match operand.kind() {
            Kind::Reference if !is_entry_value => {
                Some(Operand::Reference(label(operand.value() as u64)))
            }
            Kind::Use if operand.value() == 0 => None,
            Kind::Use if !is_entry_value => {
                let member = self.registers.member(operand.value() as u32)?;
                match self.stack.frame_of(member.family) {
                    Some(frame) if member.bytes == 8 => {
                        self.is_understood &= !self.addresses_are_suspect;
                        Some(Operand::Frame(frame))
                    }
                    _ => self.part(Some(&operand)).map(Operand::Cell),
                }
            }
            // A register's value on entry is as constant as a number.
            Kind::Use | Kind::Integer | Kind::Float | Kind::WideInteger => {
                let number = self.constant_numbers.entry(operand).or_insert_with(|| {
                    self.constants.push(operand);
                    self.constants.len() as u32 - 1
                });
                Some(Operand::Constant(*number))
            }
            _ => {
                self.is_understood = false;
                None
            }
        }
    }

    pub fn substitution(&mut self, from: u64, to: u64, narrowing: Subregister) {
        let bytes = |bits: u32| u16::try_from(bits / 8).unwrap_or(u16::MAX);
        let narrowed = (bytes(narrowing.offset_bits), bytes(narrowing.bits));
        self.function.substitutions.push(Substitution {
            from: label(from),
            to: label(to),
            narrowed: (narrowing.register != 0).then_some(narrowed),
        });
    }

    /// Says whether all of the code was understood.
    pub(super) fn end_code(&mut self) -> bool {
        let edges = self.edges.drain(..);
        (self.function.edges).extend(edges.map(|(from, to)| (from, self.blocks[to as usize])));
        for &mask in &self.masks {
            let spoiled = self
                .homes
                .iter_enumerated()
                .filter_map(|(cell, home)| match *home {
                    Home::Family(family) => Some((cell, self.registers.kept(family, mask)?)),
                    Home::Object(_) => None,
                });
            self.function.calls.push(spoiled.collect());
        }
        self.is_understood
    }

    pub fn scope(&mut self, parent: u32) -> u32 {
        let scope = Scope {
            parent: Some(ScopeId::from_raw(parent)),
            ..Scope::default()
        };
        self.function.scopes.push(scope).raw()
    }

    pub fn scope_span(&mut self, scope: u32, instructions: Range<u32>) {
        (self.function.scopes[ScopeId::from_raw(scope)].instructions).push(instructions);
    }

    pub fn source_scope(&mut self, source: u32, scope: u32) {
        self.sources[source as usize].scope = ScopeId::from_raw(scope);
    }

    pub(super) fn finish(&mut self) -> &Function {
        for variable in &mut self.function.variables {
            variable.scope = self.sources[variable.source as usize].scope;
        }
        &self.function
    }
}
