// `scenarios steps SCRIPT` runs a CUDA program written in a line, so that a test can show it beside what it expects.
//
// A script is steps with spaces between them. A step is `verb` or `verb=value`, and some take a body in braces:
//
//     set=1 work thread=prefetch { malloc=4M free }
//
// Each file here defines a group of verbs. What a step observes, it prints as "name: value".
#pragma once

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "tests/programs/parity/observe.hpp"

namespace scenario::steps {

using parity::address_of;
using parity::show;
using parity::tell;

struct Step;
using Verb = void (*)(const Step&);

struct Step {
  Verb verb = nullptr;
  std::string value;
  std::size_t number = 0;  ///< The value as a number, which may end in K, M or G.
  std::vector<Step> body;
  std::string body_text;

  int integer() const { return static_cast<int>(number); }
  void run_body() const;
};

/// Declared at namespace scope, adds verbs.
struct Vocabulary {
  Vocabulary(std::initializer_list<std::pair<const char*, Verb>> verbs) noexcept;
};

struct Block {
  void* start = nullptr;
  std::size_t bytes = 0;
};

/// All threads share one stack of blocks. Steps that need a block use the latest.
void keep(Block block);
Block latest_block();
Block oldest_block();
void* take_block(bool oldest = false);

}  // namespace scenario::steps
