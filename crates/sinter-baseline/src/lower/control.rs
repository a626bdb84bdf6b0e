//! Branches, phis, exceptions, and the places where a loop can be left for a continuation.

use sinter_bitcode::codes::inst;
use sinter_plan::code::{Instruction, Value};

use super::{Lowering, Part, Parts};
use crate::ops::{Block, Clause, Edge, Kind, Operand, Record, Switch};
use crate::types::{Form, Scalar};
use crate::{Exit, Result, require, unsupported, valid};

/// A function's third operand.
const PERSONALITY: usize = 2;

impl Lowering<'_, '_> {
    pub(super) fn prepare_edges(&mut self) -> Result<()> {
        let (code, out) = (self.code, &mut self.out);
        let block = |it: &sinter_plan::code::Block| Block {
            edges: it.edges.clone(),
            ..Block::default()
        };
        out.blocks = code.blocks.iter().map(block).collect();
        out.blocks[0].weight = 1.0;
        for (&to, runs) in code.edges.iter().zip(&self.request.estimate.edges) {
            let weight = runs.unwrap_or(0.0).min(1e12) as f32;
            out.edges.push(Edge {
                to,
                weight,
                ..Edge::default()
            });
            out.blocks[to as usize].weight += weight;
        }
        require(!code.edges.contains(&0), "invalid code")?;
        for (at, phi) in (0..).zip(&code.instructions) {
            if phi.code == inst::PHI {
                let entry = |(value, from)| (from, phi.block, at, value);
                self.incoming.extend(code.incoming(phi).map(entry));
            }
        }
        self.incoming.sort_unstable_by_key(|it| (it.0, it.1, it.2));
        self.incoming.dedup_by_key(|it| (it.0, it.2));
        Ok(())
    }

    pub(super) fn phi(&mut self, at: u32) -> Result<Parts> {
        if let Some(known) = &self.results[at as usize] {
            return Ok(known.clone());
        }
        let phi = &self.code.instructions[at as usize];
        let layout = self.layout(phi.ty)?;
        let parts = self.build(&layout, |this, _, it| Ok(this.define(it, Some(phi.block))))?;
        self.results[at as usize] = Some(parts.clone());
        Ok(parts)
    }

    /// The edge must leave the current block.
    pub(super) fn set_moves(&mut self, edge: u32) -> Result<()> {
        let ends = (self.block, self.code.edges[edge as usize]);
        let start = self.out.moves.len() as u32;
        let mut position = self.incoming.partition_point(|it| (it.0, it.1) < ends);
        while let Some(&(from, to, phi, value)) = self.incoming.get(position)
            && (from, to) == ends
        {
            for (to, from) in self.phi(phi)?.list.into_iter().zip(self.value(value)?.list) {
                if let Operand::Virtual(register) = to.operand {
                    self.out.moves.push((register, from.operand));
                }
            }
            position += 1;
        }
        self.out.edges[edge as usize].moves = start..self.out.moves.len() as u32;
        Ok(())
    }

    /// Takes the block's first edge.
    pub(super) fn jump(&mut self) -> Result<()> {
        self.set_moves(self.code.blocks[self.block as usize].edges.start)?;
        self.effect(Kind::Jump, &[]);
        Ok(())
    }

    pub(super) fn terminator(&mut self, instruction: &Instruction) -> Result<()> {
        let values = self.code.values(instruction);
        let edges = self.code.blocks[self.block as usize].edges.clone();
        match (instruction.code, edges.len()) {
            (inst::RETURN, _) => return self.leave(values.first()),
            (inst::BRANCH, 1) => return self.jump(),
            (inst::BRANCH, 2) | (inst::SWITCH | inst::INDIRECT_BRANCH, 1..) => {}
            (inst::RESUME | inst::UNREACHABLE | inst::INDIRECT_BRANCH, 0) => {
                if instruction.code == inst::RESUME {
                    let [pair] = self.operands(instruction)?;
                    self.call_library("_Unwind_Resume", valid(pair.list.get(..1))?, &[])?;
                }
                self.effect(Kind::Trap, &[]);
                return Ok(());
            }
            _ => return unsupported("an unusual instruction"),
        }
        edges.clone().try_for_each(|edge| self.set_moves(edge))?;
        let subject = self.scalar(values.first())?;
        let (mut cases, mut otherwise) = (Vec::new(), None);
        let target = |edge: u32| self.code.edges[edge as usize];
        match instruction.code {
            inst::BRANCH => {
                let (test, bits, inputs) = self.question(subject);
                self.push(Kind::Branch(test), bits, &inputs, 0);
                return Ok(());
            }
            inst::SWITCH => {
                let is_taken = self.code.in_block(target(edges.start))[0].code != inst::UNREACHABLE;
                otherwise = (is_taken || edges.len() == 1).then_some(edges.start);
                for (value, edge) in values.iter().zip(edges).skip(1) {
                    cases.push((valid(self.scalar(Some(value))?.known())?, edge));
                }
            }
            _ => cases.extend(edges.map(|edge| (u64::from(target(edge)) + 1, edge))),
        }
        cases.sort_unstable();
        cases.dedup_by_key(|it| it.0);
        let kind = Kind::Switch(self.out.switches.len() as u32);
        self.out.switches.push(Switch { cases, otherwise });
        self.effect(kind, &[subject.operand]);
        Ok(())
    }

