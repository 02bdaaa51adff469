// The file that holds a Checkpoint. docs/training.md describes its format.
#include <algorithm>
#include <bit>

#include "absl/crc/crc32c.h"
#include "graphopt/lowering/trainer.h"
#include "ir/support/files.h"
#include "ir/support/guard.h"

namespace graphopt {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are written as they lie in memory");

constexpr std::string_view kMagic = "GOPTCKPT";
constexpr int64_t kVersion = 1;
constexpr size_t kWord = sizeof(int64_t);

class Writer {
 public:
  explicit Writer(const std::filesystem::path& path) : file_(path) {}

  void Raw(std::string_view bytes) {
    checksum_ = absl::ExtendCrc32c(checksum_, bytes);
    file_.Write(bytes);
  }
  void Word(int64_t word) { Raw({reinterpret_cast<const char*>(&word), kWord}); }
  void Bytes(std::string_view bytes) {
    Word(std::ssize(bytes));
    Raw(bytes);
  }
  absl::Status Commit() {
    Word(static_cast<uint32_t>(checksum_));
    return file_.Commit();
  }

 private:
  OutputFile file_;
  absl::crc32c_t checksum_{0};
};

// Past the end it gives zeros and empty strings, and is no longer ok().
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  int64_t Word() {
    int64_t word = 0;
    Take(kWord).copy(reinterpret_cast<char*>(&word), kWord);
    return word;
  }
  std::string_view Bytes() { return Take(Word()); }
  bool ok() const { return ok_; }
  bool is_at_end() const { return rest_.empty(); }

 private:
  std::string_view Take(size_t count) {
    ok_ = ok_ && count <= rest_.size();
    return ok_ ? std::exchange(rest_, rest_.substr(count)).substr(0, count) : std::string_view();
  }

  std::string_view rest_;
  bool ok_ = true;
};

std::optional<Tensor> ReadTensor(Reader& reader) {
  const std::optional<DType> dtype = DTypeFromNumber(reader.Word());
  Sizes sizes;
  for (int64_t left = reader.Word(); left > 0 && reader.ok(); --left) sizes.push_back(reader.Word());
  const std::string_view bytes = reader.Bytes();
  const std::optional<int64_t> count = CountElements(sizes);
  if (!dtype || !IsFloat(*dtype) || !count || *count * ElementSize(*dtype) != std::ssize(bytes)) return std::nullopt;
  Tensor tensor(*dtype, std::move(sizes));
  std::ranges::copy(bytes, static_cast<char*>(tensor.mutable_data()));
  return tensor;
}

absl::StatusOr<Checkpoint> Parse(std::string_view file) {
  if (!file.starts_with(kMagic)) return Invalid("this is no checkpoint of graph-opt; name one that training wrote");
  absl::Status damaged = Invalid("the checkpoint is damaged or cut short; resume from another, or start anew");
  if (file.size() < kMagic.size() + 2 * kWord) return damaged;
  const std::string_view checked = file.substr(0, file.size() - kWord);
  Reader reader(checked.substr(kMagic.size()));
  const int64_t version = reader.Word();
  if (version > kVersion) {
    return Unsupported("the checkpoint has format version ", version, ", and this build reads version ", kVersion,
                       "; resume it with a newer graph-opt");
  }
  if (Reader(file.substr(checked.size())).Word() != static_cast<uint32_t>(absl::ComputeCrc32c(checked))) return damaged;

  Checkpoint checkpoint;
  checkpoint.num_steps = reader.Word();
  checkpoint.learning_rate = static_cast<float>(std::bit_cast<double>(reader.Word()));
  for (int64_t left = reader.Word(); left > 0 && reader.ok(); --left) {
    std::string& setting = checkpoint.settings[std::string(reader.Bytes())];
    setting = reader.Bytes();
  }
  for (int64_t left = reader.Word(); left > 0 && reader.ok(); --left) {
    const std::string_view name = reader.Bytes();
    std::optional<Tensor> tensor = ReadTensor(reader);
    if (!tensor) return damaged;
    checkpoint.tensors.emplace_back(name, *std::move(tensor));
  }
  if (!reader.ok() || !reader.is_at_end() || version < 1 || checkpoint.num_steps < 0) return damaged;
  return checkpoint;
}

}  // namespace

absl::Status SaveCheckpoint(const Checkpoint& checkpoint, const std::filesystem::path& path) try {
  Writer writer(path);
  writer.Raw(kMagic);
  writer.Word(kVersion);
  writer.Word(checkpoint.num_steps);
  writer.Word(std::bit_cast<int64_t>(double{checkpoint.learning_rate}));
  writer.Word(std::ssize(checkpoint.settings));
  for (const auto& [name, setting] : checkpoint.settings) {
    writer.Bytes(name);
    writer.Bytes(setting);
  }
  writer.Word(std::ssize(checkpoint.tensors));
  for (const auto& [name, tensor] : checkpoint.tensors) {
    writer.Bytes(name);
    writer.Word(static_cast<int64_t>(tensor.dtype()));
    writer.Word(tensor.rank());
    for (const int64_t size : tensor.sizes()) writer.Word(size);
    writer.Bytes(tensor.bytes());
  }
  return writer.Commit();
} catch (...) {
  return Caught("save the checkpoint");
}

absl::StatusOr<Checkpoint> LoadCheckpoint(const std::filesystem::path& path) try {
  ABSL_ASSIGN_OR_RETURN(const SharedBytes file, ReadFile(path));
  absl::StatusOr<Checkpoint> checkpoint = Parse(file.view);
  if (!checkpoint.ok()) return WithContext(Quoted(path.string()), checkpoint.status());
  return checkpoint;
} catch (...) {
  return Caught("load the checkpoint");
}

}  // namespace graphopt
