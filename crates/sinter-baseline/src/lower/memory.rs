//! Addresses, stack variables, loads and stores.

use sinter_bitcode::codes::inst;
use sinter_link::Id;
use sinter_plan::code::{Instruction, Value};
use smallvec::{SmallVec, smallvec};

use super::{Lowering, Part, Parts};
use crate::ops::flags::EQUAL;
use crate::ops::{Alu, Indexing, Kind, Operand, Shift, ZERO};
use crate::types::{Form, Scalar};
use crate::{Result, require, unsupported, valid};

/// An offset within this bound leaves room in a displacement for all else that is added.
const LARGEST_OFFSET: u64 = 1 << 24;
/// More bytes are left to the C library.
const MOST_INLINE_BYTES: u64 = 64;
const SEQUENTIALLY_CONSISTENT: u64 = 6;

#[derive(Clone, Copy)]
pub struct Address {
    base: Operand,
    /// Zero if there is none.
    index: Operand,
    scale: u8,
    offset: i32,
}

impl Address {
    fn plain(base: Operand) -> Self {
        let (index, scale, offset) = (ZERO, 0, 0);
        Self {
            base,
            index,
            scale,
            offset,
        }
    }

    fn indexing(self, more: i32) -> Indexing {
        let (scale, offset) = (self.scale, self.offset + more);
        Indexing { scale, offset }
    }
}

/// The offsets and widths of the accesses that cover some bytes.
fn pieces(bytes: u64) -> impl Iterator<Item = (i32, u8)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let size = 1 << (bytes - done).min(8).checked_ilog2()?;
        done += size;
        Some(((done - size) as i32, 8 * size as u8))
    })
}

impl Lowering<'_, '_> {
    /// Takes in the computation of a pointer, unless that would keep more values alive for long.
    pub(super) fn address(&self, pointer: Operand) -> Address {
        let is_phi = |base| matches!(base, Operand::Virtual(_)) && self.maker(base).is_none();
        match self.maker(pointer) {
            Some((op, &[base, index], is_here))
                if let Kind::Address(Indexing { scale, offset }) = op.kind
                    && (is_here || index == ZERO && !is_phi(base)) =>
            {
                Address {
                    base,
                    index,
                    scale,
                    offset,
                }
            }
            _ => Address::plain(pointer),
        }
    }

    fn pointer(&mut self, address: Address) -> Operand {
        let moved = |start: i32| {
            let sum = start.checked_add(address.offset)?;
            (u64::from(sum.unsigned_abs()) < LARGEST_OFFSET).then_some(sum)
        };
        match (address.base, address.index) {
            (base, ZERO) if address.offset == 0 => base,
            (Operand::Frame(start), ZERO) if let Some(sum) = moved(start) => Operand::Frame(sum),
            (Operand::Near(target, start), ZERO) if let Some(sum) = moved(start) => {
                Operand::Near(target, sum)
            }
            (base, index) => {
                let kind = Kind::Address(address.indexing(0));
                self.op(kind, 64, &[base, index], Scalar::WORD).operand
            }
        }
    }

    fn advance(&mut self, address: Address, index: Part, size: u64) -> Address {
        if let Some(count) = index.known_signed() {
            let bytes = count.wrapping_mul(size as i64);
            let sum = bytes.wrapping_add(address.offset.into());
            if sum.unsigned_abs() < LARGEST_OFFSET {
                let offset = sum as i32;
                return Address { offset, ..address };
            }
            let start = Part::word(self.pointer(address));
            return Address::plain(self.alu(Alu::Add, start, start.with(bytes as u64)).operand);
        }
        let address = match address.index {
            ZERO => address,
            _ => Address::plain(self.pointer(address)),
        };
        let (index, scale) = (self.resize(index, 64, true), size.trailing_zeros().min(3));
        Address {
            index: self.multiply(index, index.with(size >> scale)).operand,
            scale: scale as u8,
            ..address
        }
    }

    pub(super) fn element_address(&mut self, ty: Option<Id>, values: &[Value]) -> Result<Parts> {
        let mut all = SmallVec::<[Parts; 4]>::new();
        for &value in values {
            all.push(self.value(value)?);
        }
        self.index_parts(ty, &all)
    }

