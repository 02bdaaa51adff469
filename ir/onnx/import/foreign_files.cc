#include "ir/onnx/import/foreign_files.h"

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace graphopt {

std::optional<std::string_view> RecognizeForeign(std::string_view bytes) {
  const auto has_at = [&](size_t offset, std::string_view magic) {
    return bytes.size() >= offset && bytes.substr(offset).starts_with(magic);
  };
  const std::string start = absl::AsciiStrToLower(
      absl::StripLeadingAsciiWhitespace(absl::StripPrefix(bytes.substr(0, kTellingBytes), "\xEF\xBB\xBF")));
  if (start.starts_with("version https://git-lfs")) return "a Git LFS pointer; run `git lfs pull`";
  if (start.starts_with('<') && (start.starts_with("<!doctype") || start.find("<html") != std::string::npos)) {
    return "an HTML page; download the raw file";
  }
  // A pickle starts with its protocol.
  if (has_at(0, "PK\3\4") || (bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5)) {
    return "a zip archive or a PyTorch checkpoint; unpack it, or export it with torch.onnx.export";
  }
  if (has_at(4, std::string_view("\0\0\0\0{", 5))) {
    return "a safetensors file, which holds weights but no graph; export the model to ONNX";
  }
  if (has_at(0, "\x1F\x8B") || has_at(257, "ustar")) return "a gzip or tar archive; unpack it";
  if (has_at(0, "GGUF") || has_at(0, "\x89HDF") || has_at(4, "TFL3") || has_at(4, "ORTM")) {
    return "a model in the format of GGUF, Keras, TensorFlow Lite or ONNX Runtime; export it to ONNX";
  }
  if (has_at(0, "\xFF\xFE") || has_at(0, "\xFE\xFF")) return "text in UTF-16; save it as UTF-8";
  return std::nullopt;
}

}  // namespace graphopt
