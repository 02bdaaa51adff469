#include "backends/onednn/elementwise/jit.h"

#if defined(__x86_64__) && __has_include("xbyak/xbyak.h")

#include <sys/mman.h>

#include <algorithm>
#include <memory>

#include "absl/log/absl_log.h"
#include "backends/onednn/elementwise/inline_math.h"
#include "xbyak/xbyak.h"

namespace graphopt::onednn {
namespace {

using scalar::Instruction, scalar::Opcode, scalar::Program, scalar::Slots;

constexpr int kNone = Instruction::kNone;

bool IsGenerated(const Instruction& instruction) {
  constexpr std::array kRare = {
      Opcode::kRoundToBfloat16, Opcode::kLog, Opcode::kLog1p, Opcode::kSin, Opcode::kCos, Opcode::kCall};
  return std::ranges::count(kRare, instruction.opcode) == 0;
}

// Which vector register holds what. A value varies along the loop, or is invariant: a constant or a uniform input.
struct Registers {
  // The loop works on this many vectors at once, instruction by instruction, which hides their latency.
  int copies = 0;
  // A varying value has `copies` registers from this one on. An invariant has one, or none if it is loaded for each
  // use.
  std::vector<int> of_value;
  std::vector<bool> varies;

  // For the invariants of one instruction.
  static constexpr int kTemporaries = 3;
  static constexpr int kTailMask = kTemporaries;
};

std::optional<Registers> AllocateRegisters(const Program& program, const std::vector<bool>& is_uniform, int available,
                                           int most_copies) {
  constexpr int kFirst = Registers::kTailMask + 1;
  Registers registers;
  for (const Instruction& instruction : program.instructions) {
    registers.varies.push_back(instruction.opcode == Opcode::kInput ? !is_uniform[instruction.immediate]
                                                                    : instruction.opcode != Opcode::kConstant);
  }
  const Slots slots = AssignSlots(program, registers.varies);
  registers.copies = std::min(most_copies, (available - kFirst) / std::max(slots.count, 1));
  if (registers.copies == 0) return std::nullopt;
  int next = kFirst + slots.count * registers.copies;
  for (const int slot : slots.of_value) {
    if (slot != kNone) {
      registers.of_value.push_back(kFirst + slot * registers.copies);
    } else {
      registers.of_value.push_back(next < available ? next++ : kNone);
    }
  }
  return registers;
}

// The arguments of a JitCode::Function come by the System V convention: inputs in rdi, outputs in rsi, the count in
// rdx, the rows in rcx and the stride in r8. Within a row, rdx is what is left of the count and rcx the offset in
// bytes.
class Generator : public Xbyak::CodeGenerator {
 public:
  static size_t MostBytes(const Program& program) {
    return kBytesPerValue * (program.instructions.size() + program.outputs.size() + 4);
  }

  Generator(void* memory, Program program, Registers registers, bool is_avx512, bool fetches_ahead)
      : CodeGenerator(MostBytes(program), memory),
        program_(std::move(program)),
        registers_(std::move(registers)),
        is_avx512_(is_avx512),
        fetches_ahead_(fetches_ahead),
        lanes_(is_avx512 ? 16 : 8) {
    for (int value = 0; value < num_values(); ++value) {
      if (!registers_.varies[value] && registers_.of_value[value] != kNone)
        LoadInvariant(value, Vector(registers_.of_value[value]));
    }
    const Xbyak::Reg64 count = r9, rows_left = r10, row_offset = r11;
    mov(count, rdx);
    mov(rows_left, rcx);
    xor_(row_offset, row_offset);
    Xbyak::Label next_row;
    L(next_row);
    mov(rdx, count);
    mov(rcx, row_offset);
    EmitLoop(registers_.copies, false);
    if (registers_.copies > 1) EmitLoop(1, false);
    EmitLoop(1, true);
    lea(row_offset, ptr[row_offset + r8 * sizeof(float)]);
    dec(rows_left);
    jg(next_row, T_NEAR);
    vzeroupper();
    ret();
    EmitData();
  }

 private:
  using Xmm = Xbyak::Xmm;

  // More than the loops and the data take for any one instruction.
  static constexpr size_t kBytesPerValue = 320;
  static constexpr size_t kFetchDistance = 2048;
  static constexpr size_t kCacheLine = 64;
  // The predicates of vcmpps, and the modes of vroundps, that raise no exceptions.
  static constexpr uint8_t kEqual = 0x00;
  static constexpr uint8_t kLess = 0x11;
  static constexpr uint8_t kLessOrEqual = 0x12;
  static constexpr uint8_t kToNearest = 8;
  static constexpr uint8_t kDown = 9;
  static constexpr uint8_t kUp = 10;

