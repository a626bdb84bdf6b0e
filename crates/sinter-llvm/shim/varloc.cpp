// The places in code generation where it is decided who finds a function's variable locations.

#include "varloc.h"
#include "shim.h"

#include "llvm/CodeGen/AsmPrinter.h"
#include "llvm/CodeGen/LiveDebugValuesPass.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;
using namespace varloc;

struct FunctionTraits {
  bool MinSize, ScalableVectors;
};

extern "C" {
bool sinter_varloc_solves(Locator *);
bool sinter_varloc_wants_references(Locator *, FunctionTraits);
bool sinter_varloc_leaves_to_llvm(Locator *, const void *Function, FunctionTraits);
}

static FunctionTraits traitsOf(const Function &F) {
  auto IsScalable = [](const Value &V) { return V.getType()->isScalableTy(); };
  StringRef Features = F.getFnAttribute("target-features").getValueAsString();
  bool Possible = Features.contains("+sve") || Features.contains("+sme");
  return {F.hasMinSize(),
          Possible && (any_of(F.args(), IsScalable) || any_of(instructions(F), IsScalable))};
}

void varloc::runLlvmsPass(MachineFunction &MF) {
  MachineFunctionAnalysisManager Unused;
  LiveDebugValuesPass(MF.getTarget().Options.ShouldEmitDebugEntryValues()).run(MF, Unused);
}

namespace {

// Instruction selection reads an option to learn whether to refer to instructions.
struct ChooseReferences : FunctionPass {
  static inline char ID;
  Locator *Rust;
  cl::opt<cl::boolOrDefault> &Option = *static_cast<cl::opt<cl::boolOrDefault> *>(
      cl::getRegisteredOptions().lookup("experimental-debug-variable-locations"));

  explicit ChooseReferences(Locator *Rust) : FunctionPass(ID), Rust(Rust) {}
  ~ChooseReferences() override { choose(false); }
  StringRef getPassName() const override { return "Choose the form of debug values"; }
  void getAnalysisUsage(AnalysisUsage &Usage) const override { Usage.setPreservesAll(); }

  void choose(bool Wanted) {
    if (!Option.getNumOccurrences())
      Option = Wanted ? cl::BOU_TRUE : cl::BOU_UNSET;
  }

  bool runOnFunction(Function &F) override {
    choose(F.getSubprogram() && sinter_varloc_wants_references(Rust, traitsOf(F)));
    return false;
  }
};

// Stands where LLVM's pass did, and runs it on the functions that Rust leaves to it.
struct LlvmsTurn : MachineFunctionPass {
  static inline char ID;
  Locator *Rust;

  explicit LlvmsTurn(Locator *Rust) : MachineFunctionPass(ID), Rust(Rust) {}
  StringRef getPassName() const override { return "LLVM's variable locations"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesCFG();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    const Function &F = MF.getFunction();
    if (!F.getSubprogram() || !sinter_varloc_leaves_to_llvm(Rust, &F, traitsOf(F)))
      return false;
    Stopwatch Timed{Rust};
    runLlvmsPass(MF);
    return true;
  }
};

// Two of AArch64's passes mistake a debug instruction for code, so the code would depend on the
// form of debug values. This leaves none where they look.
struct KeepOutOfTheWay : MachineFunctionPass {
  static inline char ID;

  KeepOutOfTheWay() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "Keep debug instructions out of the way"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  // The search for an increment to merge stops if a successor's first instruction names the base.
  static void startWithoutRegisters(MachineBasicBlock &Block) {
    auto IsRegister = [](const MachineOperand &One) { return One.isReg() && One.getReg(); };
    if (Block.pred_size() != 1 || Block.empty() || !Block.front().isDebugInstr() ||
        none_of(Block.front().operands(), IsRegister))
      return;
    // The original overrides this value at once, and nothing refers to the number 0.
    MachineInstr *Blank = Block.getParent()->CloneMachineInstr(&Block.front());
    for (MachineOperand &One : make_filter_range(Blank->operands(), IsRegister))
      One.setReg(0);
    if (Blank->isDebugPHI())
      Blank->getOperand(1).setImm(0);
    Block.insert(Block.begin(), Blank);
  }

  // The scheduler pins whatever comes just before an unwinding directive.
  static void hoistDirectives(MachineBasicBlock &Block) {
    MachineInstr *FirstDebug = nullptr;
    for (MachineInstr &MI : make_early_inc_range(Block)) {
      if (MI.isDebugInstr())
        FirstDebug = FirstDebug ? FirstDebug : &MI;
      else if (FirstDebug && MI.isCFIInstruction())
        MI.moveBefore(FirstDebug);
      else
        FirstDebug = nullptr;
    }
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    if (!MF.getFunction().getSubprogram() || !MF.getTarget().getTargetTriple().isAArch64())
      return false;
    for (MachineBasicBlock &Block : MF) {
      hoistDirectives(Block);
      startWithoutRegisters(Block);
    }
    return true;
  }
};

} // namespace

void VarLocPasses::add(Pass *P) {
  if (P->getPassName() == "AArch64 load / store optimization pass" ||
      P->getPassID() == &PostMachineSchedulerID)
    PassManager::add(new KeepOutOfTheWay);
  if (P->getPassID() == &LiveDebugValuesID) {
    delete P;
    P = new LlvmsTurn(Rust);
  } else if (sinter_varloc_solves(Rust)) {
    // Each target has its own class for these two, and LLVM may be built without RTTI.
    if (P->getPassName().ends_with("Instruction Selection"))
      PassManager::add(new ChooseReferences(Rust));
    else if (P->getPassName().ends_with("Assembly Printer"))
      addWriter(Rust, *static_cast<AsmPrinter *>(P));
  }
  PassManager::add(P);
}
