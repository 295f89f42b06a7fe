// An upstream that hands out addresses and nothing else, and a pool over it.
#pragma once

#include <map>

#include "pool/pool.hpp"
#include "tests/support/catch.hpp"

namespace unit {

using namespace corral;

struct Rig final : pool::Upstream {
  explicit Rig(const pool::Policy& policy = {}) : pool(policy, account, *this) {}

  pool::Grant acquire(Bytes size) override {
    ++acquisitions;
    if (const int error = fail ? fail() : 0) return {.error = error};
    if (held + size > capacity) return {.error = pool::out_of_memory};
    // The lowest gap that fits, so that addresses come round again as the driver's do.
    Address address = GiB;
    for (const auto& [start, length] : chunks) {
      if (start - address >= size) break;
      address = round_up(start + length, pool::page);
    }
    chunks[address] = size;
    held += size;
    return {address};
  }
  void release(Address address) override {
    held -= chunks.at(address);
    chunks.erase(address);
  }
  bool scarce_after(Bytes size) override { return held + size + headroom > capacity; }
  void shed(Bytes size) override { pool.release(size, now); }
  void make_room() override { pool.release(capacity, now); }

  pool::Grant try_allocate(Bytes size) {
    const Address address = pool.reuse(size, {.now = now});
    return address != 0 ? pool::Grant{address} : pool.grow(size, {.now = now});
  }
  Address allocate(Bytes size) {
    const pool::Grant grant = try_allocate(size);
    REQUIRE(grant.error == 0);
    return grant.address;
  }
  void free(Address address) {
    const pool::Freeing freeing = pool.begin_free(address);
    REQUIRE(freeing.ownership == pool::Ownership::block);
    if (freeing.direct) release(address);
    if (pool.finish_free(freeing, {.now = now})) pool.trim(now);
  }

  Bytes capacity = 16 * GiB;
  Bytes headroom = 0;
  std::function<int()> fail;
  Time now{};
  std::map<Address, Bytes> chunks;
  Bytes held = 0;
  int acquisitions = 0;
  pool::Account account;
  pool::Pool pool;
};

}  // namespace unit
