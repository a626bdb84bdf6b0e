#pragma once

#include "llvm/IR/PassManager.h"

// Has the inliner's choices noted, if this thread has a log for them. An advisor that a plugin has
// registered before stays in charge.
void watchInliner(llvm::ModuleAnalysisManager &Modules);
