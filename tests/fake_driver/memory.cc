// Device memory, pinned memory, arenas and copies.

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "fake_driver/entry.h"

using namespace stoker::fake;

namespace {

CUresult copy_and_wait(Id to, Id from, size_t bytes) {
  cuMemcpyAsync(to, from, bytes, nullptr);
  return cuStreamSynchronize(nullptr);
}

}  // namespace

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  return give(address, DeviceCall()->create({.kind = Kind::memory, .size = bytes}));
}

CUresult cuMemFree(CUdeviceptr address) { return destroy(address, Kind::memory); }

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  return give(address,
              mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  if (!Ledger::is_on_device(address)) return CUDA_SUCCESS;
  const size_t size = Call()->memory_at(address, 0).size;
  for (unsigned i = 0; i < count; ++i) {
    const auto answer = [&]<class T>(CUpointer_attribute attribute, T value) {
      if (attributes[i] == attribute) give(static_cast<T*>(values[i]), value);
    };
    answer(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, unsigned{CU_MEMORYTYPE_DEVICE});
    answer(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 0);
    answer(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CUdeviceptr{Ledger::start_of(address)});
    answer(CU_POINTER_ATTRIBUTE_RANGE_SIZE, size);
  }
  return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const DeviceCall call;
  const Clock& now = call->enqueue(id_of(stream));
  std::memcpy(call->access(to, bytes, now, true), call->access(from, bytes, now, false), bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return copy_and_wait(to, id_of(from), bytes);
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return copy_and_wait(id_of(to), from, bytes);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned word, size_t count, CUstream stream) {
  const DeviceCall call;
  std::byte* const bytes = call->access(to, 4 * count, call->enqueue(id_of(stream)), true);
  std::fill_n(reinterpret_cast<unsigned*>(bytes), count, word);
  return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  return give(bytes, 4096);  // Small, so that arenas grow often.
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t, size_t, CUdeviceptr,
                             unsigned long long) {
  return give(address, DeviceCall()->create({Kind::arena}));
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t) {
  if (DeviceCall()->find(address, Kind::arena).size != 0) fault("a leaked mapping");
  return destroy(address, Kind::arena);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* pages, size_t bytes, const CUmemAllocationProp*,
                     unsigned long long) {
  return give(pages, DeviceCall()->create({.kind = Kind::pages, .size = bytes}));
}

CUresult cuMemRelease(CUmemGenericAllocationHandle pages) { return destroy(pages, Kind::pages); }

CUresult cuMemMap(CUdeviceptr address, size_t, size_t, CUmemGenericAllocationHandle pages,
                  unsigned long long) {
  const DeviceCall call;
  Object& arena = call->find(Ledger::start_of(address), Kind::arena);
  if (address != Ledger::start_of(address) + arena.size) fault("a mapping off its arena's end");
  arena.size += call->find(pages, Kind::pages).size;
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc*, size_t) {
  DeviceCall()->memory_at(address, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  const DeviceCall call;
  Object& arena = call->find(Ledger::start_of(address), Kind::arena);
  call->expect_idle(arena);
  arena.size -= bytes;
  return CUDA_SUCCESS;
}
