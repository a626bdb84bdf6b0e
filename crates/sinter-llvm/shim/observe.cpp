// Ways to watch a Job: optimization remarks, the time trace and statistics.

#include "shim.h"

#include "llvm/ADT/Statistic.h"
#include "llvm/IR/DiagnosticHandler.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/LLVMRemarkStreamer.h"
#include "llvm/Support/TimeProfiler.h"

using namespace llvm;

namespace {
class BytesStream : public raw_pwrite_stream {
  Bytes *To;
  uint64_t Written = 0;

  void write_impl(const char *Data, size_t Size) override {
    sinter_append(To, Data, Size);
    Written += Size;
  }
  void pwrite_impl(const char *, size_t, uint64_t) override {
    report_fatal_error("this stream cannot seek");
  }
  uint64_t current_pos() const override { return Written; }

public:
  explicit BytesStream(Bytes *To) : To(To) {}
  ~BytesStream() override { flush(); }
};

// There is one Job at a time. A global would need a destructor, and so tie every executable to LLVM.
std::optional<BytesStream> &remarkStream() {
  static std::optional<BytesStream> Stream;
  return Stream;
}
} // namespace

// The C API's handler would get every remark, whether or not -pass-remarks asks for it.
extern "C" void sinter_handle_diagnostics(LLVMContextRef Context,
                                          DiagnosticHandler::DiagnosticHandlerTy Handler,
                                          void *State) {
  unwrap(Context)->setDiagnosticHandlerCallBack(Handler, State, /*RespectFilters=*/true);
}

// A null `Threshold` means the profile's hot threshold.
extern "C" void sinter_start_remarks(LLVMContextRef Context, Text Passes, Text Format,
                                     bool WithHotness, const uint64_t *Threshold, Bytes *Remarks,
                                     Bytes *Error) {
  failed(setupLLVMOptimizationRemarks(*unwrap(Context), remarkStream().emplace(Remarks), Passes.ref(),
                                      Format.ref(), WithHotness,
                                      Threshold ? std::optional(*Threshold) : std::nullopt),
         Error);
}

extern "C" void sinter_finish_remarks(LLVMContextRef Context) {
  finalizeLLVMOptimizationRemarks(*unwrap(Context));
  remarkStream().reset();
}

extern "C" void sinter_start_time_trace(unsigned Granularity) {
  timeTraceProfilerInitialize(Granularity, "sinter-llvm");
}

extern "C" void sinter_finish_time_trace(Bytes *Json) {
  BytesStream Stream(Json);
  timeTraceProfilerWrite(Stream);
  timeTraceProfilerCleanup();
}

extern "C" void sinter_start_statistics() {
  EnableStatistics(/*DoPrintOnExit=*/false);
  ResetStatistics();
}

extern "C" void sinter_finish_statistics(Bytes *Json) {
  BytesStream Stream(Json);
  PrintStatisticsJSON(Stream);
}
