#include "ir/support/guard.h"

#include <exception>
#include <new>
#include <stdexcept>

#include "ir/support/input_file.h"
#include "ir/support/precondition.h"

namespace graphopt {

absl::Status Caught(const char* task) try {
  const auto no_memory = [&] {
    return absl::ResourceExhaustedError(absl::StrCat("there is not enough memory to ", task));
  };
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return no_memory();
  } catch (const std::length_error&) {
    return no_memory();
  } catch (const BrokenPrecondition& error) {
    return absl::InternalError(absl::StrCat("a bug made it fail to ", task, ": ", error.what()));
  } catch (const LostFile& error) {
    return absl::UnavailableError(error.what());
  } catch (const std::exception& error) {
    return absl::UnknownError(error.what());
  } catch (...) {
    // What has no pointer is not of C++, such as the cancellation of a thread, and must go on.
    if (!std::current_exception()) throw;
    return absl::UnknownError(absl::StrCat("an exception of an unknown type made it fail to ", task));
  }
} catch (const std::bad_alloc&) {
  // A status without a message allocates nothing.
  return {absl::StatusCode::kResourceExhausted, ""};
}

}  // namespace graphopt
