//! Types, and the single instructions of generated functions.

use std::fmt;

use fastrand::Rng;

use super::Writer;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Integer(u32),
    Float(u32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub lane: Lane,
    /// Zero for a scalar.
    pub lanes: u32,
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.lanes, self.lane) {
            (0, Lane::Integer(bits)) => write!(out, "i{bits}"),
            (0, Lane::Float(32)) => write!(out, "float"),
            (0, Lane::Float(_)) => write!(out, "double"),
            (lanes, _) => write!(out, "<{lanes} x {}>", self.with_lanes(0)),
        }
    }
}

impl Type {
    pub fn integer(bits: u32) -> Self {
        let (lane, lanes) = (Lane::Integer(bits), 0);
        Self { lane, lanes }
    }

    pub fn random(random: &mut Rng) -> Self {
        let lanes = random.choice([0, 0, 0, 0, 0, 0, 2, 4]).unwrap();
        Self::with_random_lane(lanes, random)
    }

    fn with_random_lane(lanes: u32, random: &mut Rng) -> Self {
        let widths = [8, 16, 32, 32, 64, 64, 64, 32, 1, 5, 24, 40, 128];
        let lane = match random.u8(..4) {
            0 => Lane::Float(32 << random.u32(..2)),
            _ => Lane::Integer(widths[random.usize(..if lanes == 0 { widths.len() } else { 6 })]),
        };
        Self { lane, lanes }
    }

    fn with_lanes(self, lanes: u32) -> Self {
        Self { lanes, ..self }
    }

    fn with_integers(self, bits: u32) -> Self {
        Self::integer(bits).with_lanes(self.lanes)
    }

    fn bits(self) -> u32 {
        let (Lane::Integer(bits) | Lane::Float(bits)) = self.lane;
        bits
    }

    fn is_float(self) -> bool {
        matches!(self.lane, Lane::Float(_))
    }

    fn all(self, number: impl fmt::Display) -> String {
        match self.lanes {
            0 => number.to_string(),
            _ => format!("splat ({} {number})", self.with_lanes(0)),
        }
    }

    pub fn constant(self, random: &mut Rng) -> String {
        let mut lane = || match self.lane {
            Lane::Float(_) => random
                .choice(["0.0", "-0.0", "1.5", "-1024.25"])
                .unwrap()
                .to_owned(),
            Lane::Integer(bits) => {
                let number = random.i128(..) >> random.choice([0, 64, 96, 120, 126]).unwrap();
                (number << (128 - bits) >> (128 - bits)).to_string()
            }
        };
        let lanes: Vec<String> = (0..self.lanes)
            .map(|_| format!("{} {}", self.with_lanes(0), lane()))
            .collect();
        if lanes.is_empty() {
            lane()
        } else {
            format!("<{}>", lanes.join(", "))
        }
    }
}

