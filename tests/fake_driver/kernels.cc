// Modules, launches and graphs, and an NVRTC whose binaries are empty.

#include <malloc.h>

#include <algorithm>
#include <iterator>

#include "fake_driver/entry.h"

using namespace stoker::fake;

namespace {

/// A kernel's one parameter is a heap block of whole lines, and any word of it may be an address.
Kernel describe(CUfunction function, void** parameters) {
  const size_t bytes = malloc_usable_size(*parameters) / sizeof(CUtensorMap) * sizeof(CUtensorMap);
  const Id* const words = static_cast<Id*>(*parameters);
  Kernel kernel{id_of(function)};
  std::copy_if(words, words + bytes / sizeof(Id), std::back_inserter(kernel.addresses),
               Ledger::is_on_device);
  return kernel;
}

CUresult expect_loaded(CUfunction function) {
  DeviceCall()->find(id_of(function), Kind::module);
  return CUDA_SUCCESS;
}

CUresult encode(CUtensorMap* map, const void* address) {
  *map = {{id_of(address)}};
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void*) {
  return give(module, DeviceCall()->create({Kind::module}));
}

CUresult cuModuleUnload(CUmodule module) { return destroy(id_of(module), Kind::module); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char*) {
  give(function, module);
  return expect_loaded(*function);
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute, CUfunction function) {
  give(value, 0);
  return expect_loaded(function);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute, int) {
  return expect_loaded(function);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType, cuuint32_t, void* address,
                                const cuuint64_t*, const cuuint64_t*, const cuuint32_t*,
                                const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  return encode(map, address);
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType, cuuint32_t, void* address,
                                 const cuuint64_t*, const cuuint64_t*, const int*, const int*,
                                 cuuint32_t, cuuint32_t, const cuuint32_t*, CUtensorMapInterleave,
                                 CUtensorMapSwizzle, CUtensorMapL2promotion,
                                 CUtensorMapFloatOOBfill) {
  return encode(map, address);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void**) {
  const Kernel kernel = describe(function, parameters);
  const DeviceCall call;
  call->launch(kernel, call->enqueue(id_of(config->hStream)));
  return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph* graph, unsigned) {
  return give(graph, DeviceCall()->create({Kind::graph}));
}

CUresult cuGraphDestroy(CUgraph graph) { return destroy(id_of(graph), Kind::graph); }

/// A node's handle is its graph's plus its place.
CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t,
                              const CUDA_KERNEL_NODE_PARAMS* launch) {
  const Kernel kernel = describe(launch->func, launch->kernelParams);
  const DeviceCall call;
  std::vector<Kernel>& kernels = call->find(id_of(graph), Kind::graph).kernels;
  kernels.push_back(kernel);
  return give(node, id_of(graph) + kernels.size() - 1);
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID,
                                       const CUkernelNodeAttrValue*) {
  DeviceCall()->find(Ledger::start_of(id_of(node)), Kind::graph);
  return CUDA_SUCCESS;
}

STOKER_ENTRY CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode*,
                                                const CUgraphNode*, const CUgraphEdgeData*,
                                                size_t) {
  DeviceCall()->find(id_of(graph), Kind::graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  const DeviceCall call;
  return give(executable, call->create({.kind = Kind::executable,
                                        .kernels = call->find(id_of(graph), Kind::graph).kernels}));
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return destroy(id_of(executable), Kind::executable);
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* launch) {
  const Kernel kernel = describe(launch->func, launch->kernelParams);
  const Id graph = Ledger::start_of(id_of(node));
  const DeviceCall call;
  call->find(graph, Kind::graph);
  call->find(id_of(executable), Kind::executable).kernels.at(id_of(node) - graph) = kernel;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  const DeviceCall call;
  const Clock& now = call->enqueue(id_of(stream));
  for (const Kernel& kernel : call->find(id_of(executable), Kind::executable).kernels)
    call->launch(kernel, now);
  return CUDA_SUCCESS;
}

STOKER_ENTRY int nvrtcVersion(int*, int*) { return 0; }
STOKER_ENTRY int nvrtcCreateProgram(void**, const char*, const char*, int, const char* const*,
                                    const char* const*) {
  return 0;
}
STOKER_ENTRY int nvrtcCompileProgram(void*, int, const char* const*) { return 0; }
STOKER_ENTRY int nvrtcDestroyProgram(void**) { return 0; }
STOKER_ENTRY int nvrtcGetProgramLogSize(void*, size_t* bytes) { return give(bytes, 0); }
STOKER_ENTRY int nvrtcGetProgramLog(void*, char*) { return 0; }
STOKER_ENTRY int nvrtcGetCUBINSize(void*, size_t* bytes) { return give(bytes, 0); }
STOKER_ENTRY int nvrtcGetCUBIN(void*, char*) { return 0; }