  int num_values() const { return static_cast<int>(program_.instructions.size()); }
  Xmm Vector(int number) const { return {is_avx512_ ? Xbyak::Operand::ZMM : Xbyak::Operand::YMM, number}; }
  Xbyak::Address Element(int copy) const { return ptr[rax + rcx + sizeof(float) * copy * lanes_]; }

  // The register of a value, or else the temporary that Fetch has loaded it into.
  Xmm Home(int value, int copy, int temporary) const {
    if (value == kNone || registers_.of_value[value] == kNone) return Vector(temporary);
    return Vector(registers_.of_value[value] + (registers_.varies[value] ? copy : 0));
  }

  void Fetch(int value, int temporary) {
    if (value != kNone && registers_.of_value[value] == kNone) LoadInvariant(value, Vector(temporary));
  }

  void LoadInvariant(int value, const Xmm& to) {
    const Instruction& instruction = program_.instructions[value];
    if (instruction.opcode == Opcode::kConstant) {
      vbroadcastss(to, ptr[rip + immediates_ + value * static_cast<int>(sizeof(float))]);
    } else {
      mov(rax, ptr[rdi + instruction.immediate * sizeof(void*)]);
      vbroadcastss(to, ptr[rax]);
    }
  }

  // The tail is masked, and goes on for as long as any element is left.
  void EmitLoop(int copies, bool is_tail) {
    const int step = copies * lanes_;
    const int least = is_tail ? 1 : step;
    Xbyak::Label again;
    Xbyak::Label done;
    cmp(rdx, least);
    jl(done, T_NEAR);
    align(16);
    L(again);
    if (is_tail) SetTailMask();
    for (int value = 0; value < num_values(); ++value) {
      if (registers_.varies[value]) EmitValue(value, copies, is_tail);
    }
    // All inputs have been read by now, so an output may overwrite one.
    for (size_t output = 0; output < program_.outputs.size(); ++output) {
      Fetch(program_.outputs[output], 0);
      mov(rax, ptr[rsi + output * sizeof(void*)]);
      for (int copy = 0; copy < copies; ++copy) Store(Home(program_.outputs[output], copy, 0), Element(copy), is_tail);
    }
    add(rcx, step * sizeof(float));
    sub(rdx, step);
    cmp(rdx, least);
    jge(again, T_NEAR);
    L(done);
  }

  void EmitValue(int value, int copies, bool is_tail) {
    const Instruction& instruction = program_.instructions[value];
    if (instruction.opcode == Opcode::kInput) {
      mov(rax, ptr[rdi + instruction.immediate * sizeof(void*)]);
      for (int copy = 0; copy < copies; ++copy) Load(Element(copy), Home(value, copy, 0), is_tail);
      for (size_t at = 0; fetches_ahead_ && at < sizeof(float) * copies * lanes_; at += kCacheLine)
        prefetcht0(ptr[rax + rcx + kFetchDistance + at]);
      return;
    }
    const auto [a, b, c] = instruction.arguments;
    for (int i = 0; i < Registers::kTemporaries; ++i) Fetch(instruction.arguments[i], i);
    for (int copy = 0; copy < copies; ++copy)
      Compute(instruction.opcode, Home(value, copy, 0), Home(a, copy, 0), Home(b, copy, 1), Home(c, copy, 2));
  }

  // The lanes whose numbers are less than the count that is left.
  void SetTailMask() {
    const Xmm mask = Vector(Registers::kTailMask);
    vmovd(Xmm(Registers::kTailMask), edx);
    vpbroadcastd(mask, Xmm(Registers::kTailMask));
    is_avx512_ ? vpcmpgtd(k1, mask, ptr[rip + lane_numbers_]) : vpcmpgtd(mask, mask, ptr[rip + lane_numbers_]);
  }

  void Load(const Xbyak::Address& from, const Xmm& to, bool is_tail) {
    if (!is_tail) return vmovups(to, from);
    is_avx512_ ? vmovups(to | k1 | T_z, from) : vmaskmovps(to, Vector(Registers::kTailMask), from);
  }

  void Store(const Xmm& from, const Xbyak::Address& to, bool is_tail) {
    if (!is_tail) return vmovups(to, from);
    is_avx512_ ? vmovups(to | k1, from) : vmaskmovps(to, Vector(Registers::kTailMask), from);
  }