    /// `operands` are a pointer and the indexes. Any of them may be a vector.
    pub(super) fn index_parts(&mut self, ty: Option<Id>, operands: &[Parts]) -> Result<Parts> {
        let (base, indexes) = valid(operands.split_first())?;
        let shape = operands.iter().find(|it| it.form == Form::Vector);
        let mut result = shape.unwrap_or(base).clone();
        for (at, lane) in result.list.iter_mut().enumerate() {
            let (mut address, mut layout) =
                (self.address(base.lane(at)?.operand), self.layout(ty)?);
            for (position, index) in indexes.iter().enumerate() {
                let index = index.lane(at)?;
                if position > 0 && layout.element.is_none() {
                    let &(offset, field) =
                        valid(layout.fields.get(valid(index.known())? as usize))?;
                    address = self.advance(address, Part::number(Scalar::WORD, offset), 1);
                    if position + 1 < indexes.len() {
                        layout = self.layout(Some(field))?;
                    }
                    continue;
                } else if position > 0 {
                    layout = self.layout(layout.element)?;
                }
                address = self.advance(address, index, layout.size);
            }
            *lane = Part::word(self.pointer(address));
        }
        Ok(result)
    }

    pub(super) fn alloca(&mut self, instruction: &Instruction) -> Result<Operand> {
        // The flags have the alignment's logarithm plus one, and bits for unusual uses.
        const ORDINARY: u64 = 0b101_1111;
        let flags = match *self.code.operands(instruction) {
            [_, _, _, flags] | [_, _, _, flags, 0] if flags & !ORDINARY == 0 => flags,
            _ => return unsupported("an unusual stack variable"),
        };
        require(!self.attributes.protects_variables, "a stack protector")?;
        let layout = self.layout(instruction.ty)?;
        let stated = (flags & 0x1f).checked_sub(1);
        let alignment = stated.map_or(layout.alignment, |it| 1 << it);
        let count = Part::word(self.scalar(self.code.values(instruction).first())?.operand);
        let slack = alignment.saturating_sub(16);
        let start = match count.known().filter(|_| self.block == 0) {
            Some(count) => {
                let size = layout.size.saturating_mul(count).saturating_add(slack);
                Part::word(Operand::Frame(self.reserve(size, alignment)?))
            }
            None => {
                require(
                    !self.attributes.probes_stack,
                    "a probed variable-length array",
                )?;
                let size = self.multiply(count, count.with(layout.size));
                let size = self.alu(Alu::Add, size, size.with(slack));
                let size = self.round_up(size, 16);
                self.op(Kind::Reserve, 64, &[size.operand], Scalar::WORD)
            }
        };
        Ok(match slack {
            0 => start.operand,
            _ => self.round_up(start, alignment).operand,
        })
    }

    fn round_up(&mut self, word: Part, alignment: u64) -> Part {
        let more = self.alu(Alu::Add, word, word.with(alignment - 1));
        self.alu(Alu::And, more, more.with(alignment.wrapping_neg()))
    }

    pub(super) fn load_word(&mut self, pointer: Operand) -> Part {
        self.load(Address::plain(pointer), 0, Scalar::WORD, false)
    }

    pub(super) fn load(
        &mut self,
        from: Address,
        offset: i32,
        scalar: Scalar,
        is_volatile: bool,
    ) -> Part {
        if scalar.is_whole() {
            let kind = match is_volatile {
                true => Kind::VolatileLoad(from.indexing(offset)),
                false => Kind::Load(from.indexing(offset)),
            };
            return self.op(kind, scalar.bits, &[from.base, from.index], scalar);
        }
        let mut all = Part::word(ZERO);
        for (at, bits) in pieces(scalar.bits.div_ceil(8).into()) {
            let piece = self.load(from, offset + at, Scalar::integer(bits), is_volatile);
            let piece = self.shift_by(Shift::Left, Part::word(piece.operand), 8 * at as u8);
            all = self.alu(Alu::Or, all, piece);
        }
        self.resize(all, scalar.bits, false)
    }

    pub(super) fn store(&mut self, to: Address, offset: i32, value: Part) {
        for (at, bits) in pieces(value.scalar.bits.div_ceil(8).into()) {
            let piece = self.shift_by(Shift::Right, value, 8 * at as u8);
            let kind = Kind::Store(to.indexing(offset + at));
            self.push(kind, bits, &[to.base, to.index, piece.operand], 0);
        }
    }

    pub(super) fn load_instruction(&mut self, instruction: &Instruction) -> Result<Parts> {
        let (layout, [pointer]) = (self.layout(instruction.ty)?, self.operands(instruction)?);
        let is_plain = self.code.is_plain_access(instruction);
        let is_divisible = instruction.code == inst::LOAD || layout.form == Form::Scalar;
        require(is_divisible && !layout.is_packed_in_bits, "an unusual load")?;
        let from = self.address(pointer.scalar()?.operand);
        self.build(&layout, |this, offset, scalar| {
            Ok(this.load(from, offset, scalar, !is_plain))
        })
    }

