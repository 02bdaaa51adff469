#include "backends/opencl/codegen/scalar_code.h"

#include "absl/log/absl_log.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

namespace graphopt::opencl {
namespace {

using scalar::Opcode;

// $0, $1 and $2 are the arguments.
std::string Spelling(const scalar::Instruction& instruction, const std::vector<std::string>& inputs) {
  // clang-format off
  switch (instruction.opcode) {
    case Opcode::kInput: return inputs.at(instruction.immediate);
    case Opcode::kConstant: return absl::StrCat("(Floats)(as_float(0x", absl::Hex(instruction.immediate), "u))");
    case Opcode::kCopy: return "$0";
    case Opcode::kAdd: return "$0 + $1";
    case Opcode::kSub: return "$0 - $1";
    case Opcode::kMul: return "$0 * $1";
    case Opcode::kDiv: return "DIVIDE($0, $1)";
    case Opcode::kMulAdd: return "$0 * $1 + $2";
    case Opcode::kMin: return "COMPARE($0, <, $1) ? $0 : $1";
    case Opcode::kMax: return "COMPARE($0, >, $1) ? $0 : $1";
    case Opcode::kSqrt: return "SQRT($0)";
    case Opcode::kFloor: return "FLOOR($0)";
    case Opcode::kCeil: return "CEIL($0)";
    case Opcode::kRound: return "rint($0)";
    case Opcode::kLess: return "OF_BITS(COMPARE($0, <, $1))";
    case Opcode::kLessOrEqual: return "OF_BITS(COMPARE($0, <=, $1))";
    case Opcode::kEqual: return "OF_BITS(COMPARE($0, ==, $1))";
    case Opcode::kSelect: return "BITS($0) ? $1 : $2";
    case Opcode::kAnd: return "OF_BITS(BITS($0) & BITS($1))";
    case Opcode::kAndNot: return "OF_BITS(~BITS($0) & BITS($1))";
    case Opcode::kOr: return "OF_BITS(BITS($0) | BITS($1))";
    case Opcode::kXor: return "OF_BITS(BITS($0) ^ BITS($1))";
    case Opcode::kShiftIntoExponent: return "OF_BITS(BITS($0) << 23)";
    case Opcode::kExp: return "exp($0)";
    case Opcode::kExp2: return "exp2($0)";
    case Opcode::kTanh: return "tanh($0)";
    case Opcode::kLog: return "LOG($0)";
    case Opcode::kLog1p: return "log1p($0)";
    case Opcode::kSin: return "sin_by_lane($0)";
    case Opcode::kCos: return "cos_by_lane($0)";
    case Opcode::kCall: break;
    case Opcode::kRoundToFloat16:
    case Opcode::kRoundToBfloat16: ABSL_LOG(FATAL) << "the caller rounds the result of each node";
  }
  // clang-format on
  const std::string_view name = instruction.function->name;
  return absl::StrCat(name, name == "tan" ? "_by_lane" : "", instruction.function->is_binary ? "($0, $1)" : "($0)");
}

}  // namespace

std::string ScalarCode(const scalar::Program& program, const std::vector<std::string>& inputs,
                       const std::vector<std::string>& outputs) {
  const auto name = [](int position) { return absl::StrCat("t", position); };
  std::string code = "{ ";
  for (int position = 0; position < std::ssize(program.instructions); ++position) {
    const scalar::Instruction& instruction = program.instructions[position];
    const auto [a, b, c] = instruction.arguments;
    absl::StrAppend(&code, "const Floats ", name(position), " = ",
                    absl::Substitute(Spelling(instruction, inputs), name(a), name(b), name(c)), "; ");
  }
  for (size_t i = 0; i < outputs.size(); ++i) absl::StrAppend(&code, outputs[i], " = ", name(program.outputs[i]), "; ");
  return code + "} ";
}

}  // namespace graphopt::opencl
