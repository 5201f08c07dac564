#include "cuda/runtime/graph.h"

#include <algorithm>

namespace stoker::cuda {

LaunchGraph::LaunchGraph(const Device& device, std::vector<Launch> launches,
                         const std::vector<std::vector<int>>& after, bool overlaps)
    : launches_(std::move(launches)), overlaps_(overlaps), nodes_(launches_.size()) {
  CUgraph graph = nullptr;
  check(cu().cuGraphCreate(&graph, 0), "create a graph");
  graph_ = device.own(graph, cu().cuGraphDestroy);
  CUgraphEdgeData edge{};
  if (overlaps) {
    edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  }

  // What to wait for in place of each launch: its node, or if it is empty what it would have.
  std::vector<std::vector<CUgraphNode>> ends(launches_.size());
  for (size_t i = 0; i < launches_.size(); ++i) {
    for (const int before : after[i]) {
      for (CUgraphNode end : ends[before]) {
        if (std::ranges::count(ends[i], end) == 0) ends[i].push_back(end);
      }
    }
    if (launches_[i].is_empty()) continue;
    const CUDA_KERNEL_NODE_PARAMS kernel = launches_[i].node();
    check(cu().cuGraphAddKernelNode(&nodes_[i], graph, nullptr, 0, &kernel),
          "add a kernel to a graph");
    if (launches_[i].cluster() > 1) {
      CUkernelNodeAttrValue value{};
      value.clusterDim = {static_cast<unsigned>(launches_[i].cluster()), 1, 1};
      check(cu().cuGraphKernelNodeSetAttribute(nodes_[i], CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                               &value),
            "form clusters");
    }
    for (CUgraphNode end : ends[i])
      check(cu().add_edges(graph, &end, &nodes_[i], &edge, 1), "order a graph's kernels");
    ends[i] = {nodes_[i]};
  }
  CUgraphExec executable = nullptr;
  check(cu().cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiate a graph");
  executable_ = device.own(executable, cu().cuGraphExecDestroy);
}

void LaunchGraph::update(int launch, const Bound& bound) {
  if (!launches_[launch].update(bound)) return;
  const CUDA_KERNEL_NODE_PARAMS kernel = launches_[launch].node();
  check(cu().cuGraphExecKernelNodeSetParams(executable_.get(), nodes_[launch], &kernel),
        "update a graph");
}

void LaunchGraph::run(CUstream stream) const {
  check(cu().cuGraphLaunch(executable_.get(), stream), "launch a graph");
}

void LaunchGraph::run_plainly(CUstream stream) {
  bool overlaps = false;  // What the caller queued before may not expect to be overlapped.
  for (Launch& launch : launches_) {
    launch.enqueue(stream, overlaps);
    overlaps = overlaps || (overlaps_ && !launch.is_empty());
  }
}

std::vector<std::vector<int>> chain(size_t count) {
  std::vector<std::vector<int>> after(count);
  for (int i = 1; i < count; ++i) after[i] = {i - 1};
  return after;
}

}  // namespace stoker::cuda
