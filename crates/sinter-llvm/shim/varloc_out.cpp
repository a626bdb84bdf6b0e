// Gives Rust's ranges to LLVM's DWARF writer, as the history that it would otherwise compute
// from debug values in the code. That history closes every range at the end of its block.

#include "shim.h"
#include "varloc.h"

#include "llvm/CodeGen/AsmPrinter.h"
#include "llvm/CodeGen/DebugHandlerBase.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCStreamer.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;
using namespace varloc;

struct Position {
  uint32_t Instruction;
  // The call's last byte, rather than its first.
  bool IsDuring;
};

struct Location {
  Slice<Operand> Operands;
  Slice<uint64_t> Expression;
  bool IsIndirect, IsList;
};

struct Writer;
extern "C" void sinter_varloc_solve(Locator *, Writer *);

// Pointers to protected members can be formed only in a derived class.
struct Members : DebugHandlerBase {
  static constexpr auto Scopes = &Members::LScopes;
  static constexpr auto History = &Members::DbgValues;
  static constexpr auto Before = &Members::LabelsBeforeInsn;
  static constexpr auto After = &Members::LabelsAfterInsn;
};

struct Writer : AsmPrinterHandler {
  using Entry = DbgValueHistoryMap::Entry;

  Locator *Rust;
  AsmPrinter &Printer;
  DebugHandlerBase *Dwarf = nullptr;
  DIExpression *Empty = nullptr;
  bool CalleesPop = false;

  MachineFunction *MF = nullptr;
  Carried Function;
  // The history names its labels by instructions. These stand in no block, and get theirs last.
  std::vector<std::pair<MachineInstr *, Position>> Starts;
  MapVector<uint32_t, MachineInstr *> DuringCalls;
  MachineInstr *Nowhere = nullptr;
  // Some place in the function's own code.
  DebugLoc Somewhere;
  Source Current;
  DbgValueHistoryMap::Entries *Entries = nullptr;

  Writer(Locator *Rust, AsmPrinter &Printer) : Rust(Rust), Printer(Printer) {}
  void endModule() override {}

  void beginModule(Module *M) override {
    // DwarfDebug's header is not installed. DebugHandlerBase is its only base.
    Dwarf = reinterpret_cast<DebugHandlerBase *>(Printer.getDwarfDebug());
    Empty = DIExpression::get(M->getContext(), {});
    auto Pops = [](llvm::Function &F) {
      return is_contained({CallingConv::Tail, CallingConv::SwiftTail}, F.getCallingConv());
    };
    CalleesPop = Printer.TM.Options.GuaranteedTailCallOpt || any_of(*M, Pops);
  }

  // Runs before the DWARF writer looks at the function.
  void beginFunction(const MachineFunction *) override {
    MF = Printer.MF;
    if (!Dwarf || !MF->getFunction().getSubprogram())
      return;
    Stopwatch Timed{Rust};
    if (!carryFunction(Rust, *MF, CalleesPop, Function)) {
      Function.Sources.clear();
      runLlvmsPass(*MF);
    }
  }

  // The first call after the DWARF writer has found the lexical scopes, which we share.
  void beginCodeAlignment(const MachineBasicBlock &Block) override {
    if (Function.Sources.empty() || !Block.isEntryBlock())
      return;
    Stopwatch Timed{Rust};
    const DISubprogram *Subprogram = MF->getFunction().getSubprogram();
    // The map is the ordering's only member.
    static_assert(sizeof(InstructionOrdering) == sizeof(Ordinals));
    auto &Order = reinterpret_cast<const Ordinals &>(Dwarf->getInstOrdering());
    LexicalScopes &Scopes = Dwarf->*Members::Scopes;
    if (Subprogram->getUnit()->getEmissionKind() != DICompileUnit::NoDebug && !Scopes.empty()) {
      carryScopes(Rust, Scopes, Order, Function);
      Somewhere = Scopes.getCurrentFunctionScope()->getRanges().front().first->getDebugLoc();
      // What is inlined from a unit without debug info has no scope.
      while (DILocation *Caller = Somewhere.getInlinedAt())
        Somewhere = Caller;
    }
    sinter_varloc_solve(Rust, this);
  }

  // Runs before the DWARF writer reads the history.
  void endFunction(const MachineFunction *) override {
    if (!Starts.empty()) {
      Stopwatch Timed{Rust};
      bindLabels();
    }
    Function.Code.clear();
    Function.Sources.clear();
    Starts.clear();
    DuringCalls.clear();
    Nowhere = nullptr;
  }

  bool startsSection(uint32_t Index) const {
    return Index == 0 || (MF->hasBBSections() && !Function.Code[Index]->getParent()->sameSection(
                                                     Function.Code[Index - 1]->getParent()));
  }

  MachineInstr *detached(unsigned Opcode, DebugLoc Place = {}) {
    // LLVM makes room for as many operands as the description has.
    const MCInstrDesc &Kind = MF->getSubtarget().getInstrInfo()->get(Opcode);
    MCInstrDesc Roomy = Kind;
    Roomy.NumOperands = 4;
    MachineInstr *MI = MF->CreateMachineInstr(Roomy, std::move(Place), /*NoImplicit=*/true);
    MI->setDesc(Kind);
    return MI;
  }

