// Models in files: their formats, their external data, and what other programs do to them.
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_replace.h"
#include "tests/ir/onnx/models.h"

namespace graphopt::testing {
namespace {

namespace fs = std::filesystem;

// Too many for the file to be read at once.
constexpr int kMany = 200'000;

// An output for a weight of each size.
Model WithWeights(const Sizes& sizes) {
  Model model;
  Builder b(*model.graph);
  Values outputs;
  std::vector<std::string> names;
  for (const int64_t size : sizes) {
    outputs.push_back(b.Add(ops::Neg{}, b.Constant(Ramp(static_cast<int>(size)))));
    names.push_back(absl::StrCat("y", names.size()));
  }
  model.graph->SetOutputs(outputs, names);
  return model;
}

TEST_CASE("weights survive every kind of file, saved over itself too", "[onnx]") {
  const Tensor weight = Ramp(5000);
  for (const auto& [name, external] : {std::pair{"m.onnx", false},
                                       {"m.onnx", true},
                                       {"m.onnxtxt", true},
                                       {"m.json", false},
                                       {"m.json", true},
                                       {"m.textproto", false},
                                       {"m.textproto", true}}) {
    CAPTURE(name, external);
    const TemporaryFolder folder;
    RequireOk(SaveModel(Negating(weight), folder / name, {external}));
    const Model loaded = ValueOf(LoadModel(folder / name));
    const std::string first = Contents(folder / name);
    RequireOk(SaveModel(loaded, folder / name, {external}));
    CHECK(Contents(folder / name) == first);
    CHECK(WeightOf(loaded) == weight);
    CHECK(WeightOf(ValueOf(LoadModel(folder / name))) == weight);
    CHECK(CountEntries(folder.path()) == (external ? 2 : 1));
  }
}

TEST_CASE("external data must lie within a file in the model's folder", "[onnx]") {
  const TemporaryFolder folder;
  fs::create_directory(folder / "model");
  const std::string data = absl::StrCat("?", Ramp(3).bytes());
  RequireOk(WriteFile(folder / "model/inside", data));
  RequireOk(WriteFile(folder / "outside", data));
  fs::create_symlink("../outside", folder / "model/link");
  const auto load = [&](std::string_view location, std::string_view offset) {
    const onnx::ModelProto proto = Proto(absl::StrCat(R"(g () => (float[3] y) <float[3] w = ["location": ")", location,
                                                      R"(", "offset": ")", offset, R"("]> { y = Neg(w) })"));
    RequireOk(WriteFile(folder / "model/m.onnx", proto.SerializeAsString()));
    return LoadModel(folder / "model/m.onnx");
  };
  CHECK(WeightOf(ValueOf(load("inside", "1"))).values<float>()[2] == 2);
  CheckFails(ModelFromBytes(Contents(folder / "model/m.onnx")).status(), "load the model by its path");
  CheckFails(load("inside", "2").status(), "has only 13");
  CheckFails(load("inside", "-1").status(), "its offset is");
  CheckFails(load("", "0").status(), "names no file");
  CheckFails(load("absent", "1").status(), "is missing");
  RequireOk(WriteFile(folder / "model/pointer", "version https://git-lfs.github.com/spec/v1"));
  CheckFails(load("pointer", "4096").status(), "is a Git LFS pointer");
  for (const std::string& location : {std::string("../outside"), std::string("link"), (folder / "outside").string()}) {
    CheckFails(load(location, "1").status(), "outside the model's folder");
  }
}

TEST_CASE("a failed save leaves the folder as it was", "[onnx]") {
  const TemporaryFolder folder;
  RequireOk(WriteFile(folder / "m.onnx", "before"));
  SECTION("when the model cannot be exported") {
    Model model = Parse("g (float x) => (float y) { y = Erf(x) }");
    model.opset = 7;
    CheckFails(SaveModel(model, folder / "m.onnx"), "not in opset 7");
    CHECK(CountEntries(folder.path()) == 1);
  }
  SECTION("when the weights cannot be written") {
    fs::create_directory(folder / "m.onnx.data");
    CheckFails(SaveModel(Negating(Ramp(5000)), folder / "m.onnx", {true}), "m.onnx.data");
    CHECK(CountEntries(folder.path()) == 2);
  }
  SECTION("when the model's own place is a folder") {
    fs::create_directory(folder / "other.onnx");
    CheckFails(SaveModel(Negating(Ramp(5000)), folder / "other.onnx", {true}), "other.onnx");
    CHECK(CountEntries(folder.path()) == 2);
  }
  CHECK(Contents(folder / "m.onnx") == "before");
}

TEST_CASE("a model whose file is written to fails, and names the file", "[onnx][files]") {
  for (const bool external : {false, true}) {
    const TemporaryFolder folder;
    const std::string name = external ? "m.onnx.data" : "m.onnx";
    for (const std::string_view change : {"overwrite", "overwrite, with the old time", "shorten"}) {
      CAPTURE(external, change);
      RequireOk(SaveModel(Negating(Ramp(kMany)), folder / "m.onnx", {external}));
      const fs::file_time_type written = fs::last_write_time(folder / name);
      const Model model = ValueOf(LoadModel(folder / "m.onnx"));
      if (change == "shorten") {
        fs::resize_file(folder / name, 0);
      } else {
        std::fstream(folder / name, std::ios::in | std::ios::out).seekp(kMany).write("other", 5);
      }
      if (change.ends_with("old time")) fs::last_write_time(folder / name, written);
      CheckFails(Interpret(*model.graph, {}).status(), name + "\" has changed");
      CheckFails(SaveModel(model, folder / "out.onnx"), name + "\" has changed");
      CHECK(absl::IsUnavailable(ModelToBytes(model).status()));
      CHECK_FALSE(fs::exists(folder / "out.onnx"));
    }
  }
}

TEST_CASE("a model keeps its weights when its file is saved over, renamed or deleted", "[onnx][files]") {
  for (const bool external : {false, true}) {
    const TemporaryFolder folder;
    const fs::path file = folder / (external ? "m.onnx.data" : "m.onnx");
    const auto load = [&] {
      RequireOk(SaveModel(Negating(Ramp(kMany)), folder / "m.onnx", {external}));
      return ValueOf(LoadModel(folder / "m.onnx"));
    };
    const Model replaced = load();
    RequireOk(SaveModel(replaced, folder / "m.onnx", {external}));
    const Model renamed = load();
    fs::rename(file, folder / "elsewhere");
    const Model deleted = load();
    fs::remove(file);
    for (const Model* model : {&replaced, &renamed, &deleted}) CHECK(WeightOf(*model) == Ramp(kMany));
  }
}

TEST_CASE("more files can be in use than the process has descriptors", "[onnx][files]") {
  const TemporaryFolder folder;
  RequireOk(SaveModel(Negating(Ramp(kMany)), folder / "m.onnx"));
  rlimit old{};
  getrlimit(RLIMIT_NOFILE, &old);
  const absl::Cleanup restore = [&] { setrlimit(RLIMIT_NOFILE, &old); };
  const rlimit few{64, old.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  std::vector<Model> models(100);
  for (Model& model : models) model = ValueOf(LoadModel(folder / "m.onnx"));
  CHECK(WeightOf(models.back()) == Ramp(kMany));
  RequireOk(SaveModel(Negating(Tensor(DType::kFloat32, {kMany})), folder / "m.onnx"));
  CHECK(WeightOf(models.front()) == Ramp(kMany));
  CheckFails(ModelToBytes(models.back()).status(), "has changed");
}

TEST_CASE("each extension that onnx.load knows has its syntax", "[onnx][files]") {
  constexpr std::string_view kJson = R"({"ir_version": "10", "opset_import": [{"version": "18"}], "graph": {
    "name": "g", "node": [{"input": ["w"], "output": ["y"], "op_type": "Neg"}], "output": [{"name": "y"}],
    "initializer": [{"name": "w", "data_type": 1, "dims": ["1"], "raw_data": "AACAPw=="}]}})";
  constexpr std::string_view kTextProto = R"(ir_version: 10 opset_import { version: 18 } graph {
    name: "g" node { input: "w" output: "y" op_type: "Neg" } output { name: "y" }
    initializer { name: "w" data_type: 1 dims: 1 raw_data: "\000\000\200?" } })";
  constexpr std::string_view kOnnx =
      R"(<ir_version: 10, opset_import: ["": 18]> g () => (y) <float[1] w = {1}> { y = Neg(w) })";
  const std::tuple<const char*, std::string_view, const char*> cases[] = {
      {"m.json", kJson, R"("op_type": "Neg")"},
      {"m.onnxjson", kJson, R"("raw_data": "AACAPw==")"},
      {"m.textproto", kTextProto, R"(op_type: "Neg")"},
      {"m.txtpb", kTextProto, R"("\000\000\200?")"},
      {"m.prototxt", kTextProto, "node {"},
      {"m.pbtxt", kTextProto, "node {"},
      {"m.onnxtext", kOnnx, "y = Neg (w)"}};
  const TemporaryFolder folder;
  for (const auto& [name, text, part] : cases) {
    INFO(name);
    RequireOk(WriteFile(folder / name, absl::StrCat("\xEF\xBB\xBF", text)));
    RequireOk(SaveModel(ValueOf(LoadModel(folder / name)), folder / name));
    CHECK(Contents(folder / name).find(part) != std::string::npos);
    CHECK(RunOnce(ValueOf(LoadModel(folder / name))) == Floats({-1}));
    RequireOk(WriteFile(folder / name, text.substr(0, text.size() - 8)));
    CheckFails(LoadModel(folder / name).status(), name);
  }
  const std::string with_null = absl::StrReplaceAll(kJson, {{R"("raw_data": "AACAPw==")", R"("float_data": [null])"}});
  RequireOk(WriteFile(folder / "null.json", with_null));
  CheckFails(LoadModel(folder / "null.json").status(), "float_data");
  RequireOk(WriteFile(folder / "config.json", R"({"model_type": "bert"})"));
  CheckFails(LoadModel(folder / "config.json").status(), "this is no model in JSON");
}

