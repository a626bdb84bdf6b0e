// Describes a finished machine function to Rust, which decides what its instructions mean.

#include "shim.h"
#include "varloc.h"

#include "llvm/CodeGen/LexicalScopes.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/PseudoSourceValue.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;
using namespace varloc;

struct StackObject {
  int64_t Offset;
  // Zero if the object has no fixed place.
  uint32_t Base;
  bool IsSpill, IsImmutable;
};

struct Header {
  const TargetSubtargetInfo *Target;
  const void *Function;
  Slice<StackObject> Objects;
  uint64_t StackSize;
  uint32_t FixedObjects, Registers, BlockNumbers;
  bool HasFramePointer, CalleesPop, EntryValues, PlainAndOptimized;
};

struct Access {
  int64_t Offset;
  uint64_t Bytes;
  int32_t Object;
  bool IsObject, IsStore;
};

struct MachineCode {
  Slice<Operand> Operands;
  Slice<Access> Accesses;
  uint32_t Opcode, Number;
  bool IsMeta, IsBundled, IsCall, IsReturn, IsMove, MayStore, InPrologue, InEpilogue;
};

struct DebugValue {
  Slice<Operand> Operands;
  Slice<uint64_t> Expression;
  uint32_t Source;
  bool IsIndirect;
};

struct Subregister {
  uint32_t Register, OffsetBits, Bits;
};

struct Span {
  uint32_t Start, End;
};

extern "C" {
bool sinter_varloc_function(Locator *, const Header &);
void sinter_varloc_block(Locator *, uint32_t Number, bool StartsSection, bool IsLandingPad);
void sinter_varloc_split_block(Locator *);
void sinter_varloc_edge(Locator *, uint32_t To);
void sinter_varloc_instruction(Locator *, const MachineCode &);
void sinter_varloc_source(Locator *, uint64_t Bits, bool IsOwnParameter);
void sinter_varloc_value(Locator *, const DebugValue &);
void sinter_varloc_substitution(Locator *, uint64_t From, uint64_t To, Subregister);
bool sinter_varloc_accepts(Locator *);
uint32_t sinter_varloc_scope(Locator *, uint32_t Parent);
void sinter_varloc_scope_span(Locator *, uint32_t Scope, Span);
void sinter_varloc_source_scope(Locator *, uint32_t Source, uint32_t Scope);

Slice<char> sinter_opcode_name(const TargetSubtargetInfo *Target, uint32_t Opcode) {
  StringRef Name = Target->getInstrInfo()->getName(Opcode);
  return ArrayRef(Name.data(), Name.size());
}

Slice<char> sinter_register_name(const TargetSubtargetInfo *Target, uint32_t Register) {
  StringRef Name = Target->getRegisterInfo()->getName(Register);
  return ArrayRef(Name.data(), Name.size());
}

size_t sinter_subregisters(const TargetSubtargetInfo *Target, uint32_t Register, Subregister *Out,
                           size_t Room) {
  const TargetRegisterInfo *Info = Target->getRegisterInfo();
  size_t Count = 0;
  for (MCSubRegIndexIterator Sub(Register, Info); Sub.isValid() && Count < Room; ++Sub)
    Out[Count++] = {Sub.getSubReg().id(), Info->getSubRegIdxOffset(Sub.getSubRegIndex()),
                    Info->getSubRegIdxSize(Sub.getSubRegIndex())};
  return Count;
}
}

static uint64_t label(unsigned Number, unsigned Index) { return uint64_t(Number) << 32 | Index; }

static const DILocalVariable *variableOf(const MachineInstr &MI) {
  const MachineOperand &Variable = MI.getOperand(MI.isNonListDebugValue() ? 2 : 0);
  return static_cast<const DILocalVariable *>(Variable.getMetadata());
}

static const DIExpression *expressionOf(const MachineInstr &MI) {
  const MachineOperand &Expression = MI.getOperand(MI.isNonListDebugValue() ? 3 : 1);
  return static_cast<const DIExpression *>(Expression.getMetadata());
}

static const DILocation *placeOf(const MachineInstr &MI) {
  return static_cast<const DILocation *>(MI.getDebugLoc().getAsMDNode());
}

// A node's operands lie before it.
static void prefetch(const MDNode *Node) {
  __builtin_prefetch(Node);
  __builtin_prefetch(reinterpret_cast<const char *>(Node) - 64);
}

static Operand convertRare(const MachineOperand &From) {
  switch (From.getType()) {
  case MachineOperand::MO_FPImmediate:
    return {Operand::Float, intptr_t(From.getFPImm())};
  case MachineOperand::MO_CImmediate:
    return {Operand::WideInteger, intptr_t(From.getCImm())};
  case MachineOperand::MO_RegisterMask:
    return {Operand::Mask, intptr_t(From.getRegMask())};
  case MachineOperand::MO_DbgInstrRef:
    return {Operand::Reference,
            int64_t(label(From.getInstrRefInstrIndex(), From.getInstrRefOpIndex()))};
  case MachineOperand::MO_FrameIndex:
    return {Operand::Object, From.getIndex()};
  default:
    return {Operand::Other, 0};
  }
}

