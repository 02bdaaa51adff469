// A checkpoint, and the training that resumes from it.
#include "absl/crc/crc32c.h"
#include "absl/log/absl_check.h"
#include "graphopt/backends/onednn.h"
#include "graphopt/ir/onnx.h"
#include "graphopt/lowering/trainer.h"
#include "ir/support/files.h"
#include "tests/libfuzzer/harness.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);  // NOLINT

namespace graphopt::fuzz {
namespace {

constexpr std::string_view kModel = R"(
  <ir_version: 10, opset_import: ["" : 18]>
  g (float[2,2] x) => (float loss)
  <float[2] scale = {1, 2}, float[2] bias = {0, 1}, float[2] ones = {1, 1}, float ratio = {0.25}, bool on = {1}> {
    h, mean, variance = BatchNormalization <training_mode = 1> (x, scale, bias, ones, ones)
    y = Dropout(h, ratio, on)
    loss = ReduceSumSquare <keepdims = 0> (y)
  })";

Trainer NewTrainer() { return Trainer::Create(ModelFromText(kModel).value(), OnednnBackend({1})).value(); }

// A checkpoint of kModel, without its checksum.
std::string Seed() {
  const std::filesystem::path path = ScratchFolder() / "seed";
  ABSL_CHECK_OK(SaveCheckpoint(NewTrainer().TakeCheckpoint().value(), path));
  const SharedBytes file = ReadFile(path).value();
  return std::string(file.view.substr(0, file.view.size() - sizeof(int64_t)));
}

}  // namespace

// The checksum is added here, or hardly any input would get past it.
void TryInput(std::string_view bytes) {
  static Trainer trainer = NewTrainer();
  const int64_t checksum = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  const std::string file = absl::StrCat(bytes, std::string_view(reinterpret_cast<const char*>(&checksum), 8));
  const absl::StatusOr<Checkpoint> checkpoint = LoadCheckpoint(ScratchFile("checkpoint", file));
  if (!Passes(checkpoint.status()) || !Passes(trainer.Resume(*checkpoint))) return;
  Passes(trainer.Step({Tensor::Of<float>({2, 2}, {1, 2, 3, 5})}).status());
  Passes(trainer.TakeCheckpoint().status());
}

}  // namespace graphopt::fuzz

// Only the trainer can write a checkpoint that it accepts, so the seed comes from here.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {  // NOLINT
  static const std::string kSeed = graphopt::fuzz::Seed();
  if (seed % 16 == 0) size = kSeed.copy(reinterpret_cast<char*>(data), max_size);
  return LLVMFuzzerMutate(data, size, max_size);
}