    /// The number that a landing pad gives for an exception of this type.
    pub(super) fn type_number(&mut self, value: Value) -> Result<u32> {
        let (target, known) = (self.absolute_target(value)?, &mut self.out.caught_types);
        let position = known.iter().position(|&it| it == target);
        known.extend(position.is_none().then_some(target));
        Ok(position.map_or(known.len(), |it| it + 1) as u32)
    }

    pub(super) fn landing_pad(&mut self, instruction: &Instruction) -> Result<Parts> {
        let program = self.compiler.program;
        let (&[_, is_cleanup, _], kinds) =
            valid(self.code.operands(instruction).split_first_chunk())?;
        let mut clauses = Vec::new();
        for (&kind, &value) in kinds.iter().step_by(2).zip(self.code.values(instruction)) {
            clauses.push(match kind {
                0 => Clause::Catch(self.type_number(value)?),
                _ if self.value(value)?.list.is_empty() => Clause::AllowNone,
                _ => return unsupported("an exception specification"),
            });
        }
        clauses.extend((is_cleanup != 0 && !clauses.is_empty()).then_some(Clause::Cleanup));
        self.out.blocks[self.block as usize].clauses = clauses;
        if self.out.exception.is_none() {
            let id = valid(program.symbol(self.request.function).operands[PERSONALITY])?;
            let routine = program
                .as_symbol(id)
                .map_or(Value::Constant(id), |_| Value::Symbol(id));
            self.out.personality = Some(valid(self.absolute_target(routine)?)?);
            self.out.exception = Some(self.reserve(16, 8)?);
        }
        let place = self.address(Operand::Frame(valid(self.out.exception)?));
        let layout = self.layout(instruction.ty)?;
        let is_usual = layout.parts()? == [(0, Scalar::WORD), (8, Scalar::integer(32))];
        require(is_usual, "an unusual landing pad")?;
        self.build(&layout, |this, offset, it| {
            Ok(this.load(place, offset, it, false))
        })
    }

    /// If the block is a loop's header, it starts by looking for a continuation.
    pub(super) fn offer_exit(&mut self) -> Result<()> {
        let loops = self.request.loops;
        let Ok(position) = loops.binary_search_by_key(&self.block, |it| it.header) else {
            return Ok(());
        };
        let (mut record, mut inputs, mut fields) = (Record::default(), Vec::new(), Vec::new());
        for &(number, value) in &loops[position].values {
            let known = match value {
                Value::Instruction(at) => self.results[at as usize].clone(),
                _ => Some(self.value(value)?),
            };
            let is_flat = |it: &Parts| match it.form {
                Form::Scalar | Form::Wide | Form::Extended => true,
                Form::Vector => it.list.iter().all(|lane| lane.scalar.is_whole()),
                Form::Aggregate(_) | Form::Pair => false,
            };
            let Some(parts) = known.filter(is_flat) else {
                return Ok(());
            };
            fields.push((number, record.size as u32));
            for Part { operand, scalar } in parts.list {
                let bits = scalar.bits.next_power_of_two().max(8);
                record.fields.push((record.size, bits));
                record.size += i32::from(bits / 8);
                inputs.push(operand);
            }
        }
        self.effect(Kind::Exit(self.exits.len() as u32), &inputs);
        self.out.records.push(record);
        let header = self.block;
        self.exits.push(Exit { header, fields });
        Ok(())
    }
}
