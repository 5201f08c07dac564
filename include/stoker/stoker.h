#pragma once

// All of Stoker's API:
//
//   auto engine = stoker::build("model.onnx", {.precision = stoker::Precision::fp16});
//   auto context = engine.context();
//   auto outputs = context.run({{"x", x}});

#include "stoker/caffe.h"
#include "stoker/calibration.h"
#include "stoker/context.h"
#include "stoker/engine.h"
#include "stoker/error.h"
#include "stoker/image.h"
#include "stoker/log.h"
#include "stoker/model.h"
#include "stoker/tensor.h"
#include "stoker/types.h"