namespace {

struct Carrier {
  Locator *Rust;
  MachineFunction &MF;
  Carried &Out;
  SmallVector<Operand, 16> Operands;
  SmallVector<Access, 4> Accesses;
  SmallVector<MachineInstr *, 128> Consumed;
  SmallVector<uint32_t, 128> Sources;
  size_t NextValue = 0;

  Carrier(Locator *Rust, MachineFunction &MF, Carried &Out) : Rust(Rust), MF(MF), Out(Out) {}

  // The metadata is seldom in the cache, so each loop asks early for what the next one reads.
  void findValues() {
    for (MachineBasicBlock &Block : MF)
      for (MachineInstr &MI : Block.instrs()) {
        __builtin_prefetch(MI.operands_begin());
        __builtin_prefetch(MI.operands_begin() + 2);
        __builtin_prefetch(&MI.getDesc().Flags);
        if (!MI.memoperands_empty())
          __builtin_prefetch(MI.memoperands().front());
        if (MI.isDebugValueLike() || MI.isDebugPHI())
          Consumed.push_back(&MI);
      }
    for (MachineInstr *MI : Consumed)
      if (!MI->isDebugPHI()) {
        prefetch(variableOf(*MI));
        prefetch(placeOf(*MI));
        prefetch(expressionOf(*MI));
        Sources.push_back(0);
      }
  }

  void sources() {
    Out.SourceNumbers.reserve(Sources.size());
    uint32_t *Next = Sources.begin();
    for (MachineInstr *MI : Consumed) {
      if (MI->isDebugPHI())
        continue;
      Source Key(variableOf(*MI), placeOf(*MI)->getInlinedAt());
      auto [Number, IsNew] = Out.SourceNumbers.try_emplace(Key, Out.Sources.size());
      if (IsNew)
        Out.Sources.push_back(Key);
      *Next++ = Number->second;
    }
    for (auto [Variable, InlinedAt] : Out.Sources) {
      auto [Bits, IsNewType] = Out.TypeBits.try_emplace(Variable->getRawType());
      if (IsNewType)
        Bits->second = Variable->getSizeInBits().value_or(0);
      sinter_varloc_source(Rust, Bits->second, Variable->isParameter() && !InlinedAt);
    }
  }

  bool header(bool CalleesPop) {
    const MachineFrameInfo &Frame = MF.getFrameInfo();
    const TargetSubtargetInfo &Target = MF.getSubtarget();
    SmallVector<StackObject, 32> Objects;
    for (int Index = Frame.getObjectIndexBegin(); Index < Frame.getObjectIndexEnd(); ++Index) {
      StackObject &Object = Objects.emplace_back();
      if (Frame.isDeadObjectIndex(Index) || Frame.isVariableSizedObjectIndex(Index))
        continue;
      Register Base;
      StackOffset Offset = Target.getFrameLowering()->getFrameIndexReference(MF, Index, Base);
      if (!Offset.getScalable())
        Object = {Offset.getFixed(), Base.id(), Frame.isSpillSlotObjectIndex(Index),
                  Frame.isImmutableObjectIndex(Index) && !Frame.isAliasedObjectIndex(Index)};
    }
    bool Optimized =
        MF.getTarget().getOptLevel() != CodeGenOptLevel::None && !MF.getFunction().hasOptNone();
    return sinter_varloc_function(
        Rust, {&Target, &MF.getFunction(), ArrayRef(Objects), Frame.getStackSize(),
               Frame.getNumFixedObjects(), Target.getRegisterInfo()->getNumRegs(),
               MF.getNumBlockIDs(), Target.getFrameLowering()->hasFP(MF), CalleesPop,
               MF.getTarget().Options.ShouldEmitDebugEntryValues(),
               Optimized && !MF.useDebugInstrRef()});
  }

  template <class Range> Slice<Operand> operands(Range From) {
    Operands.resize_for_overwrite(size(From));
    transform(From, Operands.begin(), [](const MachineOperand &One) {
      if (!One.isReg() && !One.isImm())
        return convertRare(One);
      // Registers and integers alternate unpredictably, so both readings are made and one kept.
      // Without assertions, the accessors only read fields that every operand has.
      int64_t IsRegister = One.isReg();
      int Kind = Operand::Integer - IsRegister * (Operand::Integer - One.isDef());
      return Operand{decltype(Operand::Kind)(Kind),
                     (One.getReg().id() & -IsRegister) | (One.getImm() & (IsRegister - 1))};
    });
    return ArrayRef(Operands);
  }

  void value(const MachineInstr &MI) {
    sinter_varloc_value(Rust, {operands(MI.debug_operands()), expressionOf(MI)->getElements(),
                               Sources[NextValue++], MI.isDebugOffsetImm()});
  }