  // The instruction whose following label is at this position.
  MachineInstr *anchor(Position At) {
    MachineInstr *Real = Function.Code[At.Instruction - !At.IsDuring];
    // A pseudo-instruction may have no last byte.
    if (!At.IsDuring || Real->getDesc().isPseudo())
      return Real;
    MachineInstr *&Stand = DuringCalls[At.Instruction];
    if (!Stand) {
      (Dwarf->*Members::After).try_emplace(Real);
      Stand = detached(TargetOpcode::KILL);
    }
    return Stand;
  }

  void bindLabels() {
    auto &Before = Dwarf->*Members::Before, &After = Dwarf->*Members::After;
    MCContext &Context = Printer.OutContext;
    for (auto [Index, Stand] : DuringCalls) {
      auto *End = MCSymbolRefExpr::create(After.lookup(Function.Code[Index]), Context);
      MCSymbol *Label = After[Stand] = Context.createTempSymbol();
      Printer.OutStreamer->emitAssignment(
          Label, MCBinaryExpr::createSub(End, MCConstantExpr::create(1, Context), Context));
    }
    Before.reserve(Before.size() + Starts.size() + 1);
    for (auto [Value, At] : Starts) {
      bool IsFirst = !At.IsDuring && startsSection(At.Instruction);
      MCSymbol *Label =
          IsFirst ? Before.lookup(Function.Code[At.Instruction]) : After.lookup(anchor(At));
      Before[Value] = Label;
      // The writer asks for the block of these. The code has been printed by now.
      if (MF->hasBBSections() && Label == Printer.getFunctionBegin())
        MF->front().push_back(Value);
    }
    if (Nowhere)
      Before[Nowhere] = Printer.getFunctionEnd();
  }

  MachineInstr *debugValue(const Location &Where, DebugLoc Place = {}) {
    unsigned Opcode = Where.IsList ? TargetOpcode::DBG_VALUE_LIST : TargetOpcode::DBG_VALUE;
    MachineInstrBuilder Value(*MF, detached(Opcode, std::move(Place)));
    ArrayRef<uint64_t> Elements = Where.Expression.ref();
    auto *Expression = Elements.empty() ? Empty : DIExpression::get(Empty->getContext(), Elements);
    if (Where.IsList)
      Value.addMetadata(Current.first).addMetadata(Expression);
    for (auto [Kind, Bits] : Where.Operands.ref()) {
      if (Kind == Operand::Integer)
        Value.addImm(Bits);
      else if (Kind == Operand::Float)
        Value.addFPImm(reinterpret_cast<const ConstantFP *>(Bits));
      else if (Kind == Operand::WideInteger)
        Value.addCImm(reinterpret_cast<const ConstantInt *>(Bits));
      else
        Value.addReg(Bits);
    }
    if (!Where.IsList) {
      Where.IsIndirect ? Value.addImm(0) : Value.addReg(0);
      Value.addMetadata(Current.first).addMetadata(Expression);
    }
    return Value;
  }

  size_t open(MachineInstr *Value, Position At) {
    Starts.emplace_back(Value, At);
    if (!At.IsDuring && startsSection(At.Instruction))
      (Dwarf->*Members::Before).try_emplace(Function.Code[At.Instruction]);
    else
      (Dwarf->*Members::After).try_emplace(anchor(At));
    return record(Value);
  }

  size_t record(MachineInstr *Value) {
    if (Entries) {
      Entries->emplace_back(Value, Entry::DbgValue);
    } else {
      DbgValueHistoryMap &History = Dwarf->*Members::History;
      size_t Index;
      History.startDbgValue(Current, *Value, Index);
      Entries = const_cast<DbgValueHistoryMap::Entries *>(&std::prev(History.end())->second);
    }
    return Entries->size() - 1;
  }
};

void varloc::addWriter(Locator *Rust, AsmPrinter &Printer) {
  Printer.addAsmPrinterHandler(std::make_unique<Writer>(Rust, Printer));
}

extern "C" {

void sinter_history_begin(Writer *W, uint32_t Source) {
  W->Current = W->Function.Sources[Source];
  W->Entries = nullptr;
}

// The variable's only location, which holds throughout its scope. The writer believes that of a
// value that is never closed and comes before its own place's scope, as a detached one does.
void sinter_history_throughout(Writer *W, const Location &Where) {
  W->record(W->debugValue(Where, W->Somewhere));
}

size_t sinter_history_open(Writer *W, Position At, const Location &Where) {
  return W->open(W->debugValue(Where), At);
}

void sinter_history_close(Writer *W, Position At, size_t Opened) {
  MachineInstr *Anchor = W->anchor(At);
  (W->Dwarf->*Members::After).try_emplace(Anchor);
  if (W->Entries->back().getInstr() != Anchor)
    W->Entries->emplace_back(Anchor, Writer::Entry::Clobber);
  (*W->Entries)[Opened].endEntry(W->Entries->size() - 1);
}

// Without an undefined value at its end, the writer may stretch a list over the whole scope.
void sinter_history_end(Writer *W) {
  if (!W->Nowhere) {
    Operand None{Operand::Use, 0};
    W->Nowhere = W->debugValue({ArrayRef(None), ArrayRef<uint64_t>(), false, false});
  }
  W->Entries->emplace_back(W->Nowhere, Writer::Entry::DbgValue);
}
}
