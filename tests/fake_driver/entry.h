#pragma once

// The entry points take their linkage and their versioned names from these declarations.
#pragma GCC visibility push(default)
#include "cuda/runtime/driver.h"
#pragma GCC visibility pop

#include "fake_driver/ledger.h"

/// For an entry point that cuda.h doesn't declare in every version.
#define STOKER_ENTRY extern "C" [[gnu::visibility("default")]]

namespace stoker::fake {

/// A call that needs the calling thread to have a current context.
struct DeviceCall : Call {
  DeviceCall();
};

inline Id id_of(const void* handle) { return reinterpret_cast<Id>(handle); }

/// Hands a result to the caller.
template <class T>
CUresult give(T* result, auto value) {
  if constexpr (std::is_pointer_v<T>) {
    *result = reinterpret_cast<T>(value);
  } else {
    *result = value;
  }
  return CUDA_SUCCESS;
}

inline CUresult destroy(Id id, Kind kind) {
  DeviceCall()->destroy(id, kind);
  return CUDA_SUCCESS;
}

}  // namespace stoker::fake
