// Sharing of ADRP instructions: adds two passes to code generation.
#pragma once

#include "varloc.h"

// Rust's side, for one module.
struct Sharer;

class PagePasses : public VarLocPasses {
public:
  // With a null `Rust`, it adds nothing.
  PagePasses(Locator *Locations, Sharer *Rust) : VarLocPasses(Locations), Rust(Rust) {}
  void add(llvm::Pass *P) override;

private:
  Sharer *Rust;
};
