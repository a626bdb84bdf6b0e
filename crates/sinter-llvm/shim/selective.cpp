#include "selective.h"

#include "llvm/ADT/StringSwitch.h"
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
    if (!F.isDeclaration() && F.hasName())
      Seen[F.getName()] = fingerprint(F);
  return PreservedAnalyses::all();
}

std::optional<Condition> parseCondition(StringRef Name) {
  return StringSwitch<std::optional<Condition>>(Name)
      .Case("if-changed", Condition::Changed)
      .Case("if-loops", Condition::Loops)
      .Case("if-changed-or-loops", Condition::ChangedOrLoops)
      .Default(std::nullopt);
}

PreservedAnalyses ConditionalPass::run(Function &F, FunctionAnalysisManager &Analyses) {
  auto Changed = [&] { return Seen.lookup(F.getName()) != fingerprint(F); };
  auto Loops = [&] { return F.size() > 1 && !Analyses.getResult<LoopAnalysis>(F).empty(); };
  bool Holds = (When != Condition::Loops && Changed()) || (When != Condition::Changed && Loops());
  return Holds ? Passes.run(F, Analyses) : PreservedAnalyses::all();
}
