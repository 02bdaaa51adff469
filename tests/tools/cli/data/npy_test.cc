#include "ir/onnx/encoding/datum_file.h"
#include "tests/tools/cli/shell.h"

namespace graphopt::testing {
namespace {

std::string Npy(std::string_view type, std::string_view order, std::string_view shape, const std::vector<int>& bytes,
                char version = 1) {
  const std::string header =
      absl::StrCat("{'descr': ", type, ", 'fortran_order': ", order, ", 'shape': ", shape, ", }  \n");
  return absl::StrCat("\x93NUMPY", std::string{version, 0, static_cast<char>(header.size())},
                      std::string(version == 1 ? 1 : 3, 0), header, std::string(bytes.begin(), bytes.end()));
}

TEST_CASE("inputs are read from .npy files") {
  const std::pair<std::string, Tensor> cases[] = {
      {Npy("'<f4'", "False", "(1,)", {0, 0, 0xC0, 0x3F}), Tensor::Of<float>({1}, {1.5})},
      {Npy("'>f4'", "False", "()", {0x3F, 0xC0, 0, 0}), Tensor::Of<float>({}, {1.5})},
      {Npy("'>i2'", "False", "(2L,)", {1, 2, 0xFF, 0xFE}, 2), Tensor::Of<int16_t>({2}, {258, -2})},
      {Npy("'|u1'", "True", "(2, 3)", {1, 4, 2, 5, 3, 6}), Tensor::Of<uint8_t>({2, 3}, {1, 2, 3, 4, 5, 6})},
      {Npy("'|u1'", "True", "(2, 2, 2)", {0, 4, 2, 6, 1, 5, 3, 7}),
       Tensor::Of<uint8_t>({2, 2, 2}, {0, 1, 2, 3, 4, 5, 6, 7})},
      {Npy("'|b1'", "False", "(3,)", {0, 1, 7}, 3), Tensor::Of<bool>({3}, {false, true, true})},
      {Npy("'<f8'", "True", "(0, 3)", {}), Tensor(DType::kFloat64, {0, 3})},
  };
  for (const auto& [bytes, expected] : cases) {
    Shell shell;
    shell.Write("a=b.npy", bytes);
    const std::string_view type = Name(expected.dtype());
    shell.WriteModel("m.onnx", absl::StrCat("g (", type, R"([] "x=") => ()", type, R"([] y) { y = Identity("x=") })"));
    shell.Check({{"run m.onnx --input x==a=b.npy --output-dir ."}});
    INFO(bytes);
    CHECK(std::get<Tensor>(ValueOf(ReadDatumFile(shell / "output_0.pb", expected.type())).datum) == expected);
  }
}

TEST_CASE("a bad .npy file is refused with its fault") {
  const std::string good = Npy("'<f4'", "False", "(1,)", {0, 0, 0, 0});
  const std::pair<std::string, std::string> cases[] = {
      {"", "no .npy file"},
      {good.substr(0, 8), "ends inside its header"},
      {good.substr(0, 30), "ends inside its header"},
      {good.substr(0, good.size() - 1), "takes 4 bytes, but it has 3"},
      {Npy("'<f4'", "False", "(1,)", {0, 0, 0, 0}, 9), "version 9"},
      {Npy("'|O'", "False", "(1,)", {}), "\"|O\""},
      {Npy("[('a', '<f4')]", "False", "(1,)", {}), "plain numbers"},
      {Npy("'<f4'", "None", "(1,)", {}), "fortran_order"},
      {Npy("'<f4'", "False", "(-1,)", {}), "shape"},
      {Npy("'<f4'", "False", "(4294967296, 4294967296)", {}), "shape"},
      {Npy("'<f4'", "False", "(1000000000000,)", {}), "but it has 0"},
      {Npy("'<i4'", "False", "(1,)", {0, 0, 0, 0}), "is float[1], but was given int32[1]"},
  };
  Shell shell;
  shell.WriteModel("m.onnx", "g (float[1] x, float[1] w) => (float[1] y) { y = Add(x, w) }");
  shell.Write("good.npy", good);
  for (const auto& [bytes, fault] : cases) {
    shell.Write("x.npy", bytes);
    shell.Check({{"run m.onnx --input x=x.npy --input w=good.npy", 1, {fault}}});
  }
  shell.Check({
      {"run m.onnx --input x=good.npy", 1, {"\"w\" was not given"}},
      {"run m.onnx --input v=good.npy", 1, {"no input \"v\""}},
  });
}

}  // namespace
}  // namespace graphopt::testing