  void instruction(MachineInstr &MI) {
    Accesses.clear();
    for (const MachineMemOperand *Memory : MI.memoperands()) {
      auto *Object = dyn_cast_or_null<FixedStackPseudoSourceValue>(Memory->getPseudoValue());
      LocationSize Size = Object ? Memory->getSize() : LocationSize::afterPointer();
      uint64_t Bytes = Size.hasValue() ? Size.getValue().getKnownMinValue() : 0;
      Accesses.push_back({Memory->getOffset(), Bytes, Object ? Object->getFrameIndex() : 0,
                          Object != nullptr, Memory->isStore()});
    }
    const MCInstrDesc &Kind = MI.getDesc();
    bool IsBundled = MI.isInsideBundle();
    if (!Kind.isMetaInstruction() && !IsBundled)
      Out.Code.push_back(&MI);
    sinter_varloc_instruction(
        Rust, {operands(MI.operands()), ArrayRef(Accesses), MI.getOpcode(), MI.peekDebugInstrNum(),
               Kind.isMetaInstruction(), IsBundled, Kind.isCall(), Kind.isReturn(),
               Kind.isMoveReg(), Kind.mayStore(), MI.getFlag(MachineInstr::FrameSetup),
               MI.getFlag(MachineInstr::FrameDestroy)});
  }

  void block(MachineBasicBlock &Block) {
    sinter_varloc_block(Rust, Block.getNumber(), Block.isBeginSection(), Block.isEHPad());
    // An exception or an `asm goto` leaves the block before its end.
    auto IsSideExit = [](auto *To) { return To->isEHPad() || To->isInlineAsmBrIndirectTarget(); };
    const MachineInstr *SideExit = nullptr;
    if (any_of(Block.successors(), IsSideExit))
      for (const MachineInstr &MI : Block.instrs())
        if (MI.getDesc().isCall() || MI.getOpcode() == TargetOpcode::INLINEASM_BR)
          SideExit = &MI;
    for (MachineInstr &MI : Block.instrs()) {
      if (MI.isDebugValueLike())
        value(MI);
      else if (!MI.isCFIInstruction())
        instruction(MI);
      if (&MI == SideExit) {
        for (auto *To : make_filter_range(Block.successors(), IsSideExit))
          sinter_varloc_edge(Rust, To->getNumber());
        sinter_varloc_split_block(Rust);
      }
    }
    for (auto *To : Block.successors())
      if (!SideExit || !To->isEHPad())
        sinter_varloc_edge(Rust, To->getNumber());
  }
};

} // namespace

bool varloc::carryFunction(Locator *Rust, MachineFunction &MF, bool CalleesPop, Carried &Out) {
  Out.SourceNumbers.clear();
  Carrier Carry{Rust, MF, Out};
  Carry.findValues();
  if (Carry.Sources.empty() || !Carry.header(CalleesPop))
    return true;
  Carry.sources();
  for (MachineBasicBlock &Block : MF)
    Carry.block(Block);
  const TargetRegisterInfo *Info = MF.getSubtarget().getRegisterInfo();
  for (const auto &[From, To, Index] : MF.DebugValueSubstitutions)
    sinter_varloc_substitution(
        Rust, label(From.first, From.second), label(To.first, To.second),
        Index ? Subregister{Index, Info->getSubRegIdxOffset(Index), Info->getSubRegIdxSize(Index)}
              : Subregister{});
  if (!sinter_varloc_accepts(Rust))
    return false;
  for (MachineInstr *MI : Carry.Consumed)
    MI->eraseFromBundle();
  return true;
}

void varloc::carryScopes(Locator *Rust, LexicalScopes &Scopes, const Ordinals &Order,
                         const Carried &Function) {
  struct Known {
    uint32_t Number;
    bool HasSources;
  };
  DenseMap<LexicalScope *, Known> Numbers(Function.Sources.size());
  SmallVector<LexicalScope *, 16> New;
  for (auto [Index, Key] : enumerate(Function.Sources)) {
    const DILocalScope *Node = Key.first->getScope();
    LexicalScope *Scope =
        Key.second ? Scopes.findInlinedScope(Node, Key.second) : Scopes.findLexicalScope(Node);
    if (!Scope)
      continue;
    LexicalScope *Outer = Scope;
    for (; Outer && !Numbers.contains(Outer); Outer = Outer->getParent())
      New.push_back(Outer);
    for (uint32_t Parent = Outer ? Numbers[Outer].Number : 0; !New.empty();)
      Parent = Numbers[New.pop_back_val()].Number = sinter_varloc_scope(Rust, Parent);
    Known &Own = Numbers[Scope];
    sinter_varloc_source_scope(Rust, Index, Own.Number);
    if (std::exchange(Own.HasSources, true))
      continue;
    // A function's scope includes its prologue, which has no source lines.
    if (Scope == Scopes.getCurrentFunctionScope())
      sinter_varloc_scope_span(Rust, Own.Number, {0, uint32_t(Function.Code.size())});
    else
      for (auto [First, Last] : Scope->getRanges())
        sinter_varloc_scope_span(Rust, Own.Number, {Order.lookup(First) - 1, Order.lookup(Last)});
  }
}
