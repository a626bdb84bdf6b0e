#include "selective.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"

using namespace llvm;

// Covers what interprocedural passes do to a body: they add and remove instructions, and turn
// operands into constants. No address enters it, so it is the same in every run.
static uint64_t fingerprint(const Function &F) {
  uint64_t Hash = 0;
  auto Add = [&](uint64_t Value) { Hash = (Hash ^ Value) * 0x100000001b3; };
  for (const BasicBlock &Block : F)
    for (const Instruction &I : Block) {
      Add(I.getOpcode());
      for (const Value *Operand : I.operand_values())
        Add(Operand->getValueID());
    }
  return Hash;
}

PreservedAnalyses RememberPass::run(Module &M, ModuleAnalysisManager &) {
  for (const Function &F : M)
    if (!F.isDeclaration() && F.hasName() && !F.hasFnAttribute("sinter-rewritten"))
      Seen[F.getName()] = fingerprint(F);
  return PreservedAnalyses::all();
}

static bool holds(const ConditionalPass &Pass, Function &F, FunctionAnalysisManager &Analyses) {
  switch (Pass.When) {
  case Condition::Changed:
    return Pass.Seen.lookup(F.getName()) != fingerprint(F);
  case Condition::Loops:
    return F.size() > 1 && !Analyses.getResult<LoopAnalysis>(F).empty();
  case Condition::Hot:
    return F.hasFnAttribute("sinter-hot");
  case Condition::Shorter:
    return F.getInstructionCount() < Pass.Limit;
  }
  llvm_unreachable("all conditions are covered");
}

PreservedAnalyses ConditionalPass::run(Function &F, FunctionAnalysisManager &Analyses) {
  return holds(*this, F, Analyses) ? Passes.run(F, Analyses) : PreservedAnalyses::all();
}
