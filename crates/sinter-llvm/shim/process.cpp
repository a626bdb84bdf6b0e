// Process-wide state: LLVM's options and what happens when memory runs out.

#include "shim.h"

#include "llvm/CodeGen/CommandFlags.h"
#include "llvm/Plugins/PassPlugin.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/Timer.h"

#include <unistd.h>

using namespace llvm;

extern "C" void sinter_exit_when_out_of_memory(int Status) {
  static int Saved;
  Saved = Status;
  install_bad_alloc_error_handler([](void *, const char *, bool) { _exit(Saved); });
  install_out_of_memory_new_handler();
}

extern "C" void sinter_initialize_targets() {
  InitializeAllTargetInfos();
  InitializeAllTargets();
  InitializeAllTargetMCs();
  InitializeAllAsmParsers();
  InitializeAllAsmPrinters();
}

extern "C" void sinter_parse_options(int Count, const char *const *Arguments, Bytes *Error) {
  static codegen::RegisterCodeGenFlags Flags;
  std::string Message;
  raw_string_ostream Stream(Message);
  if (!cl::ParseCommandLineOptions(Count, Arguments, "", &Stream))
    append(Error, Message.empty() ? "invalid option for LLVM" : Message);
}

// A plugin may define options, so it has to be loaded before they are parsed.
extern "C" void sinter_load_plugin(Text Path, Bytes *Error) {
  failed(PassPlugin::Load(Path.str()).takeError(), Error);
}

// A worker never shuts LLVM down, which is when -time-passes would print.
extern "C" void sinter_print_timers() {
  TimerGroup::printAll(errs());
  TimerGroup::clearAll();
}
