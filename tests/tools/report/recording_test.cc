// The data in a report. page_test.py tests the page that shows it.
#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "tests/tools/cli/shell.h"

namespace graphopt::testing {
namespace {

using nlohmann::json;

// The positions of fields in the rows that tools/report/page.cc writes.
enum NodeField : uint8_t { kOp, kName, kType, kDetails, kSources, kMade, kRemoved };
enum PassField : uint8_t { kPassName, kDescription, kTime, kBefore, kAfter, kChanged, kDiff };
enum RewriteField : uint8_t { kRule, kPass, kValues, kOldNodes, kNewNodes, kReplacements };

constexpr std::string_view kModel = R"(g (float[2,3,4] x) => (float[3,4,2] y) {
  [inner] a = Transpose<perm = [1, 0, 2]>(x)
  [outer] b = Transpose<perm = [0, 2, 1]>(a)
  [unused] c = Exp(x)
  [kept] y = Softmax(b)
})";

class Report {
 public:
  Report(const std::string& arguments, int status = 0) {
    const Shell shell;
    shell.WriteModel("m.onnx", kModel);
    const Outcome outcome = shell.Run(arguments + " --report r.html");
    INFO(outcome.error);
    REQUIRE(outcome.status == status);
    const std::string page = shell.Read("r.html");
    const size_t start = page.find('{', page.find("<script id=\"data\""));
    data_ = json::parse(page.substr(start, page.find('<', start) - start));
  }

  const json& operator[](const char* field) const { return data_.at(field); }
  std::string Text(const json& place) const { return data_.at("texts").at(place.get<size_t>()); }
  std::string Texts(const json& places, std::string_view separator = " ") const {
    return absl::StrJoin(places, separator, [&](std::string* out, const json& place) { *out += Text(place); });
  }
  std::vector<json> NodesNamed(std::string_view name) const {
    std::vector<json> nodes;
    for (const json& node : data_.at("nodes")) {
      if (Text(node[kName]) == name) nodes.push_back(node);
    }
    return nodes;
  }

 private:
  json data_;
};

TEST_CASE("A report records each rewrite with its edges, and each node with its fate") {
  const Report report("m.onnx");
  CHECK(report["inputNodes"] == 4);
  CHECK(report["passes"].back()[kAfter] == 2);

  const json inner = report.NodesNamed("inner").at(0);
  CHECK(inner[kMade] == json{-1, -1});
  const json& rewrite = report["rewrites"].at(inner[kRemoved][1].get<size_t>());
  // The values are x, a, b and the new b; a node is its record, its operands and its results.
  CHECK(rewrite[kOldNodes] == json::parse("[[0, [0], [1]], [1, [1], [2]]]"));
  CHECK(rewrite[kNewNodes] == json::parse("[[4, [0], [3]]]"));
  CHECK(rewrite[kReplacements] == json::parse("[[2, 3]]"));

  const json& merged = report["nodes"].at(4);
  CHECK(merged[kMade] == inner[kRemoved]);
  CHECK(merged[kRemoved] == json{-1, -1});
  CHECK(report.Texts(merged[kDetails]) == "perm = [1, 2, 0]");
  CHECK(report.Texts(merged[kSources]) == "outer inner");
  CHECK(report.NodesNamed("unused").at(0)[kRemoved][0] >= 0);

  const json& pass = report["passes"].at(rewrite[kPass].get<size_t>());
  CHECK(pass[kAfter] < pass[kBefore]);
  CHECK(report.Texts(pass[kDiff], "\n").find("\n-") != std::string::npos);
  CHECK(report["plans"].empty());
}

TEST_CASE("A node keeps one record through lowering, and the steps lead to it") {
  const Report report("bench m.onnx --runs 2 --backend reference");
  REQUIRE(report.NodesNamed("kept").size() == 1);
  CHECK(report.NodesNamed("inner").size() == 1);
  REQUIRE(report["plans"].size() == 1);
  REQUIRE(report["profile"].size() == report["plans"][0][0].size());
  const json& last_step = report["profile"].back()[0];
  CHECK(report["nodes"].at(last_step.back().get<size_t>()) == report.NodesNamed("kept")[0]);
}

TEST_CASE("A report shows steps that are no passes, and why a command failed") {
  const Report report("m.onnx -O0 --float16 -o missing/out.onnx", 1);
  REQUIRE(report["passes"].size() == 1);
  CHECK(report.Text(report["passes"][0][kPassName]) == "float16");
  CHECK(report["passes"][0][kAfter] > 4);
  CHECK(report.Text(report["failure"]).find("missing/out.onnx") != std::string::npos);
}

TEST_CASE("A report is written whole or not at all") {
  const Shell shell;
  shell.WriteModel("m.onnx", kModel);
  shell.Write("r.html", "earlier");
  shell.Check({{"run m.onnx --report missing/r.html", 1, {"missing/r.html"}}, {"no.onnx --report r.html", 1}});
  CHECK(shell.Read("r.html") == "earlier");
}

}  // namespace
}  // namespace graphopt::testing
