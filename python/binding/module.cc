// stoker._core: the public C++ API, call for call. Whatever may take time releases the GIL.

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "stoker/stoker.h"
#include "tensors.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace stoker::python {
namespace {

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
using Ranges = std::map<std::string, std::tuple<Shape, Shape, Shape>>;

/// Names from a model's file, and the messages that quote them, need not be UTF-8.
nb::object as_text(std::string_view bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

template <class Array>
std::vector<Tensor> borrow_all(const std::vector<Array>& arrays) {
  std::vector<Tensor> tensors;
  tensors.reserve(arrays.size());
  for (const Array& array : arrays) tensors.push_back(borrow(ReadArray(array)));
  return tensors;
}

using Samples = std::vector<std::map<std::string, ReadArray>>;

std::vector<NamedTensors> borrow_samples(const Samples& arrays) {
  std::vector<NamedTensors> samples(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    for (const auto& [name, array] : arrays[i]) samples[i].add(name, borrow(array));
  }
  return samples;
}

std::span<const std::byte> span_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

/// Lets Python's signal handlers run, so that Ctrl-C stops a build, and tells the caller's hook.
Progress interruptible(nb::handle hook) {
  return [hook](std::string_view phase, size_t done, size_t total) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!hook.is_none()) hook(phase, done, total);
  };
}

void bind_images(nb::module_& module) {
  nb::enum_<PixelFormat>(module, "PixelFormat")
      .value("rgb", PixelFormat::rgb)
      .value("bgr", PixelFormat::bgr)
      .value("rgba", PixelFormat::rgba)
      .value("bgra", PixelFormat::bgra)
      .value("grey", PixelFormat::grey);
  nb::enum_<Fit>(module, "Fit")
      .value("stretch", Fit::stretch)
      .value("crop", Fit::crop)
      .value("letterbox", Fit::letterbox);
  nb::enum_<Resize>(module, "Resize")
      .value("bilinear", Resize::bilinear)
      .value("antialiased", Resize::antialiased);
  nb::class_<ImageInput>(module, "ImageInput")
      .def(nb::init<>())
      .def_rw("name", &ImageInput::name)
      .def_rw("pixels", &ImageInput::pixels)
      .def_rw("fit", &ImageInput::fit)
      .def_rw("resize", &ImageInput::resize)
      .def_rw("crop_fraction", &ImageInput::crop_fraction)
      .def_rw("fill", &ImageInput::fill)
      .def_rw("height", &ImageInput::height)
      .def_rw("width", &ImageInput::width)
      .def_rw("channels_last", &ImageInput::channels_last)
      .def_rw("bgr", &ImageInput::bgr)
      .def_rw("scale", &ImageInput::scale)
      .def_rw("mean", &ImageInput::mean)
      .def_rw("deviation", &ImageInput::deviation);
  module.def("with_image_input", &with_image_input, WithoutGil());
}

void bind_model(nb::module_& module) {
  nb::class_<TensorInfo>(module, "TensorInfo")
      .def_prop_ro("name", [](const TensorInfo& info) { return as_text(info.name); })
      .def_prop_ro("type", [](const TensorInfo& info) { return name_of(info.type); })
      .def_ro("shape", &TensorInfo::shape)
      .def_prop_ro("axes", [](const TensorInfo& info) {
        nb::list axes;
        for (const std::string& axis : info.axes) axes.append(as_text(axis));
        return axes;
      });
  nb::class_<Model>(module, "Model")
      .def_prop_ro("inputs", &Model::inputs)
      .def_static("read", &Model::read, WithoutGil())
      .def_static(
          "parse", [](const nb::bytes& bytes) { return Model::parse(span_of(bytes)); },
          WithoutGil());
}