TEST_CASE("a write removes the spare data that a kill has left, and no other file", "[onnx][files]") {
  const TemporaryFolder folder;
  const char* others[] = {"m.onnx.data.1", "m.onnx.data.0123", "m.onnx.data.20240101", "m.onnx.data.old",
                          "n.onnx.data.4321"};
  for (const char* name : others) RequireOk(WriteFile(folder / name, "mine"));
  // The first two rounds find no data to replace.
  for (const bool external : {false, true, true}) {
    RequireOk(WriteFile(folder / "m.onnx.data.4321", "left"));
    RequireOk(SaveModel(Negating(Ramp(5000)), folder / "m.onnx", {external}));
    CHECK(CountEntries(folder.path()) == std::ssize(others) + (external ? 2 : 1));
  }
  RequireOk(WriteFile(folder / "m.onnx.data.4321", Ramp(3).bytes()));
  const auto copy = Proto(R"(g () => (float[3] y) <float[3] w = ["location": "m.onnx.data.4321"]> { y = Neg(w) })");
  RequireOk(WriteFile(folder / "copy.onnx", copy.SerializeAsString()));
  RequireOk(SaveModel(ValueOf(LoadModel(folder / "copy.onnx")), folder / "m.onnx"));
  RequireOk(LoadModel(folder / "copy.onnx").status());
}