  // `result` may be any of the arguments.
  void Compute(Opcode opcode, const Xmm& result, const Xmm& a, const Xmm& b, const Xmm& c) {
    // clang-format off
    switch (opcode) {
      case Opcode::kAdd: return vaddps(result, a, b);
      case Opcode::kSub: return vsubps(result, a, b);
      case Opcode::kMul: return vmulps(result, a, b);
      case Opcode::kDiv: return vdivps(result, a, b);
      case Opcode::kMulAdd: return MultiplyAndAdd(result, a, b, c);
      case Opcode::kMin: return vminps(result, a, b);
      case Opcode::kMax: return vmaxps(result, a, b);
      case Opcode::kSqrt: return vsqrtps(result, a);
      case Opcode::kFloor: return Round(result, a, kDown);
      case Opcode::kCeil: return Round(result, a, kUp);
      case Opcode::kRound: return Round(result, a, kToNearest);
      case Opcode::kRoundToFloat16: return RoundToFloat16(result, a);
      case Opcode::kLess: return Compare(result, a, b, kLess);
      case Opcode::kLessOrEqual: return Compare(result, a, b, kLessOrEqual);
      case Opcode::kEqual: return Compare(result, a, b, kEqual);
      case Opcode::kSelect: return Blend(result, a, b, c);
      case Opcode::kAnd: return vandps(result, a, b);
      case Opcode::kAndNot: return vandnps(result, a, b);
      case Opcode::kOr: return vorps(result, a, b);
      case Opcode::kXor: return vxorps(result, a, b);
      case Opcode::kShiftIntoExponent: return vpslld(result, a, 23);
      default: ABSL_LOG(FATAL) << "no code is generated for opcode " << static_cast<int>(opcode);
    }
    // clang-format on
  }

  void MultiplyAndAdd(const Xmm& result, const Xmm& a, const Xmm& b, const Xmm& c) {
    if (result.getIdx() == c.getIdx()) return vfmadd231ps(result, a, b);
    if (result.getIdx() == b.getIdx()) return vfmadd213ps(result, a, c);
    if (result.getIdx() != a.getIdx()) vmovaps(result, a);
    vfmadd213ps(result, b, c);
  }

  void Round(const Xmm& result, const Xmm& x, uint8_t mode) {
    is_avx512_ ? vrndscaleps(result, x, mode) : vroundps(result, x, mode);
  }

  void RoundToFloat16(const Xmm& result, const Xmm& x) {
    const Xmm half(is_avx512_ ? Xbyak::Operand::YMM : Xbyak::Operand::XMM, result.getIdx());
    vcvtps2ph(half, x, 0);
    vcvtph2ps(result, half);
  }

  void Compare(const Xmm& result, const Xmm& a, const Xmm& b, uint8_t predicate) {
    if (!is_avx512_) return vcmpps(result, a, b, predicate);
    vcmpps(k2, a, b, predicate);
    vpmovm2d(result, k2);
  }

  void Blend(const Xmm& result, const Xmm& condition, const Xmm& yes, const Xmm& no) {
    if (!is_avx512_) return vblendvps(result, no, yes, condition);
    vpmovd2m(k2, condition);
    vblendmps(result | k2, no, yes);
  }

  void EmitData() {
    align(64);
    L(lane_numbers_);
    for (int lane = 0; lane < lanes_; ++lane) dd(lane);
    L(immediates_);
    for (const Instruction& instruction : program_.instructions) dd(instruction.immediate);
  }

  Program program_;
  Registers registers_;
  bool is_avx512_;
  bool fetches_ahead_;
  int lanes_;
  Xbyak::Label lane_numbers_;
  Xbyak::Label immediates_;
};

}  // namespace

std::optional<JitCode> GenerateCode(const Program& program, const std::vector<bool>& is_uniform, InstructionSet set,
                                    JitOptions options) {
  if (set == InstructionSet::kPortable || !std::ranges::all_of(program.instructions, IsGenerated)) return std::nullopt;
  const bool is_avx512 = set == InstructionSet::kAvx512;
  Program inlined = WithInlineMath(program);
  std::optional<Registers> registers =
      AllocateRegisters(inlined, is_uniform, is_avx512 ? 32 : 16, options.most_vectors);
  if (!registers) return std::nullopt;
  // A kernel keeps only the code, since a generator is several times as large. The memory is writable while it is
  // generated and executable afterwards, never both.
  const size_t bytes = Generator::MostBytes(inlined);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return std::nullopt;
  const std::shared_ptr<void> code(memory, [bytes](void* at) { munmap(at, bytes); });
  const Generator generator(memory, std::move(inlined), *std::move(registers), is_avx512, options.fetches_ahead);
  if (mprotect(memory, bytes, PROT_READ | PROT_EXEC) != 0) return std::nullopt;
  return JitCode{code, generator.getCode<JitCode::Function>()};
}

}  // namespace graphopt::onednn

#else

namespace graphopt::onednn {

std::optional<JitCode> GenerateCode(const scalar::Program& /*program*/, const std::vector<bool>& /*is_uniform*/,
                                    InstructionSet /*set*/, JitOptions /*options*/) {
  return std::nullopt;
}

}  // namespace graphopt::onednn

#endif
