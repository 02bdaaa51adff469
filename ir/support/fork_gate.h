// Keeps a fork from coming in the middle of work that holds locks for long, which its child would find taken for ever.
#pragma once

namespace graphopt {

// A fork waits until those of all other threads are gone. They nest.
class ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
};

// What a fork does by itself, before and after. A caller that holds a lock which the delaying work may need, as Python
// does, closes the gate earlier, without that lock. These nest too.
void CloseForkGate();
void OpenForkGate();

}  // namespace graphopt