    pub(super) fn store_instruction(&mut self, instruction: &Instruction) -> Result<()> {
        let [pointer, value] = self.operands(instruction)?;
        let to = self.address(pointer.scalar()?.operand);
        match value.form {
            Form::Scalar => self.store(to, 0, value.scalar()?),
            _ if instruction.code == inst::ATOMIC_STORE => {
                return unsupported("a wide atomic store");
            }
            Form::Extended => [0, 8]
                .into_iter()
                .zip(value.list)
                .for_each(|(at, it)| self.store(to, at, it)),
            Form::Aggregate(ty) => {
                let layout = self.layout(Some(ty))?;
                require(!layout.is_packed_in_bits, "an unusual store")?;
                for (&(offset, _), &part) in layout.parts()?.iter().zip(&value.list) {
                    self.store(to, offset, part);
                }
            }
            _ => {
                for (at, &lane) in (0..).zip(&value.list) {
                    require(lane.scalar.is_whole(), "an unusual store")?;
                    self.store(to, at * i32::from(lane.scalar.bits / 8), lane);
                }
            }
        }
        if let (inst::ATOMIC_STORE, [.., SEQUENTIALLY_CONSISTENT, _]) =
            (instruction.code, self.code.operands(instruction))
        {
            self.effect(Kind::Fence, &[]);
        }
        Ok(())
    }

    pub(super) fn atomic_update(&mut self, instruction: &Instruction) -> Result<Parts> {
        let [pointer, value] = self.operands(instruction)?;
        let (pointer, value) = (pointer.scalar()?.operand, value.scalar()?);
        let scalar = value.scalar;
        require(scalar.is_whole() && !scalar.is_float, "an unusual atomic")?;
        if instruction.code == inst::COMPARE_EXCHANGE {
            let new = self.scalar(self.code.values(instruction).get(2))?;
            let inputs = [pointer, new.operand, value.operand];
            let old = self.op(Kind::CompareExchange, scalar.bits, &inputs, scalar);
            let (form, list) = (Form::Pair, smallvec![old, self.is(old, EQUAL, value)]);
            return Ok(Parts { form, list });
        }
        // The operation comes before the volatility, the ordering, the scope and the alignment.
        let kind = match self.code.operands(instruction) {
            [.., 0, _, _, _, _] => Kind::Exchange,
            [.., 1, _, _, _, _] => Kind::FetchAnd(Alu::Add),
            [.., 2, _, _, _, _] => Kind::FetchAnd(Alu::Subtract),
            [.., 3, _, _, _, _] => Kind::FetchAnd(Alu::And),
            [.., 5, _, _, _, _] => Kind::FetchAnd(Alu::Or),
            [.., 6, _, _, _, _] => Kind::FetchAnd(Alu::Xor),
            _ => return unsupported("an unusual atomic"),
        };
        Ok(self
            .op(kind, scalar.bits, &[pointer, value.operand], scalar)
            .into())
    }

    /// `function` is `memcpy` or `memmove`.
    pub(super) fn copy_memory(
        &mut self,
        function: &str,
        [to, from, size]: [Part; 3],
    ) -> Result<()> {
        let Some(bytes) = size.known().filter(|&it| it <= MOST_INLINE_BYTES) else {
            return self
                .call_library(function, &[to, from, size], &[])
                .map(drop);
        };
        let [to, from] = [to, from].map(|it| self.address(it.operand));
        let mut loaded = SmallVec::<[(i32, Part); 8]>::new();
        for (offset, bits) in pieces(bytes) {
            loaded.push((offset, self.load(from, offset, Scalar::integer(bits), true)));
            if function == "memcpy" || offset as u64 + u64::from(bits / 8) == bytes {
                (loaded.drain(..)).for_each(|(offset, piece)| self.store(to, offset, piece));
            }
        }
        Ok(())
    }

    pub(super) fn fill_memory(&mut self, [to, byte, size]: [Part; 3]) -> Result<()> {
        let (Some(byte), Some(bytes @ ..=MOST_INLINE_BYTES)) = (byte.known(), size.known()) else {
            return self
                .call_library("memset", &[to, byte, size], &[])
                .map(drop);
        };
        let (to, word) = (
            self.address(to.operand),
            u64::from_le_bytes([byte as u8; 8]),
        );
        for (offset, bits) in pieces(bytes) {
            self.store(to, offset, Part::number(Scalar::integer(bits), word));
        }
        Ok(())
    }
}