/// New outputs, on the host or else on that GPU.
std::vector<NewArray> run(Context& context, const Engine& engine,
                          const std::vector<ReadArray>& arrays, int gpu) {
  const std::vector<Tensor> inputs = borrow_all(arrays);
  std::vector<Tensor> outputs;
  if (const nb::gil_scoped_release release; gpu >= 0) {
    outputs.resize(engine.outputs().size());
    context.run(inputs, outputs);
  } else {
    NamedTensors named;
    for (const Tensor& input : inputs) named.add(engine.inputs().at(named.size()).name, input);
    for (const NamedTensor& output : context.run(named)) outputs.push_back(output.tensor);
  }
  std::vector<NewArray> results;
  results.reserve(outputs.size());
  for (const Tensor& output : outputs) results.push_back(lend(output, gpu));
  return results;
}

/// The outputs' true shapes.
std::vector<Shape> enqueue(Context& context, const std::vector<ReadArray>& inputs,
                           const std::vector<WrittenArray>& arrays, uintptr_t stream) {
  std::vector<Tensor> outputs = borrow_all(arrays);
  context.enqueue(borrow_all(inputs), outputs, reinterpret_cast<Stream>(stream));
  std::vector<Shape> shapes;
  shapes.reserve(outputs.size());
  for (const Tensor& output : outputs) shapes.push_back(output.shape());
  return shapes;
}

/// The types and shapes of a run's inputs and outputs, so that another needs only their addresses.
class Call {
 public:
  Call(const std::vector<ReadArray>& inputs, const std::vector<ReadArray>& outputs)
      : inputs_(borrow_all(inputs)), outputs_(borrow_all(outputs)) {}

  void enqueue(Context& context, const std::vector<uintptr_t>& inputs,
               const std::vector<uintptr_t>& outputs, uintptr_t stream) const {
    std::vector<Tensor> written = moved(outputs_, outputs);
    context.enqueue(moved(inputs_, inputs), written, reinterpret_cast<Stream>(stream));
  }

 private:
  static std::vector<Tensor> moved(std::span<const Tensor> tensors,
                                   const std::vector<uintptr_t>& addresses) {
    std::vector<Tensor> result;
    result.reserve(tensors.size());
    for (const Tensor& tensor : tensors) {
      auto* const data = reinterpret_cast<void*>(addresses.at(result.size()));
      result.emplace_back(tensor.type(), tensor.shape(), data, tensor.bytes());
    }
    return result;
  }

  std::vector<Tensor> inputs_, outputs_;
};

void bind_context(nb::module_& module) {
  nb::class_<Call>(module, "Call")
      .def(nb::init<const std::vector<ReadArray>&, const std::vector<ReadArray>&>())
      .def("enqueue", &Call::enqueue, WithoutGil());
  nb::class_<Context>(module, "Context")
      .def("run", &run)
      // A converted output would be a copy, and the caller's would stay unwritten.
      .def("enqueue", &enqueue, "inputs"_a, "outputs"_a.noconvert(), "stream"_a, WithoutGil())
      .def(
          "wait", [](Context& self, uintptr_t on) { self.wait(reinterpret_cast<Stream>(on)); },
          WithoutGil())
      .def("stream", [](Context& self) { return reinterpret_cast<uintptr_t>(self.stream()); });
}

Engine build_engine(const Model& model, const std::string& device, Precision precision,
                    const std::vector<Ranges>& profiles, int64_t max_batch, int threads,
                    bool self_check, nb::handle progress, const Samples& samples,
                    std::optional<Scales> scales) {
  BuildOptions options{.device = device,
                       .precision = precision,
                       .max_batch = max_batch,
                       .threads = threads,
                       .progress = interruptible(progress)};
  options.self_check = self_check;
  options.samples = borrow_samples(samples);
  options.scales = std::move(scales);
  for (const Ranges& ranges : profiles) {
    Profile& profile = options.profiles.emplace_back();
    for (const auto& [name, range] : ranges) {
      profile[name] = std::make_from_tuple<ShapeRange>(range);
    }
  }
  return build(model, options);
}

