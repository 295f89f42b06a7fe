// The lock over an account and its pools, and the one thing whose booking it lets wait.
//
// A loop often frees the block that it has just been given, and asks for the same again. While the clock stands
// still, each such round leaves the books as it found them, but for some totals. So the rounds are only counted, and
// whoever takes the lock next has them booked first.
#pragma once

#include "base/locks.hpp"
#include "pool/event.hpp"

namespace corral::pool {

class Pool;
struct Block;

/// The latest block that a pool reused, if nothing else has happened since. In the books it is live.
struct Repeats {
  Pool* pool = nullptr;
  Block* block = nullptr;
  Address address = 0;
  Bytes requested = 0;
  Caller caller;
  std::uint64_t rounds = 0;  ///< Of a free, and the same allocation again.
  bool freed = false;        ///< After those.
};

class AccountLock {
 public:
  void lock() {
    spin.lock();
    catch_up();
  }
  void unlock() { spin.unlock(); }

 private:
  friend Pool;

  void catch_up() {
    if (repeats.freed || repeats.rounds > 0) book();
    repeats.pool = nullptr;
  }
  void book();

  SpinLock<> spin;
  Repeats repeats;
};

}  // namespace corral::pool
