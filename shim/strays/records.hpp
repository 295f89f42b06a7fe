// What is known of the process, as the parts that judge and report it are given that.
#pragma once

#include "shim/allocator/allocator.hpp"
#include "shim/contexts/thread_list.hpp"

namespace corral {

struct Records {
  const settings::Settings& settings;
  const host::Identity& identity;
  Log& log;
  StackTable& stacks;
  Trace& trace;
  Ledger& ledger;
  Contexts& contexts;
  ThreadList& threads;
  const AddressMap& addresses;
  const StreamPools& stream_pools;
  const Rescues& rescues;
  Spill& spill;
};

}  // namespace corral
