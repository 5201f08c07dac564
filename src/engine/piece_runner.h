#pragma once

#include <list>

#include "engine/engine_state.h"
#include "flow/perform.h"

namespace stoker::engine {

/// Device memory for the tensors between pieces. A block is reused once nothing else holds it,
/// which is safe because a context's work runs in order, and is kept for as long as the pool.
class MemoryPool {
 public:
  std::shared_ptr<void> take(const program::Backend& backend, size_t bytes);
  size_t bytes() const;

 private:
  /// By capacity.
  std::multimap<size_t, std::shared_ptr<void>> blocks_;
};

/// A context's way through a script: the machine that runs its pieces, with their plans.
class PieceRunner final : public flow::Machine {
 public:
  PieceRunner(const Engine::State& engine, program::Workspace& workspace, MemoryPool& pool);

  /// Runs `pieces` from now on, on `stream`. With `steps`, they are also timed, and each step that
  /// runs is listed there once.
  void begin(const Pieces& pieces, Stream stream, std::vector<StepInfo>* steps);
  size_t scratch_bytes() const { return arena_bytes_ + pool_.bytes(); }

  std::shared_ptr<void> allocate(size_t bytes) override;
  void copy(void* to, const void* from, size_t bytes) override;
  int64_t read(const void* address) override;
  void run(int piece, const ir::Sizes& sizes, std::span<const flow::Array> inputs,
           std::span<const flow::Array> outputs) override;

 private:
  static constexpr size_t kPlansPerPiece = 16;

  struct Bound {
    ir::Sizes sizes;
    const program::Executable* executable;
    std::unique_ptr<program::Plan> plan;
  };
  const Bound& bind(int piece, const ir::Sizes& sizes);
  void profile(const Bound& bound, const program::Ports& ports);

  const Engine::State& engine_;
  program::Workspace& workspace_;
  MemoryPool& pool_;
  /// By piece, the most recently used first.
  std::map<const flow::Piece*, std::list<Bound>> plans_;
  size_t arena_bytes_ = 0;

  const Pieces* pieces_ = nullptr;
  Stream stream_ = nullptr;
  std::vector<StepInfo>* steps_ = nullptr;
  /// Where each executable's steps begin in `steps_`.
  std::map<const program::Executable*, size_t> listed_;
};

}  // namespace stoker::engine
