// For `sinter run`: a code generator that is built once, and JITLink into memory that Rust owns.
// src/llvm/jit.rs declares the same types and functions for Rust.

#include "shim.h"

#include "llvm/Analysis/RuntimeLibcallInfo.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/ExecutionEngine/JITLink/JITLink.h"
#include "llvm/ExecutionEngine/JITLink/x86_64.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;
using namespace llvm::jitlink;

// Building the passes costs more than running them on a small function.
struct Generator {
  SmallVector<char, 0> Buffer;
  raw_svector_ostream Stream{Buffer};
  legacy::PassManager Passes;
};

extern "C" Generator *sinter_create_generator(TargetMachine *Machine) {
  auto New = std::make_unique<Generator>();
  const Triple &TT = Machine->getTargetTriple();
  const TargetOptions &Options = Machine->Options;
  New->Passes.add(new TargetLibraryInfoWrapperPass(TargetLibraryInfoImpl(TT, Options.VecLib)));
  New->Passes.add(new RuntimeLibraryInfoWrapper(TT, Options.ExceptionModel, Options.FloatABIType,
                                                Options.EABIVersion, Options.MCOptions.ABIName,
                                                Options.VecLib));
  if (Machine->addPassesToEmitFile(New->Passes, New->Stream, nullptr, CodeGenFileType::ObjectFile))
    return nullptr;
  return New.release();
}

extern "C" void sinter_dispose_generator(Generator *G) { delete G; }

extern "C" void sinter_run_generator(Generator *G, LLVMModuleRef Ref, Bytes *Object) {
  G->Passes.run(*unwrap(Ref));
  append(Object, {G->Buffer.data(), G->Buffer.size()});
  G->Buffer.clear();
}

// Every function that a pass or code generation may call on its own, each followed by a zero.
extern "C" void sinter_list_library_calls(Text TripleText, Bytes *Names) {
  Triple TT(TripleText.ref());
  auto Add = [&](StringRef Name) { append(Names, Name), append(Names, {"", 1}); };
  RTLIB::RuntimeLibcallsInfo Runtime(TT);
  for (RTLIB::LibcallImpl Call : RTLIB::libcall_impls())
    if (Runtime.isAvailable(Call))
      Add(Runtime.getLibcallImplName(Call));
  TargetLibraryInfoImpl Known(TT);
  TargetLibraryInfo Library(Known);
  for (unsigned Call = NotLibFunc + 1; Call < NumLibFuncs; ++Call)
    Add(Library.getName(LibFunc(Call)));
}

extern "C" Constant *sinter_taken_address(BasicBlock *Block) { return BlockAddress::lookup(Block); }

// Moves a body to a new function, and leaves a declaration. With another type, the new function
// has no attributes on its result and parameters, and the old parameters must be unused.
extern "C" Function *sinter_move_body(Function *Old, FunctionType *Type) {
  Function *New = Function::Create(Type ? Type : Old->getFunctionType(),
                                   GlobalValue::ExternalLinkage, "", Old->getParent());
  New->copyAttributesFrom(Old);
  New->copyMetadata(Old, 0);
  New->setSection("");
  New->splice(New->begin(), Old);
  if (Type) {
    New->setAttributes(AttributeList::get(Old->getContext(), Old->getAttributes().getFnAttrs(), {}, {}));
    New->setCallingConv(CallingConv::C);
  } else {
    for (Argument &A : Old->args())
      A.replaceAllUsesWith(New->getArg(A.getArgNo()));
  }
  Old->deleteBody();
  return New;
}

struct Loader;

struct Space {
  uint64_t Address;
  char *Memory;
};

enum class Access : uint8_t { Read, Write, Execute };
enum class Part : uint8_t { Section, Symbol, Branch, Unwinding };

extern "C" Space sinter_jit_reserve(Loader *, Access, uint64_t Size, uint64_t Alignment);
extern "C" bool sinter_jit_resolve(Loader *, Text Name, uint64_t *Address);
extern "C" void sinter_jit_placed(Loader *, Part, Text Name, uint64_t Address, uint64_t Other);

namespace {

struct Allocation : JITLinkMemoryManager::InFlightAlloc {
  void abandon(OnAbandonedFunction Done) override { Done(Error::success()); }
  void finalize(OnFinalizedFunction Done) override { Done(JITLinkMemoryManager::FinalizedAlloc()); }
};

struct Link : JITLinkContext, JITLinkMemoryManager {
  Loader *Rust;
  Bytes *Failure;

