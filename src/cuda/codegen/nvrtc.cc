#include "cuda/codegen/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/switches.h"
#include "cuda/backend.h"

namespace stoker::cuda {
namespace {

struct Header {
  const char* name;
  std::string_view text;
};

const std::vector<Header>& all_headers() {
  static const std::vector<Header> headers = {
#include "device_headers.inc"
  };
  return headers;
}

void add_included(std::string_view text, std::vector<const Header*>& found) {
  for (const Header& header : all_headers()) {
    if (std::ranges::count(found, &header) > 0) continue;
    if (text.substr(0, 1024).find(fmt::format("#include \"{}\"", header.name)) ==
        std::string_view::npos)
      continue;
    found.push_back(&header);
    add_included(header.text, found);
  }
}

/// The few calls that we make, declared here so that building needs only cuda.h.
struct Nvrtc {
  using Program = void*;
  int major = 0, minor = 0;
  int (*create)(Program*, const char*, const char*, int, const char* const*, const char* const*);
  int (*compile)(Program, int, const char* const*);
  int (*destroy)(Program*);
  struct Output {
    int (*size)(Program, size_t*);
    int (*get)(Program, char*);

    std::string of(Program program) const {
      size_t bytes = 0;
      size(program, &bytes);
      std::string text(bytes, '\0');
      get(program, text.data());
      return text;
    }
  } log, ptx, cubin;
};

/// NVRTC opens its builtins by bare name, which only works outside the loader's path if they are
/// open already.
void open_builtins(void* library, const Nvrtc& nvrtc) {
  Dl_info info;
  dladdr(dlsym(library, "nvrtcVersion"), &info);
  const std::string_view path = info.dli_fname;
  dlopen(fmt::format("{}libnvrtc-builtins.so.{}.{}", path.substr(0, path.rfind('/') + 1),
                     nvrtc.major, nvrtc.minor)
             .c_str(),
         RTLD_NOW);
}

std::unique_ptr<Nvrtc> open_nvrtc() {
  const char* named = std::getenv("STOKER_NVRTC");
  for (const char* path : {named, "libnvrtc.so.13", "libnvrtc.so.12", STOKER_NVRTC}) {
    void* library = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
    if (library == nullptr || dlsym(library, "nvrtcGetCUBIN") == nullptr) continue;

    auto nvrtc = std::make_unique<Nvrtc>();
    const auto find = [&]<class F>(F& function, const char* name) {
      function = reinterpret_cast<F>(dlsym(library, name));
    };
    int (*version)(int*, int*) = nullptr;
    find(version, "nvrtcVersion");
    version(&nvrtc->major, &nvrtc->minor);
    open_builtins(library, *nvrtc);
    find(nvrtc->create, "nvrtcCreateProgram");
    find(nvrtc->compile, "nvrtcCompileProgram");
    find(nvrtc->destroy, "nvrtcDestroyProgram");
    find(nvrtc->log.size, "nvrtcGetProgramLogSize");
    find(nvrtc->log.get, "nvrtcGetProgramLog");
    find(nvrtc->ptx.size, "nvrtcGetPTXSize");
    find(nvrtc->ptx.get, "nvrtcGetPTX");
    find(nvrtc->cubin.size, "nvrtcGetCUBINSize");
    find(nvrtc->cubin.get, "nvrtcGetCUBIN");
    return nvrtc;
  }
  return nullptr;
}

const Nvrtc* the_nvrtc() {
  static const std::unique_ptr<Nvrtc> nvrtc = open_nvrtc();
  return nvrtc.get();
}

std::string architecture_flag(const Target& target) {
  return target.as_ptx ? fmt::format("-arch=compute_{}", target.architecture)
                       : "-arch=" + target.name();
}

}  // namespace

bool has_compiler() { return the_nvrtc() != nullptr; }

std::string binary_key(const std::string& source, const Target& target) {
  std::vector<const Header*> headers;
  add_included(source, headers);
  std::string content = architecture_flag(target) + source;
  for (const Header* header : headers) content += header->text;
  return digest(content);
}

std::string compile(const std::string& source, const Target& target) {
  const Nvrtc* nvrtc = the_nvrtc();
  if (nvrtc == nullptr) {
    fail(
        "Compiling for the GPU needs NVRTC (libnvrtc.so.13 or .12), which was not found. Install "
        "the CUDA toolkit or the nvidia-cuda-nvrtc wheel, or set STOKER_NVRTC to the library's "
        "path.");
  }
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : all_headers()) {
    names.push_back(header.name);
    texts.push_back(
        header.text.data());  // NOLINT(bugprone-suspicious-stringview-data-usage): a literal
  }
  Nvrtc::Program program = nullptr;
  if (nvrtc->create(&program, source.c_str(), "step.cu", static_cast<int>(names.size()),
                    texts.data(), names.data()) != 0) {
    fail("NVRTC could not start.");
  }
  const std::unique_ptr<Nvrtc::Program, decltype(nvrtc->destroy)> guard(&program, nvrtc->destroy);

  const std::string architecture = architecture_flag(target);
  std::vector<const char*> flags = {architecture.c_str(), "-std=c++20", "-default-device", "-w"};
  // Its own cache would start CUDA, and keep each kernel a second time.
  if (std::pair(nvrtc->major, nvrtc->minor) >= std::pair(12, 9)) flags.push_back("--no-cache");
  const std::optional<std::string> folder = debug_switch("kernels");
  if (folder) flags.push_back("-Xptxas=-v");
  const int status = nvrtc->compile(program, static_cast<int>(flags.size()), flags.data());
  const std::string report = nvrtc->log.of(program);
  if (folder) {
    write_file(fmt::format("{}/{}.cu", *folder, binary_key(source, target)),
               fmt::format("{}\n/*\n{}*/\n", source, report.c_str()));
  }
  if (status != 0)
    fail("NVRTC could not compile a kernel for {}:\n{}", target.name(), report.c_str());
  return (target.as_ptx ? nvrtc->ptx : nvrtc->cubin).of(program);
}

}  // namespace stoker::cuda
