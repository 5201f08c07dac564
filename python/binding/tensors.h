#pragma once

#include <nanobind/ndarray.h>

#include "stoker/tensor.h"

namespace stoker::python {

/// Any library's dense array, by DLPack.
using ReadArray = nanobind::ndarray<nanobind::ro, nanobind::c_contig>;
using WrittenArray = nanobind::ndarray<nanobind::c_contig>;
using NewArray = nanobind::ndarray<nanobind::array_api>;

/// The same memory, which stays the array's.
Tensor borrow(const ReadArray& array);

/// The same memory, which the array keeps alive. `gpu` is where it is, or -1 for the host.
NewArray lend(const Tensor& tensor, int gpu);

}  // namespace stoker::python