TEST_CASE("large external tensors start a page, and small ones do not pad the file", "[onnx][files]") {
  const TemporaryFolder folder;
  Sizes sizes(200, 257);
  sizes.insert(sizes.end(), {16'385, 257, 50'001});
  RequireOk(SaveModel(WithWeights(sizes), folder / "m.onnx", {true}));
  onnx::ModelProto proto;
  REQUIRE(proto.ParseFromString(Contents(folder / "m.onnx")));
  for (const int large : {200, 202})
    CHECK(std::stoll(proto.graph().initializer(large).external_data(1).value()) % 4096 == 0);
  CHECK(std::cmp_less(10 * fs::file_size(folder / "m.onnx.data"), 11 * 4 * std::reduce(sizes.begin(), sizes.end())));
}

TEST_CASE("a model goes to a descriptor as it stands, and never with a data file", "[onnx][files]") {
  const TemporaryFolder folder;
  const Model model = Negating(Ramp(5000));
  RequireOk(WriteFile(folder / "log", "before"));
  const int descriptor = open((folder / "log").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  const absl::Cleanup closer = [&] { close(descriptor); };
  const std::string stream = absl::StrCat("/dev/fd/", descriptor);
  CheckFails(SaveModel(model, stream, {true}), "is a stream");
  RequireOk(SaveModel(model, stream));
  CHECK(Contents(folder / "log") == "before" + ValueOf(ModelToBytes(model)));
}

}  // namespace
}  // namespace graphopt::testing
