// Hopper's instructions: transaction barriers, the tensor copy engine and clusters.
#pragma once

#include "ptx_mma.cuh"

struct alignas(64) TensorMap {
  uint64 opaque[16];
};

/// An mbarrier, by its address in shared memory.
struct Barrier {
  uint32 address;

  DEVICE Barrier operator[](int i) const { return {address + 8 * i}; }
  DEVICE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                 : "memory");
  }
  DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  /// For an address from `in_block`.
  DEVICE void arrive_remote() const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address) : "memory");
  }
  /// Arrives, and has the phase wait for `bytes` of copies too.
  DEVICE void expect(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  DEVICE void wait(int parity) const {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        "@!done bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

DEVICE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}
/// Lets the tensor cores see this thread's stores to shared memory, after the next barrier.
DEVICE void publish_stores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

/// Waits at a named barrier for so many threads. Number 0 is the block's own.
DEVICE void wait_at(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/// The reverse of `load_matrices<true>`.
DEVICE void store_transposed(void* row, const Pack<uint32, 4>& m) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                   shared_address(row)),
               "r"(m[0]), "r"(m[1]), "r"(m[2]), "r"(m[3])
               : "memory");
}

/// True in one lane of a converged warp, in a way that lets the compiler use uniform registers.
DEVICE bool elect_one() {
  uint32 chosen;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xFFFFFFFF; selp.u32 %0, 1, 0, one; }"
               : "=r"(chosen));
  return chosen;
}

/// The same address in another block of the cluster.
DEVICE uint32 in_block(uint32 address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

/// Sends four words to another block, whose `barrier` counts their bytes.
DEVICE void send(uint32 to, const Pack<uint32, 4>& words, uint32 barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, "
      "[%5];" ::"r"(to),
      "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "r"(barrier)
      : "memory");
}

template <int kRegisters>
DEVICE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}
template <int kRegisters>
DEVICE void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

DEVICE void prefetch(const TensorMap* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map)); }

DEVICE void prefetch_box(const TensorMap* map, int x, int y) {
  asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];" ::"l"(map), "r"(x),
               "r"(y));
}

#define STOKER_TMA(rank, mode) \
  "cp.async.bulk.tensor." rank ".shared::cluster.global" mode ".mbarrier::complete_tx::bytes"

DEVICE void load_box(uint32 to, const TensorMap* map, Barrier barrier, int x, int y) {
  asm volatile(STOKER_TMA("2d", "") " [%0], [%1, {%3, %4}], [%2];" ::"r"(to), "l"(map),
               "r"(barrier.address), "r"(x), "r"(y)
               : "memory");
}

DEVICE void load_box(uint32 to, const TensorMap* map, Barrier barrier, int x, int y, int z, int w) {
  asm volatile(STOKER_TMA("4d", "") " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to), "l"(map),
               "r"(barrier.address), "r"(x), "r"(y), "r"(z), "r"(w)
               : "memory");
}

/// Delivers the box to both blocks of a pair.
DEVICE void load_box_for_pair(uint32 to, const TensorMap* map, Barrier barrier, int x, int y) {
  asm volatile(STOKER_TMA("2d", "") ".multicast::cluster [%0], [%1, {%3, %4}], [%2], %5;" ::"r"(to),
               "l"(map), "r"(barrier.address), "r"(x), "r"(y), "h"(uint16(3))
               : "memory");
}

/// Plain bytes, for this block or for both of a cluster of two.
template <bool kForPair>
DEVICE void load_bytes(uint32 to, const void* from, int bytes, Barrier barrier) {
#define STOKER_BULK "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
  if constexpr (kForPair) {
    asm volatile(STOKER_BULK ".multicast::cluster [%0], [%1], %2, [%3], %4;" ::"r"(to), "l"(from),
                 "r"(bytes), "r"(barrier.address), "h"(uint16(3))
                 : "memory");
  } else {
    asm volatile(STOKER_BULK " [%0], [%1], %2, [%3];" ::"r"(to), "l"(from), "r"(bytes),
                 "r"(barrier.address)
                 : "memory");
  }
}

/// One tap's pixels for a run of windows, the first of which has its corner at (x, y) of `image`.
DEVICE void load_windows(uint32 to, const TensorMap* map, Barrier barrier, int channel, int x,
                         int y, int image, int tap_x, int tap_y) {
  asm volatile(
      STOKER_TMA("4d", ".im2col") " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(map), "r"(barrier.address), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(uint16(tap_x)),
      "h"(uint16(tap_y))
      : "memory");
}

DEVICE void load_windows(uint32 to, const TensorMap* map, Barrier barrier, int channel, int x,
                         int y, int z, int image, int tap_x, int tap_y, int tap_z) {
  asm volatile(
      STOKER_TMA("5d",
                 ".im2col") " [%0], [%1, {%3, %4, %5, %6, %7}], [%2], {%8, %9, %10};" ::"r"(to),
      "l"(map), "r"(barrier.address), "r"(channel), "r"(x), "r"(y), "r"(z), "r"(image),
      "h"(uint16(tap_x)), "h"(uint16(tap_y)), "h"(uint16(tap_z))
      : "memory");
}
