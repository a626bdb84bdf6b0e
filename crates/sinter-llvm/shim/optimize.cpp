// Runs a pipeline that Rust gives as text.

#include "inliner.h"
#include "selective.h"
#include "shim.h"

#include "llvm/Analysis/AliasAnalysis.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/StandardInstrumentations.h"
#include "llvm/Plugins/PassPlugin.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/IPO/Inliner.h"
#include "llvm/Transforms/IPO/WholeProgramDevirt.h"

using namespace llvm;

namespace llvm {
extern cl::opt<bool> NoPGOWarnMismatch;
}

// Extensions that this LLVM was built with, such as Polly.
#define HANDLE_EXTENSION(Name) PassPluginLibraryInfo get##Name##PluginInfo();
#include "llvm/Support/Extension.def"

struct PipelineSettings {
  Text Passes, AliasAnalyses, SampleProfile, CsProfile;
  const Text *Plugins;
  size_t PluginCount;
  uint8_t Level;
  bool CsGenerate, WarnMismatch, Instrument, LogPasses;
};

static std::optional<PGOOptions> profileOptions(const PipelineSettings &S) {
  auto Cold = PGOOptions::ColdFuncOpt::Default;
  if (!S.SampleProfile.empty())
    return PGOOptions(S.SampleProfile.str(), "", "", "", PGOOptions::SampleUse,
                      PGOOptions::NoCSAction, Cold, /*DebugInfoForProfiling=*/true);
  if (S.CsGenerate)
    return PGOOptions("", S.CsProfile.str(), "", "", PGOOptions::IRUse, PGOOptions::CSIRInstr);
  if (S.CsProfile.empty())
    return std::nullopt;
  NoPGOWarnMismatch = !S.WarnMismatch;
  return PGOOptions(S.CsProfile.str(), "", "", "", PGOOptions::IRUse, PGOOptions::CSIRUse);
}

using Elements = ArrayRef<PassBuilder::PipelineElement>;

// The builder parses nested passes only from text.
static std::string spell(Elements Passes) {
  std::string Spelled;
  for (const auto &Pass : Passes) {
    Spelled += (Spelled.empty() ? "" : ",") + Pass.Name.str();
    if (!Pass.InnerPipeline.empty())
      Spelled += "(" + spell(Pass.InnerPipeline) + ")";
  }
  return Spelled;
}

// Whether `Name` is `Pass<Number>`.
static bool parseWithNumber(StringRef Name, StringRef Pass, unsigned &Number) {
  return Name.consume_front(Pass) && Name.consume_front("<") && Name.consume_back(">") &&
         !Name.getAsInteger(10, Number);
}

// Adds `link-time-inline<THRESHOLD>` and the passes of selective.h to the pipeline language.
static void registerOwnPasses(PassBuilder &Builder, Fingerprints &Seen, unsigned Level) {
  Builder.registerPipelineParsingCallback([&, Level](StringRef Name, ModulePassManager &Into,
                                                     Elements) {
    if (Name == "remember") {
      Into.addPass(RememberPass{{}, Seen});
      return true;
    }
    unsigned Threshold;
    if (!parseWithNumber(Name, "link-time-inline", Threshold))
      return false;
    InlineParams Params = getInlineParams(Level, /*SizeOptLevel=*/0);
    Params.DefaultThreshold = Threshold;
    // The planner has seen to the calls that a profile calls hot.
    Params.HotCallSiteThreshold = Threshold;
    Into.addPass(
        ModuleInlinerWrapperPass(Params, /*MandatoryFirst=*/false,
                                 {ThinOrFullLTOPhase::FullLTOPostLink, InlinePass::CGSCCInliner}));
    return true;
  });
  Builder.registerPipelineParsingCallback([&](StringRef Name, FunctionPassManager &Into,
                                              Elements Inner) {
    ConditionalPass Pass{{}, Condition::Shorter, 0, Seen, FunctionPassManager()};
    if (Name == "if-changed")
      Pass.When = Condition::Changed;
    else if (Name == "if-hot")
      Pass.When = Condition::Hot;
    else if (Name == "if-loops")
      Pass.When = Condition::Loops;
    else if (!parseWithNumber(Name, "if-shorter", Pass.Limit))
      return false;
    // The builder asks with no passes whether a name is known.
    if (!Inner.empty() && errorToBool(Builder.parsePassPipeline(Pass.Passes, spell(Inner))))
      return false;
    Into.addPass(std::move(Pass));
    return true;
  });
}

