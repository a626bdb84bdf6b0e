// Passes that let a pipeline spend its time on some functions and not on others.
#pragma once

#include "llvm/ADT/StringMap.h"
#include "llvm/IR/PassManager.h"

// A hash of each function's body, by name: passes that change a signature move the body to a new
// function of the same name.
using Fingerprints = llvm::StringMap<uint64_t>;

// `remember`: notes each function as it is now.
struct RememberPass : llvm::PassInfoMixin<RememberPass> {
  Fingerprints &Seen;

  llvm::PreservedAnalyses run(llvm::Module &M, llvm::ModuleAnalysisManager &);
};

enum class Condition {
  // `if-changed`: the body differs from the one that `remember` saw.
  Changed,
  // `if-loops`: the body has a loop.
  Loops,
  // `if-shorter<LIMIT>`: the body has fewer instructions.
  Shorter,
  // `if-hot`: the Plan says that much of the run is spent there.
  Hot,
};

// `CONDITION(PASSES)`: runs function passes where the condition holds.
struct ConditionalPass : llvm::PassInfoMixin<ConditionalPass> {
  Condition When;
  unsigned Limit;
  const Fingerprints &Seen;
  llvm::FunctionPassManager Passes;

  llvm::PreservedAnalyses run(llvm::Function &F, llvm::FunctionAnalysisManager &Analyses);
};
