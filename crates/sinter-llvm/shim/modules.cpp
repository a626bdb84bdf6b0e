// Whole bitcode files, symbol tables, lists of used symbols and names of library calls, of which
// LLVM's C API knows nothing.

#include "shim.h"

#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/RuntimeLibcalls.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Object/IRSymtab.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

extern "C" void sinter_retain(LLVMModuleRef Ref, const Text *Names, size_t Count) {
  Module &M = *unwrap(Ref);
  SmallVector<GlobalValue *> Values;
  for (const Text &Name : ArrayRef(Names, Count))
    if (GlobalValue *Value = M.getNamedValue(Name.ref()))
      Values.push_back(Value);
  if (!Values.empty())
    appendToCompilerUsed(M, Values);
}

// Sets `Found` for each name that a pass or code generation may call on its own.
extern "C" void sinter_find_library_calls(LLVMModuleRef Ref, const Text *Names, size_t Count,
                                          bool *Found) {
  TargetLibraryInfoImpl Library(unwrap(Ref)->getTargetTriple());
  LibFunc Function;
  for (size_t I = 0; I < Count; ++I)
    Found[I] = Library.getLibFunc(Names[I].ref(), Function) ||
               !RTLIB::RuntimeLibcallsInfo::lookupLibcallImplName(Names[I].ref()).empty();
}

// With a null `Upgraded`, verifies the modules instead of writing them.
extern "C" void sinter_reread(LLVMContextRef Context, Text File, Text Name, Bytes *Upgraded,
                              Bytes *Error) {
  auto List = getBitcodeModuleList({File.ref(), Name.ref()});
  if (failed(List.takeError(), Error))
    return;
  if (List->empty())
    return append(Error, "the file holds no module");
  SmallVector<char, 0> Buffer;
  BitcodeWriter Writer(Buffer);
  std::vector<std::unique_ptr<Module>> Modules;
  for (BitcodeModule &Encoded : *List) {
    auto Parsed = Encoded.parseModule(*unwrap(Context));
    if (failed(Parsed.takeError(), Error))
      return;
    Module &M = *Modules.emplace_back(std::move(*Parsed));
    std::string Faults;
    raw_string_ostream Stream(Faults);
    if (Upgraded)
      Writer.writeModule(M);
    else if (verifyModule(M, &Stream))
      append(Error, Faults);
  }
  if (!Upgraded)
    return;
  Writer.writeSymtab();
  Writer.writeStrtab();
  append(Upgraded, {Buffer.data(), Buffer.size()});
}

extern "C" void sinter_symbol_table(Text File, Text Name, Bytes *Symtab, Bytes *Strtab,
                                    Bytes *Error) {
  auto Contents = getBitcodeFileContents({File.ref(), Name.ref()});
  if (failed(Contents.takeError(), Error))
    return;
  auto Table = irsymtab::readBitcode(*Contents);
  if (failed(Table.takeError(), Error))
    return;
  // LLVM builds tables only if the file's own are absent or another release wrote them.
  bool Built = !Table->Symtab.empty();
  append(Symtab, Built ? StringRef(Table->Symtab.data(), Table->Symtab.size()) : Contents->Symtab);
  append(Strtab, Built ? StringRef(Table->Strtab.data(), Table->Strtab.size())
                       : Contents->StrtabForSymtab);
}