extern "C" void sinter_optimize(LLVMModuleRef Ref, TargetMachine *Machine,
                                const PipelineSettings &S, Bytes *Error) {
  TimeTraceScope Scope("opt");
  Module &M = *unwrap(Ref);
  std::optional<PGOOptions> Profile = profileOptions(S);
  Machine->setPGOOption(Profile);
  TargetLibraryInfoImpl Library(M.getTargetTriple(), Machine->Options.VecLib);
  Fingerprints Seen;

  LoopAnalysisManager Loops;
  FunctionAnalysisManager Functions;
  CGSCCAnalysisManager Components;
  ModuleAnalysisManager Modules;

  // The standard instrumentation costs time around every pass. Only its care for `optnone` is
  // always needed.
  PassInstrumentationCallbacks Callbacks;
  std::optional<StandardInstrumentations> Standard;
  OptNoneInstrumentation OptNone(/*DebugLogging=*/false);
  if (S.Instrument)
    Standard.emplace(M.getContext(), S.LogPasses).registerCallbacks(Callbacks, &Modules);
  else
    OptNone.registerCallbacks(Callbacks);

  PipelineTuningOptions Tuning;
  Tuning.LoopVectorization = Tuning.SLPVectorization = S.Level > 1;
  PassBuilder Builder(Machine, Tuning, Profile, &Callbacks);
  registerOwnPasses(Builder, Seen, S.Level);
#define HANDLE_EXTENSION(Name) get##Name##PluginInfo().RegisterPassBuilderCallbacks(Builder);
#include "llvm/Support/Extension.def"
  for (const Text &Path : ArrayRef(S.Plugins, S.PluginCount)) {
    Expected<PassPlugin> Plugin = PassPlugin::Load(Path.str());
    if (failed(Plugin.takeError(), Error))
      return;
    Plugin->registerPassBuilderCallbacks(Builder);
  }

  // The first registration of an analysis wins over the builder's default.
  Functions.registerPass([&] { return TargetLibraryAnalysis(Library); });
  if (!S.AliasAnalyses.empty()) {
    AAManager Aliases;
    if (failed(Builder.parseAAPipeline(Aliases, S.AliasAnalyses.ref()), Error))
      return;
    Functions.registerPass([&] { return std::move(Aliases); });
  }
  Builder.registerModuleAnalyses(Modules);
  watchInliner(Modules);
  Builder.registerCGSCCAnalyses(Components);
  Builder.registerFunctionAnalyses(Functions);
  Builder.registerLoopAnalyses(Loops);
  Builder.crossRegisterProxies(Loops, Functions, Components, Modules);

  ModulePassManager Passes;
  if (!failed(Builder.parsePassPipeline(Passes, S.Passes.ref()), Error))
    Passes.run(M, Modules);
}

// Settles which classes are closed, as LLVM's LTO does before its pipeline. A vtable that is
// still visible outside the module stays open.
extern "C" void sinter_settle_visibility(LLVMModuleRef Ref, bool WholeProgramVisibility) {
  Module &M = *unwrap(Ref);
  DenseSet<GlobalValue::GUID> Exported;
  for (GlobalVariable &Variable : M.globals())
    if (!Variable.hasLocalLinkage() && !Variable.hasHiddenVisibility())
      Exported.insert(Variable.getGUID());
  updateVCallVisibilityInModule(M, WholeProgramVisibility, Exported,
                                /*ValidateAllVtablesHaveTypeInfos=*/false,
                                [](StringRef) { return true; });
  updatePublicTypeTestCalls(M, WholeProgramVisibility);
}