  Link(Loader *Rust, Bytes *Failure) : JITLinkContext(nullptr), Rust(Rust), Failure(Failure) {}

  void allocate(const JITLinkDylib *, LinkGraph &G, OnAllocatedFunction Done) override {
    BasicLayout Layout(G);
    for (auto &[Group, Segment] : Layout.segments()) {
      auto Allows = [Prot = Group.getMemProt()](orc::MemProt Use) { return (Prot & Use) == Use; };
      Access Kind = Allows(orc::MemProt::Exec)    ? Access::Execute
                    : Allows(orc::MemProt::Write) ? Access::Write
                                                  : Access::Read;
      Space Given = sinter_jit_reserve(Rust, Kind, Segment.ContentSize + Segment.ZeroFillSize,
                                       Segment.Alignment.value());
      if (!Given.Memory)
        return Done(createStringError("there is no room left for compiled code"));
      Segment.Addr = orc::ExecutorAddr(Given.Address);
      Segment.WorkingMem = Given.Memory;
    }
    if (Error Fault = Layout.apply())
      return Done(std::move(Fault));
    Done(std::make_unique<Allocation>());
  }

  void deallocate(std::vector<FinalizedAlloc>, OnDeallocatedFunction Done) override {
    Done(Error::success());
  }

  void lookup(const LookupMap &Names, std::unique_ptr<JITLinkAsyncLookupContinuation> Next) override {
    AsyncLookupResult Found;
    for (auto &[Name, Flags] : Names) {
      uint64_t Address = 0;
      if (!sinter_jit_resolve(Rust, {(*Name).data(), (*Name).size()}, &Address) &&
          Flags == SymbolLookupFlags::RequiredSymbol)
        return Next->run(createStringError("unresolved symbol " + *Name));
      Found[Name] = {orc::ExecutorAddr(Address), JITSymbolFlags::Exported};
    }
    Next->run(std::move(Found));
  }

  void report(Part Kind, StringRef Name, orc::ExecutorAddr Address, uint64_t Other) {
    sinter_jit_placed(Rust, Kind, {Name.data(), Name.size()}, Address.getValue(), Other);
  }

  Error describe(LinkGraph &G) {
    for (Symbol *S : G.defined_symbols())
      if (S->hasName() && S->isCallable())
        report(Part::Symbol, *S->getName(), S->getAddress(), S->getSize());
    for (Section &S : G.sections()) {
      SectionRange Range(S);
      report(Part::Section, S.getName(), Range.getStart(), Range.getSize());
      bool IsUnwinding = S.getName() == ".eh_frame";
      for (Block *B : S.blocks())
        for (Edge &E : B->edges()) {
          uint64_t Target = E.getTarget().getAddress().getValue() + E.getAddend();
          // A frame's description has the start of its code after its length and its parent.
          if (IsUnwinding && E.getOffset() == 8)
            report(Part::Unwinding, "", B->getAddress(), Target);
          else if (E.getKind() == x86_64::BranchPCRel32)
            report(Part::Branch, "", B->getFixupAddress(E), Target);
        }
    }
    return Error::success();
  }

  Error modifyPassConfig(LinkGraph &, PassConfiguration &Config) override {
    // Nothing refers to a list of patchable sites.
    Config.PrePrunePasses.push_back([](LinkGraph &G) {
      for (Block *B : SmallVector<Block *>(G.blocks()))
        if (B->getSection().getMemProt() == (orc::MemProt::Read | orc::MemProt::Write))
          G.addAnonymousSymbol(*B, 0, 0, /*IsCallable=*/false, /*IsLive=*/true);
      return Error::success();
    });
    Config.PostFixupPasses.push_back([this](LinkGraph &G) { return describe(G); });
    return Error::success();
  }

  JITLinkMemoryManager &getMemoryManager() override { return *this; }
  void notifyFailed(Error Fault) override { failed(std::move(Fault), Failure); }
  Error notifyResolved(LinkGraph &) override { return Error::success(); }
  void notifyFinalized(FinalizedAlloc) override {}
};

} // namespace

extern "C" void sinter_jit_link(Text Object, Loader *Rust, Bytes *Error) {
  auto Graph =
      createLinkGraphFromObject({Object.ref(), "code"}, std::make_shared<orc::SymbolStringPool>());
  if (!failed(Graph.takeError(), Error))
    jitlink::link(std::move(*Graph), std::make_unique<Link>(Rust, Error));
}