impl Writer {
    fn pick(&mut self, words: &'static str) -> &'static str {
        self.random
            .choice(words.split(' ').collect::<Vec<_>>())
            .unwrap()
    }

    /// A value that is loaded from the input, at an address that may depend on another.
    pub(super) fn input(&mut self, ty: Type) -> String {
        let mut address = format!(
            "getelementptr (i64, ptr @in, i32 {})",
            self.random.u32(..12)
        );
        if let Some((index, name)) = self.random.choice(self.pool.clone())
            && index == index.with_integers(index.bits().clamp(8, 64)).with_lanes(0)
        {
            let (position, element) = (
                self.define(format!("and {index} {name}, 7")),
                self.pick("i8 i32 i64 {i8,i16,i64} [3xi8]"),
            );
            let element = element.replace('x', " x ");
            address = self.define(format!(
                "getelementptr {element}, ptr {address}, {index} {position}"
            ));
        }
        // Memory must hold a value of the type, so those of odd widths are made by truncation.
        let whole = ty.with_integers(ty.bits().next_multiple_of(8));
        let loaded = if ty.is_float() { ty } else { whole };
        let value = self.define(format!("load {loaded}, ptr {address}, align 1"));
        match loaded == ty {
            true => self.settle(ty, value),
            false => self.define(format!("trunc {whole} {value} to {ty}")),
        }
    }

    /// The bits of a NaN are not specified, so there is just one.
    fn settle(&mut self, ty: Type, value: String) -> String {
        if !ty.is_float() {
            return value;
        }
        let (is_nan, nan) = (
            self.define(format!("fcmp uno {ty} {value}, {value}")),
            ty.all("0x7FF8000000000000"),
        );
        self.define(format!(
            "select {} {is_nan}, {ty} {nan}, {ty} {value}",
            ty.with_integers(1)
        ))
    }

    pub(super) fn show(&mut self, ty: Type, value: &str) {
        let whole = ty.with_integers(ty.bits().next_multiple_of(8));
        let (ty, value) = match whole.bits() == ty.bits() {
            true => (ty, value.to_owned()),
            false => (whole, self.define(format!("zext {ty} {value} to {whole}"))),
        };
        let place = format!(
            "getelementptr ([4 x i64], ptr @out, i32 {})",
            self.random.u32(..2048)
        );
        self.line(format!("store {ty} {value}, ptr {place}, align 1"));
    }

    pub(super) fn keep(&mut self, ty: Type, value: String) {
        let value = self.settle(ty, value);
        if self.random.bool() {
            self.show(ty, &value);
        }
        self.pool.push((ty, value));
    }

    pub(super) fn condition(&mut self, lanes: u32) -> String {
        let ty = Type::with_random_lane(lanes, &mut self.random);
        let (a, b) = (self.value(ty), self.value(ty));
        self.compare(ty, &a, &b)
    }

    fn compare(&mut self, ty: Type, a: &str, b: &str) -> String {
        let (how, which) = match ty.is_float() {
            true => (
                "fcmp",
                self.pick("oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une"),
            ),
            false => ("icmp", self.pick("eq ne ugt uge ult ule sgt sge slt sle")),
        };
        if ty.is_float() || self.random.u8(..4) > 0 {
            return self.define(format!("{how} {which} {ty} {a}, {b}"));
        }
        let common = self.define(format!("and {ty} {a}, {b}"));
        self.define(format!("icmp {which} {ty} {common}, zeroinitializer"))
    }

    pub(super) fn step(&mut self) {
        let ty = Type::random(&mut self.random);
        let (a, b, truth) = (self.value(ty), self.value(ty), ty.with_integers(1));
        let (ty, instruction) = match self.random.u8(..12) {
            0 => {
                let condition = self.condition(ty.lanes);
                (
                    ty,
                    format!("select {truth} {condition}, {ty} {a}, {ty} {b}"),
                )
            }
            1 => {
                let condition = self.compare(ty, &a, &b);
                (
                    ty,
                    format!("select {truth} {condition}, {ty} {a}, {ty} {b}"),
                )
            }
            2 => {
                let (condition, to) = (self.compare(ty, &a, &b), ty.with_integers(16));
                match ty.lanes {
                    0 => (truth, format!("freeze i1 {condition}")),
                    2 => (to, format!("sext {truth} {condition} to {to}")),
                    _ => (
                        Type::integer(4),
                        format!("bitcast {truth} {condition} to i4"),
                    ),
                }
            }
            3..6 => self.cast(ty, a),
            6 | 7 if ty.lanes > 0 => self.move_lanes(ty, &a, &b),
            _ if ty.is_float() => (ty, self.float_step(ty, &a, &b)),
            6..9 if ty.bits() < 128 => (ty, self.integer_intrinsic(ty, &a, &b)),
            _ => (ty, self.integer_step(ty, &a, b)),
        };
        let result = self.define(instruction);
        self.keep(ty, result);
    }

    fn cast(&mut self, from: Type, mut value: String) -> (Type, String) {
        let mut to = Type::with_random_lane(from.lanes, &mut self.random);
        let size = |it: Type| it.bits() * it.lanes.max(1);
        let mut others = std::iter::repeat_with(|| Type::random(&mut self.random)).take(3);
        let alike = others.find(|&it| size(it) == size(from));
        let how = match (from.is_float(), to.is_float(), from.bits().cmp(&to.bits())) {
            _ if let Some(alike) = alike => {
                to = alike;
                "bitcast"
            }
            (false, false, order) if order.is_lt() => self.pick("zext sext"),
            (false, false, order) if order.is_gt() => "trunc",
            (true, true, order) if order.is_ne() => {
                ["fpext", "fptrunc"][usize::from(order.is_gt())]
            }
            (false, true, _) if from.bits() < 128 => self.pick("uitofp sitofp"),
            (true, false, _) if (8..128).contains(&to.bits()) => {
                let how = self.pick("fptoui fptosi");
                let bound = 2f64.powi(to.bits() as i32 - i32::from(how == "fptosi"));
                let size = self.define(format!("call {from} @llvm.fabs({from} {value})"));
                let bound = from.all(format!("{:#X}", bound.to_bits()));
                let (fits, truth) = (
                    self.define(format!("fcmp olt {from} {size}, {bound}")),
                    from.with_integers(1),
                );
                let own = if how == "fptoui" { size } else { value };
                value = self.define(format!(
                    "select {truth} {fits}, {from} {own}, {from} zeroinitializer"
                ));
                how
            }
            _ => return (from, format!("freeze {from} {value}")),
        };
        (to, format!("{how} {from} {value} to {to}"))
    }

    fn move_lanes(&mut self, ty: Type, a: &str, b: &str) -> (Type, String) {
        let (lane, index) = (ty.with_lanes(0), self.value(Type::integer(32)));
        let index = match self.random.bool() {
            true => self.define(format!("urem i32 {index}, {}", ty.lanes)),
            false => self.random.u32(..ty.lanes).to_string(),
        };
        match self.random.u8(..4) {
            0 => (
                ty,
                format!(
                    "insertelement {ty} {a}, {lane} {}, i32 {index}",
                    self.value(lane)
                ),
            ),
            1 => {
                let mask = [(); 4].map(|()| format!("i32 {}", self.random.u32(..2 * ty.lanes)));
                (
                    ty.with_lanes(4),
                    format!(
                        "shufflevector {ty} {a}, {ty} {b}, <4 x i32> <{}>",
                        mask.join(", ")
                    ),
                )
            }
            2 if !ty.is_float() => {
                let how = self.pick("add mul and or xor smax smin umax umin");
                (
                    lane,
                    format!("call {lane} @llvm.vector.reduce.{how}({ty} {a})"),
                )
            }
            _ => (lane, format!("extractelement {ty} {a}, i32 {index}")),
        }
    }

    fn float_step(&mut self, ty: Type, a: &str, b: &str) -> String {
        match self.pick("fadd fsub fmul fdiv fadd fmul frem fneg sqrt fabs floor copysign minnum maxnum fmuladd") {
            "fneg" => format!("fneg {ty} {a}"),
            how @ ("sqrt" | "fabs" | "floor") => format!("call {ty} @llvm.{how}({ty} {a})"),
            "copysign" => format!("call {ty} @llvm.copysign({ty} {a}, {ty} {b})"),
            "fmuladd" => format!("call {ty} @llvm.fmuladd({ty} {a}, {ty} {b}, {ty} {})", self.value(ty)),
            // Either zero may be the result, so the sign is taken off.
            how @ ("minnum" | "maxnum") => {
                let best = self.define(format!("call {ty} @llvm.{how}({ty} {a}, {ty} {b})"));
                format!("fadd {ty} {best}, zeroinitializer")
            }
            how => format!("{how} {ty} {a}, {b}"),
        }
    }

    fn integer_step(&mut self, ty: Type, a: &str, mut b: String) -> String {
        let how = match ty.bits() {
            1 => self.pick("add and or xor"),
            _ => self.pick("add sub mul and or xor add sub shl lshr ashr udiv sdiv urem srem"),
        };
        if how.contains("sh") {
            b = match self.random.bool() {
                true => self.define(format!("urem {ty} {b}, {}", ty.all(ty.bits()))),
                false => ty.all(self.random.u32(..ty.bits())),
            };
        } else if how.ends_with("div") || how.ends_with("rem") {
            // Neither zero nor minus one.
            let even = self.define(format!("and {ty} {b}, {}", ty.all(-2)));
            b = self.define(format!("or {ty} {even}, {}", ty.all(2)));
        }
        format!("{how} {ty} {a}, {b}")
    }

    fn integer_intrinsic(&mut self, ty: Type, a: &str, b: &str) -> String {
        let is_whole = matches!(ty.bits(), 8 | 16 | 32 | 64);
        match self.pick("pair pair count ctpop bswap funnel overflow order atomic") {
            "count" => format!(
                "call {ty} @llvm.{}({ty} {a}, i1 false)",
                self.pick("ctlz cttz abs")
            ),
            "ctpop" => format!("call {ty} @llvm.ctpop({ty} {a})"),
            "bswap" if ty.bits().is_multiple_of(16) => format!("call {ty} @llvm.bswap({ty} {a})"),
            "order" if is_whole => format!(
                "call {ty} @llvm.{}({ty} {a}, {ty} {b})",
                self.pick("scmp ucmp")
            ),
            "funnel" if is_whole => {
                let (how, low) = (
                    self.pick("fshl fshr"),
                    if self.random.bool() { a } else { b },
                );
                format!(
                    "call {ty} @llvm.{how}({ty} {a}, {ty} {low}, {ty} {})",
                    self.value(ty)
                )
            }
            "overflow" if is_whole && ty.lanes == 0 => {
                let how = self.pick("uadd usub umul sadd ssub smul");
                let both = self.define(format!(
                    "call {{{ty}, i1}} @llvm.{how}.with.overflow({ty} {a}, {ty} {b})"
                ));
                self.split(ty, &both)
            }
            "atomic" if is_whole && ty.lanes == 0 => {
                let place = format!(
                    "ptr getelementptr (i64, ptr @out, i32 {})",
                    self.random.u32(..2)
                );
                let how = self.pick("xchg add sub and or xor compare");
                if how != "compare" {
                    return format!("atomicrmw {how} {place}, {ty} {a} seq_cst");
                }
                let both = self.define(format!(
                    "cmpxchg {place}, {ty} {a}, {ty} {b} seq_cst seq_cst"
                ));
                self.split(ty, &both)
            }
            _ if ty.bits() == 1 => format!("xor {ty} {a}, {b}"),
            _ => {
                let how = self.pick("smax smin umax umin uadd.sat usub.sat sadd.sat ssub.sat");
                format!("call {ty} @llvm.{how}({ty} {a}, {ty} {b})")
            }
        }
    }

    /// Keeps the truth value of a pair, and gives the instruction for the rest.
    fn split(&mut self, ty: Type, both: &str) -> String {
        let truth = self.define(format!("extractvalue {{{ty}, i1}} {both}, 1"));
        self.keep(Type::integer(1), truth);
        format!("extractvalue {{{ty}, i1}} {both}, 0")
    }
}