void bind_calibration(nb::module_& module) {
  nb::class_<CalibratedTensor>(module, "CalibratedTensor")
      .def_ro("name", &CalibratedTensor::name)
      .def_ro("reason", &CalibratedTensor::reason)
      .def_ro("scale", &CalibratedTensor::scale)
      .def_ro("error", &CalibratedTensor::error)
      .def_ro("share", &CalibratedTensor::share);
  nb::class_<Calibration>(module, "Calibration")
      .def_ro("tensors", &Calibration::tensors)
      .def_ro("error", &Calibration::error)
      .def("scales", &Calibration::scales)
      .def("share", &Calibration::share)
      .def("report", [](const Calibration& self) { return to_string(self); });
  module.def(
      "calibrate",
      [](const Model& model, const Samples& samples, std::optional<double> tolerance, int threads,
         nb::handle progress) {
        CalibrationOptions options{.threads = threads, .progress = interruptible(progress)};
        options.tolerance = tolerance.value_or(options.tolerance);
        return calibrate(model, borrow_samples(samples), options);
      },
      "model"_a, "samples"_a, "tolerance"_a.none(), "threads"_a, "progress"_a.none(), WithoutGil());
  module.def("read_scales", &read_scales, WithoutGil());
  module.def("write_scales", &write_scales, WithoutGil());
}

nb::bytes serialize(const Engine& engine) {
  const std::string bytes = [&] {
    const nb::gil_scoped_release release;
    return engine.serialize();
  }();
  return nb::bytes(bytes.data(), bytes.size());
}

void bind_engine(nb::module_& module) {
  nb::enum_<Precision>(module, "Precision")
      .value("fp32", Precision::fp32)
      .value("tf32", Precision::tf32)
      .value("fp16", Precision::fp16)
      .value("bf16", Precision::bf16)
      .value("int8", Precision::int8);
  nb::class_<Engine>(module, "Engine")
      .def_prop_ro("inputs", &Engine::inputs)
      .def_prop_ro("outputs", &Engine::outputs)
      .def_prop_ro("device", &Engine::device)
      .def_prop_ro("precision", &Engine::precision)
      .def_prop_ro("scales", &Engine::scales)
      .def("output_shapes",
           [](const Engine& self, const std::vector<Shape>& inputs) {
             return self.output_shapes(inputs);
           })
      .def("context", &Engine::context, WithoutGil())
      .def("save", &Engine::save, WithoutGil())
      .def("serialize", &serialize);

  module.def("build", &build_engine, "model"_a, "device"_a, "precision"_a, "profiles"_a,
             "max_batch"_a, "threads"_a, "self_check"_a, "progress"_a.none(), "samples"_a,
             "scales"_a.none(), WithoutGil());
  module.def(
      "load",
      [](const std::string& path, const std::string& device, int threads) {
        return load(path,
                    {.device = device, .threads = threads, .progress = interruptible(Py_None)});
      },
      WithoutGil());
  module.def(
      "deserialize",
      [](const nb::bytes& bytes, const std::string& device, int threads) {
        return deserialize(
            span_of(bytes),
            {.device = device, .threads = threads, .progress = interruptible(Py_None)});
      },
      WithoutGil());
}

}  // namespace
}  // namespace stoker::python

NB_MODULE(_core, module) {
  const nb::exception<stoker::Error> error(module, "Error", PyExc_RuntimeError);
  error.attr("__module__") = "stoker";
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const stoker::Error& cause) {
          PyErr_SetObject(static_cast<PyObject*>(type),
                          stoker::python::as_text(cause.what()).ptr());
        }
      },
      error.ptr());
  module.def("version", &stoker::version);
  module.def("gpu_count", &stoker::gpu_count);
  stoker::python::bind_model(module);
  stoker::python::bind_images(module);
  stoker::python::bind_context(module);
  stoker::python::bind_engine(module);
  stoker::python::bind_calibration(module);
}
