// Tells Rust of each choice of LLVM's inliner. Remarks would too, but every other pass would then
// spend time on its own.

#include "inliner.h"
#include "shim.h"

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/BlockFrequencyInfo.h"
#include "llvm/Analysis/EphemeralValuesCache.h"
#include "llvm/Analysis/InlineAdvisor.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/Module.h"

using namespace llvm;

struct InlinerChoice {
  Text Caller, Callee, Rule;
  unsigned Line, Column;
  int Cost, Threshold;
  bool IsInlined, HasCost;
};

struct InlinerLog;
extern "C" void sinter_note_choice(InlinerLog *Log, const InlinerChoice &Choice);

namespace {
// LLVM makes advisors through a plain function, which can carry no state.
thread_local InlinerLog *Log = nullptr;

Text text(StringRef From) { return {From.data(), From.size()}; }

// Advises as LLVM's default advisor does, which keeps the costs of refused calls to itself.
class NotingAdvisor : public InlineAdvisor {
  InlineParams Params;

  template <typename Analysis> auto results() {
    return [this](Function &F) -> auto & { return FAM.getResult<Analysis>(F); };
  }

  std::unique_ptr<InlineAdvice> getAdviceImpl(CallBase &Call) override {
    Function &Caller = *Call.getCaller(), &Callee = *Call.getCalledFunction();
    auto *Profile = FAM.getResult<ModuleAnalysisManagerFunctionProxy>(Caller)
                        .getCachedResult<ProfileSummaryAnalysis>(M);
    OptimizationRemarkEmitter &Remarks = getCallerORE(Call);
    TargetTransformInfo &Target = FAM.getResult<TargetIRAnalysis>(Callee);
    bool WantsRemarks = M.getContext().getDiagHandlerPtr()->isMissedOptRemarkEnabled("inline");
    InlineCost Cost = getInlineCost(Call, Params, Target, results<AssumptionAnalysis>(),
                                    results<TargetLibraryAnalysis>(),
                                    results<BlockFrequencyAnalysis>(), Profile,
                                    WantsRemarks ? &Remarks : nullptr,
                                    results<EphemeralValuesAnalysis>());
    std::optional<InlineCost> Advice = shouldInline(
        Call, Target, [&](CallBase &) { return Cost; }, Remarks, /*EnableDeferral=*/false);

    const DebugLoc &Place = Call.getDebugLoc();
    bool HasCost = Cost.isVariable();
    sinter_note_choice(Log, {text(Caller.getName()), text(Callee.getName()),
                             text(HasCost ? "" : Cost.getReason()), Place ? Place.getLine() : 0,
                             Place ? Place.getCol() : 0, HasCost ? Cost.getCost() : 0,
                             HasCost ? Cost.getThreshold() : 0, Advice.has_value(), HasCost});
    return std::make_unique<DefaultInlineAdvice>(this, Call, Advice, Remarks);
  }

public:
  NotingAdvisor(Module &M, FunctionAnalysisManager &FAM, InlineParams Params, InlineContext Context)
      : InlineAdvisor(M, FAM, Context), Params(Params) {}
};

InlineAdvisor *makeAdvisor(Module &M, FunctionAnalysisManager &FAM, InlineParams Params,
                           InlineContext Context) {
  // Deferring weighs a call against its caller's own callers, as only LLVM's advisor can.
  if (Params.EnableDeferral.value_or(false))
    return new DefaultInlineAdvisor(M, FAM, Params, Context);
  return new NotingAdvisor(M, FAM, Params, Context);
}
} // namespace

void watchInliner(ModuleAnalysisManager &Modules) {
  if (Log)
    Modules.registerPass([] { return PluginInlineAdvisorAnalysis(makeAdvisor); });
}

// Null ends the noting.
extern "C" void sinter_set_inliner_log(InlinerLog *To) { Log = To; }
