#include "ir/types/spill.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "graphopt/ir/model.h"

namespace graphopt {
namespace {

constexpr int64_t kShareOfMemory = int64_t{128} << 20U;
// A process may have only some 65,000 mappings.
constexpr int64_t kSmallestSpilled = int64_t{256} << 10U;

// `held` counts the bytes of the result while that lives.
Tensor Counted(const Tensor& tensor, std::atomic<int64_t>& held) {
  held += tensor.num_bytes();
  const std::shared_ptr<const void> owner(tensor.data(), [tensor, &held](const void*) { held -= tensor.num_bytes(); });
  return Tensor::Borrow(tensor.dtype(), tensor.sizes(), tensor.data(), owner);
}

std::optional<Tensor> Spilled(const Tensor& tensor) {
  // Writing past this limit would end the process.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || std::cmp_greater(tensor.num_bytes(), limit.rlim_cur)) return std::nullopt;
  std::error_code error;
  std::string path = (std::filesystem::temp_directory_path(error) / "graph-opt-XXXXXX").string();
  const int descriptor = error ? -1 : mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) return std::nullopt;
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  unlink(path.c_str());
  const bool written = tensor.ForEachChunk(
      [&](std::string_view chunk) { return write(descriptor, chunk.data(), chunk.size()) == std::ssize(chunk); });
  const auto size = static_cast<size_t>(tensor.num_bytes());
  void* address = written ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : MAP_FAILED;
  if (address == MAP_FAILED) return std::nullopt;
  return Tensor::Mapped(tensor.dtype(), tensor.sizes(), address, {address, [size](void* at) { munmap(at, size); }});
}

// One call is cheaper than a fault for each page.
void Populate([[maybe_unused]] char* memory, [[maybe_unused]] size_t size) {
#ifdef MADV_POPULATE_WRITE
  const size_t lead = reinterpret_cast<uintptr_t>(memory) % getpagesize();
  madvise(memory - lead, size + lead, MADV_POPULATE_WRITE);
#endif
}

}  // namespace

Tensor KeepOrSpill(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString || tensor.is_splat() || tensor.num_bytes() < kSmallestSpilled) return tensor;
  static std::atomic<int64_t> held = 0;
  if (held + tensor.num_bytes() <= kShareOfMemory) return Counted(tensor, held);
  return Spilled(tensor).value_or(tensor);
}

Tensor Spill(const Tensor& tensor) {
  return tensor.num_bytes() < kSmallestSpilled ? tensor : Spilled(tensor).value_or(tensor);
}

// These have a share of their own: most are gone once they are folded, and should not wait for a file meanwhile.
Tensor Fetch(int64_t num_bytes, const Tensor::Reader& read, Need need) {
  static std::atomic<int64_t> held = 0;
  const bool is_large = num_bytes >= kSmallestSpilled;
  if (is_large && (need == Need::kLater || held + num_bytes > kShareOfMemory)) {
    if (std::optional<Tensor> spilled = Spilled(Tensor::Lazy(DType::kUint8, {num_bytes}, read))) return *spilled;
  }
  const std::shared_ptr<char[]> memory(new char[num_bytes]);
  if (is_large) Populate(memory.get(), num_bytes);
  read(0, absl::MakeSpan(memory.get(), num_bytes));
  Tensor bytes = Tensor::Borrow(DType::kUint8, {num_bytes}, memory.get(), memory);
  return is_large ? Counted(bytes, held) : bytes;
}

void SecureWeights(const Model& model) {
  for (const auto& [name, tensor] : model.defaults) tensor.Secure();
  Walk(*model.graph, [](const Node& node) {
    for (const Attribute& attribute : node.op().attributes()) {
      if (const auto* tensor = std::get_if<Tensor>(&attribute.value)) tensor->Secure();
    }
  });
}

// Hashing lets go of all the pages of a tensor, and reads no more than its two ends.
void ReleasePages(const Tensor& tensor) { static_cast<void>(tensor.Hash()); }

}  // namespace graphopt
