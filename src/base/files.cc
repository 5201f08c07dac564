#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <random>
#include <system_error>
#include <vector>

#include "base/error.h"
#include "base/jobs.h"

namespace stoker {
namespace {

[[noreturn]] void fail_on(std::string_view action, const std::string& path) {
  fail("cannot {} '{}': {}", action, path, std::generic_category().message(errno));
}

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags)
      : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int number() const { return number_; }

 private:
  int number_;
};

/// Sets errno if it fails.
bool write_all(const Descriptor& file, std::span<const std::string_view> parts) {
  if (file.number() < 0) return false;
  for (std::string_view part : parts) {
    while (!part.empty()) {
      const ssize_t count = write(file.number(), part.data(), part.size());
      if (count < 0 && errno != EINTR) return false;
      if (count > 0) part.remove_prefix(count);
    }
  }
  return true;
}

}  // namespace

std::shared_ptr<std::byte> allocate_bytes(size_t size) {
  // Faulting in small pages costs more than filling them, so large blocks ask for huge ones.
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool huge = size >= 2 * kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : 64, size == 0 ? 1 : size) != 0) {
    fail("out of host memory: {} more bytes are needed", size);
  }
  if (huge) madvise(memory, size, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), std::free};
}

Bytes read_file(const std::string& path) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);  // Opening a pipe must not wait.
  struct stat status{};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) fail_on("read", path);
  if (S_ISDIR(status.st_mode)) fail("cannot read '{}': it is a folder", path);
  if (!S_ISREG(status.st_mode)) fail("cannot read '{}': it is not a regular file", path);

  const auto size = static_cast<size_t>(status.st_size);
  const std::shared_ptr<std::byte> data = allocate_bytes(size);
  // Copying and faulting pages in take several times what one core can do.
  constexpr size_t kPart = size_t{8} << 20;
  std::vector<size_t> ends((size + kPart - 1) / kPart);
  run_jobs(ends.size(), [&](size_t part) {
    const size_t end = std::min(size, (part + 1) * kPart);
    size_t done = part * kPart;
    while (done < end) {
      const ssize_t count =
          pread(file.number(), data.get() + done, end - done, static_cast<off_t>(done));
      if (count == 0) break;
      if (count < 0 && errno != EINTR) fail_on("read", path);
      if (count > 0) done += count;
    }
    ends[part] = done < end ? done : size;
  });
  return {data, ends.empty() ? 0 : std::ranges::min(ends)};  // The file may have shrunk.
}

void write_file(const std::string& path, std::span<const std::string_view> parts) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    // A rename would replace the device or pipe itself.
    if (!write_all(Descriptor(path, O_WRONLY), parts)) fail_on("write", path);
    return;
  }
  const std::string partial = fmt::format("{}.{:08x}.partial", path, std::random_device()());
  const Descriptor file(partial, O_WRONLY | O_CREAT | O_EXCL);
  if (file.number() < 0) fail_on("write", path);
  if (!write_all(file, parts) || fdatasync(file.number()) != 0 ||
      rename(partial.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    unlink(partial.c_str());
    errno = cause;
    fail_on("write", path);
  }
}

void write_file(const std::string& path, std::string_view content) {
  write_file(path, std::span(&content, 1));
}

}  // namespace stoker
