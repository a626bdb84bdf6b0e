// Target machines with lld's options, and code generation.

#include "pages.h"
#include "shim.h"

#include "llvm/Analysis/RuntimeLibcallInfo.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/CodeGen/CommandFlags.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/TimeProfiler.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/SubtargetFeature.h"

using namespace llvm;

struct MachineSettings {
  Text Cpu, BlockList, DwoPath;
  uint8_t Level;
  bool Pic, PicFromModule;
  bool FunctionSections, DataSections;
  bool AllBlockSections, BlockAddressMap, UniqueBlockSectionNames;
  bool Assembly;
};

static std::optional<Reloc::Model> relocationModel(const Module &M, const MachineSettings &S) {
  if (auto Explicit = codegen::getExplicitRelocModel())
    return Explicit;
  if (S.PicFromModule && !M.getModuleFlag("PIC Level"))
    return std::nullopt;
  bool Pic = S.PicFromModule ? M.getPICLevel() != PICLevel::NotPIC : S.Pic;
  return Pic ? Reloc::PIC_ : Reloc::Static;
}

extern "C" TargetMachine *sinter_create_machine(LLVMModuleRef Ref, const MachineSettings &S,
                                                Bytes *Error) {
  Module &M = *unwrap(Ref);
  const Triple &TT = M.getTargetTriple();
  std::string Message;
  const Target *T = TargetRegistry::lookupTarget(TT, Message);
  if (!T) {
    append(Error, Message);
    return nullptr;
  }

  // lld reads the flags before it knows the triple, and some defaults depend on that.
  TargetOptions Options = codegen::InitTargetOptionsFromCodeGenFlags(Triple());
  Options.EmitAddrsig = true;
  Options.FunctionSections = S.FunctionSections;
  Options.DataSections = S.DataSections;
  Options.BBAddrMap = S.BlockAddressMap;
  Options.UniqueBasicBlockSectionNames = S.UniqueBlockSectionNames;
  Options.MCOptions.AsmVerbose |= S.Assembly;
  Options.MCOptions.SplitDwarfFile = S.DwoPath.str();
  if (Options.MCOptions.ABIName.empty())
    Options.MCOptions.ABIName = M.getTargetABIFromMD();
  if (S.AllBlockSections)
    Options.BBSections = BasicBlockSection::All;
  if (!S.BlockList.empty()) {
    auto List = errorOrToExpected(MemoryBuffer::getFile(S.BlockList.ref()));
    if (!List) {
      failed(createFileError(S.BlockList.ref(), List.takeError()), Error);
      return nullptr;
    }
    Options.BBSections = BasicBlockSection::List;
    Options.BBSectionsFuncListBuf = std::move(*List);
  }

  SubtargetFeatures Features;
  Features.getDefaultSubtargetFeatures(TT);
  for (const std::string &Feature : codegen::getMAttrs())
    Features.AddFeature(Feature);
  auto Model = codegen::getExplicitCodeModel();
  TargetMachine *Machine = T->createTargetMachine(
      TT, S.Cpu.empty() ? codegen::getCPUStr() : S.Cpu.str(), Features.getString(), Options,
      relocationModel(M, S), Model ? Model : M.getCodeModel(),
      static_cast<CodeGenOptLevel>(S.Level));
  if (!Machine) {
    append(Error, "LLVM cannot generate code for " + TT.str());
    return nullptr;
  }
  if (auto Threshold = M.getLargeDataThreshold())
    Machine->setLargeDataThreshold(*Threshold);
  if (M.getDataLayoutStr().empty())
    M.setDataLayout(Machine->createDataLayout());
  return Machine;
}

extern "C" void sinter_generate_code(LLVMModuleRef Ref, TargetMachine *Machine, bool Assembly,
                                     Locator *Locations, Sharer *Pages, Bytes *Object, Bytes *Dwo,
                                     Bytes *Error) {
  TimeTraceScope Scope("codegen");
  Module &M = *unwrap(Ref);
  const TargetOptions &Options = Machine->Options;
  SmallVector<char, 0> ObjectBuffer, DwoBuffer;
  {
    raw_svector_ostream ObjectStream(ObjectBuffer), DwoStream(DwoBuffer);
    PagePasses Passes(Locations, Pages);
    Passes.add(new TargetLibraryInfoWrapperPass(
        TargetLibraryInfoImpl(M.getTargetTriple(), Options.VecLib)));
    // Without this nothing fails, but memset and its kin become loops over bytes.
    Passes.add(new RuntimeLibraryInfoWrapper(M.getTargetTriple(), Options.ExceptionModel,
                                             Options.FloatABIType, Options.EABIVersion,
                                             Options.MCOptions.ABIName, Options.VecLib));
    bool Split = !Options.MCOptions.SplitDwarfFile.empty();
    auto Kind = Assembly ? CodeGenFileType::AssemblyFile : CodeGenFileType::ObjectFile;
    if (Machine->addPassesToEmitFile(Passes, ObjectStream, Split ? &DwoStream : nullptr, Kind))
      return append(Error, "the target cannot write this kind of file");
    Passes.run(M);
  }
  append(Object, {ObjectBuffer.data(), ObjectBuffer.size()});
  append(Dwo, {DwoBuffer.data(), DwoBuffer.size()});
}
