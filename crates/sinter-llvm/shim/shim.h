// What the shim's files share. src/llvm/shim.rs declares the same types and functions for Rust.
//
// A function that can fail takes `Bytes *Error` last, and fails by appending to it.
#pragma once

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

// Borrowed bytes, not terminated.
struct Text {
  const char *Data;
  size_t Size;

  llvm::StringRef ref() const { return {Data, Size}; }
  std::string str() const { return ref().str(); }
  bool empty() const { return Size == 0; }
};

// A Rust `Vec<u8>`.
struct Bytes;
extern "C" void sinter_append(Bytes *To, const char *Data, size_t Size);

inline void append(Bytes *To, llvm::StringRef More) {
  sinter_append(To, More.data(), More.size());
}

inline bool failed(llvm::Error Result, Bytes *Error) {
  if (!Result)
    return false;
  append(Error, llvm::toString(std::move(Result)));
  return true;
}
