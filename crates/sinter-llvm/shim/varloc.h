// Variable locations: carries machine functions to Rust's solver, and its ranges to LLVM's DWARF
// writer. src/llvm/varloc.rs declares the same types and functions for Rust.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/IR/LegacyPassManager.h"

#include <chrono>
#include <vector>

namespace llvm {
class AsmPrinter;
class DILocalVariable;
class DILocation;
class LexicalScopes;
class MachineFunction;
class MachineInstr;
class Metadata;
} // namespace llvm

// Rust's side, for one module.
struct Locator;

// Builds the target's pipeline as usual, except that it asks Rust who finds variable locations.
class VarLocPasses : public llvm::legacy::PassManager {
public:
  explicit VarLocPasses(Locator *Rust) : Rust(Rust) {}
  void add(llvm::Pass *P) override;

private:
  Locator *Rust;
};

namespace varloc {

template <class T> struct Slice {
  const T *Data;
  size_t Size;

  Slice(llvm::ArrayRef<T> Items) : Data(Items.data()), Size(Items.size()) {}
  llvm::ArrayRef<T> ref() const { return {Data, Size}; }
};

struct Operand {
  enum : uint8_t { Use, Def, Integer, Float, WideInteger, Mask, Reference, Object, Other } Kind;
  int64_t Value;
};

// A source variable, and where its function was inlined.
using Source = std::pair<const llvm::DILocalVariable *, const llvm::DILocation *>;

// What the numbers in Rust's answers stand for.
struct Carried {
  std::vector<llvm::MachineInstr *> Code;
  std::vector<Source> Sources;
  llvm::DenseMap<Source, uint32_t> SourceNumbers;
  llvm::DenseMap<const llvm::Metadata *, uint64_t> TypeBits;
};

// For each instruction, how many of `Carried::Code` there are up to and including it.
using Ordinals = llvm::DenseMap<const llvm::MachineInstr *, unsigned>;

// Hands Rust the function, and removes its debug values. False if Rust refuses it.
bool carryFunction(Locator *Rust, llvm::MachineFunction &MF, bool CalleesPop, Carried &Out);
void carryScopes(Locator *Rust, llvm::LexicalScopes &Scopes, const Ordinals &Order,
                 const Carried &Function);

void runLlvmsPass(llvm::MachineFunction &MF);
void addWriter(Locator *Rust, llvm::AsmPrinter &Printer);

extern "C" void sinter_varloc_spent(Locator *Rust, uint64_t Nanoseconds);

struct Stopwatch {
  Locator *Rust;
  std::chrono::steady_clock::time_point Start = std::chrono::steady_clock::now();

  ~Stopwatch() {
    auto Spent = std::chrono::steady_clock::now() - Start;
    sinter_varloc_spent(Rust, Spent / std::chrono::nanoseconds(1));
  }
};

} // namespace varloc
