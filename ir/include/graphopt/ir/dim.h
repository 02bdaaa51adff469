// Symbolic dimensions: integers, or expressions over the sizes that are only known at run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace graphopt {

enum class Answer : uint8_t { kNo, kYes, kUnknown };

// An immutable expression in canonical form, so that equal spellings are equal objects. A symbol stands for a size and
// is never negative; an expression may be. What overflows or grows too long becomes Unknown.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}

  // Symbols of one name are one size.
  static Dim Symbol(std::string name);
  // A size with no name, equal only to the anonymous symbols with the same arguments.
  static Dim Anonymous(uint64_t owner, int axis);
  // Nothing is known, not even that it equals itself. Type inference answers this for a data-dependent size, and the
  // graph puts an anonymous symbol in its place.
  static Dim Unknown();

  static Dim FloorDiv(const Dim& a, const Dim& b);
  static Dim CeilDiv(const Dim& a, const Dim& b);
  static Dim Min(const Dim& a, const Dim& b);
  static Dim Max(const Dim& a, const Dim& b);
  // The size that `a` and `b` broadcast to, given that they do.
  static Dim Broadcast(const Dim& a, const Dim& b);

  bool is_static() const { return terms_ == nullptr; }
  bool is_unknown() const;
  // Whether it is made of integers and named symbols alone, and so means something outside this process.
  bool is_named() const;
  int64_t value() const;  // Of a static dim.

  Answer Equals(const Dim& other) const;
  Answer AtMost(const Dim& other) const;
  Answer AtLeast(const Dim& other) const { return other.AtMost(*this); }

  // Like ==, but Unknown is spelled like Unknown.
  bool IsSpelledLike(const Dim& other) const;
  size_t Hash() const;
  // Anonymous symbols and Unknown are written "?".
  std::string ToString() const;

  // True only on proof: `a != b` says that the two are not known to be equal, not that they differ.
  friend bool operator==(const Dim& a, const Dim& b) { return !a.is_unknown() && a.IsSpelledLike(b); }
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

 private:
  friend class DimAlgebra;
  struct Terms;

  int64_t constant_;
  std::shared_ptr<const Terms> terms_;
};

using Dims = std::vector<Dim>;
using Sizes = std::vector<int64_t>;

Dims ToDims(const Sizes& sizes);
// Nothing if a dim is not static.
std::optional<Sizes> ToSizes(const Dims& dims);
Dim Product(const Dims& dims);
// Such as "[batch,3,224,224]".
std::string ToString(const Dims& dims);
std::string ToString(const Sizes& sizes);

}  // namespace graphopt
