// LLVM's utilities for cloning, inlining and guarding calls, of which its C API knows nothing.

#include "llvm/Analysis/InlineCost.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/CallPromotionUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/Local.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

// A draft shares the original's debug info, so it must be inlined or erased.
extern "C" Function *sinter_clone_function(Function *Old, bool IsDraft) {
  ValueToValueMapTy Map;
  Function *New;
  if (IsDraft) {
    New = Function::Create(Old->getFunctionType(), Old->getLinkage(), Old->getAddressSpace(),
                           Old->getName(), Old->getParent());
    for (Argument &A : Old->args())
      Map[&A] = New->getArg(A.getArgNo());
    CloneFunctionAttributesInto(New, Old, Map, /*ModuleLevelChanges=*/false);
    New->copyMetadata(Old, 0);
    SmallVector<ReturnInst *> Returns;
    CloneFunctionBodyInto(*New, *Old, Map, RF_NoModuleLevelChanges, Returns);
  } else {
    New = CloneFunction(Old, Map);
  }
  New->setComdat(nullptr);
  New->setLinkage(GlobalValue::InternalLinkage);
  return New;
}

static uint64_t stackBytes(const Function &F) {
  uint64_t Bytes = 0;
  for (const Instruction &I : F.getEntryBlock())
    if (auto *Slot = dyn_cast<AllocaInst>(&I))
      if (auto Size = Slot->getAllocationSize(F.getDataLayout()))
        Bytes = SaturatingAdd(Bytes, Size->getKnownMinValue());
  return Bytes;
}

// Refuses where LLVM's own inliner would, whatever the cost.
extern "C" bool sinter_inline_call(CallBase *Call, const TargetMachine *Machine,
                                   uint64_t MostStackBytes) {
  Function *Callee = Call->getCalledFunction();
  if (!Callee || Callee->isDeclaration() || Callee->getCallingConv() != Call->getCallingConv() ||
      stackBytes(*Callee) > MostStackBytes)
    return false;
  TargetTransformInfo Target = Machine->getTargetTransformInfo(*Callee);
  static const TargetLibraryInfoImpl Names(Machine->getTargetTriple());
  const TargetLibraryInfo OfCaller(Names, Call->getCaller()), OfCallee(Names, Callee);
  auto Library = [&](Function &F) -> const TargetLibraryInfo & {
    return &F == Callee ? OfCallee : OfCaller;
  };
  auto Forced = getAttributeBasedInliningDecision(*Call, Callee, Target, Library);
  if (!(Forced ? *Forced : isInlineViable(*Callee)).isSuccess())
    return false;
  InlineFunctionInfo Info(nullptr, nullptr, nullptr, nullptr, /*UpdateProfile=*/false);
  return InlineFunction(*Call, Info, /*MergeAttributes=*/true).isSuccess();
}

// Returns the direct call, or null. The indirect one stays, as the fallback.
extern "C" CallBase *sinter_guard_call(CallBase *Call, Function *Target, LLVMValueRef Weights) {
  if (Call->getFunctionType() != Target->getFunctionType() || !isLegalToPromote(*Call, Target) ||
      Call->getCallingConv() != Target->getCallingConv())
    return nullptr;
  auto *Node = cast<MDNode>(unwrap<MetadataAsValue>(Weights)->getMetadata());
  return &promoteCallWithIfThenElse(*Call, Target, Node);
}

// Returns the new block, which starts with `First`.
extern "C" BasicBlock *sinter_split_block(Instruction *First) {
  return First->getParent()->splitBasicBlock(First);
}

// Returns the block that is put on the edge, or null if the edge can't have one.
extern "C" BasicBlock *sinter_split_edge(Instruction *Terminator, unsigned Successor) {
  if (isa<IndirectBrInst>(Terminator))
    return nullptr;
  if (BasicBlock *Pad = Terminator->getSuccessor(Successor); Pad->isLandingPad())
    return SplitBlockPredecessors(Pad, Terminator->getParent(), "");
  return SplitKnownCriticalEdge(Terminator, Successor);
}

extern "C" void sinter_remove_unreachable_blocks(Function *F) { EliminateUnreachableBlocks(*F); }

extern "C" void sinter_split_cold_code(TargetMachine *Machine) {
  Machine->Options.EnableMachineFunctionSplitter = true;
}

// Adds to the list that a module flag holds.
extern "C" void sinter_append_flag(Module *M, const char *Name, LLVMValueRef List) {
  auto *More = cast<MDNode>(unwrap<MetadataAsValue>(List)->getMetadata());
  auto *Old = cast_or_null<MDNode>(M->getModuleFlag(Name));
  M->setModuleFlag(Module::Append, Name, MDNode::concatenate(Old, More));
}

extern "C" void sinter_keep(GlobalValue *Global) { appendToUsed(*Global->getParent(), Global); }

extern "C" void sinter_set_flag(Module *M, const char *Name, LLVMValueRef Node) {
  M->setModuleFlag(Module::Error, Name, unwrap<MetadataAsValue>(Node)->getMetadata());
}

extern "C" bool sinter_is_speculatable(Instruction *I) { return isSafeToSpeculativelyExecute(I); }

extern "C" void sinter_hoist_block(BasicBlock *Block, Instruction *Before) {
  for (Instruction &I : make_early_inc_range(*Block)) {
    for (DbgVariableRecord &Record : make_early_inc_range(filterDbgVars(I.getDbgRecordRange()))) {
      if (!Record.isDbgDeclare())
        Record.setKillLocation();
      if (Record.isDbgAssign())
        Record.setKillAddress();
      Record.removeFromParent();
      Before->getParent()->insertDbgRecordBefore(&Record, Before->getIterator());
    }
    if (!I.isTerminator()) {
      I.dropUBImplyingAttrsAndUnknownMetadata({LLVMContext::MD_unpredictable});
      I.dropLocation();
      I.moveBefore(Before->getIterator());
    }
  }
}

extern "C" bool sinter_merge_into_predecessor(BasicBlock *B) { return MergeBlockIntoPredecessor(B); }

extern "C" void sinter_erase_block(BasicBlock *B) {
  DeleteDeadBlock(B, nullptr, /*KeepOneInputPHIs=*/true);
}
