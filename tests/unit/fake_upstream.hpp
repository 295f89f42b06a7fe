// An upstream that hands out addresses and nothing else, and a pool over it.
#pragma once

#include <map>

#include "pool/pool.hpp"
#include "tests/support/catch.hpp"

namespace unit {

using namespace corral;

struct Rig final : pool::Upstream {
  explicit Rig(const pool::Policy& policy = {}) : exact(policy.exact()), pool(policy, account, *this) {}

  pool::Grant acquire(Bytes size, bool /*direct*/, pool::Tag /*asker*/) override {
    ++acquisitions;
    if (const int error = fail ? fail() : 0) return {.error = error};
    if (!exact) size = pool::driver_size(size);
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
  void counted() noexcept override {
    if (on_counted) on_counted();
  }
  void release(const pool::Release& idle) noexcept override {
    if (before_release) before_release();
    if (idle.is_stale()) return;
    for (const Address address : idle.chunks) held -= chunks.extract(address).mapped();
    released_after = idle.latest_free;
  }
  Bytes room() override {
    ++looks;
    return capacity - std::min(capacity, held + headroom);
  }

  pool::Grant try_allocate(Bytes size) {
    const Address address = pool.reuse(size, {.now = now});
    if (address != 0) return {address};
    const pool::Attempt attempt = pool.grow(size, {.now = now});
    if (attempt.error != pool::out_of_memory) return attempt;
    pool.release_idle(now);
    const pool::Grant grant = pool.retry(size, {.now = now}, attempt);
    if (grant.error == pool::out_of_memory) pool.note_refusal();
    return grant;
  }
  Address allocate(Bytes size) {
    const pool::Grant grant = try_allocate(size);
    REQUIRE(grant.error == 0);
    return grant.address;
  }
  void review(Time at) {
    if (pool.review(at)) pool.trim(at);
  }
  void free(Address address) {
    const pool::Freeing freeing = pool.begin_free(address);
    REQUIRE(freeing.ownership == pool::Ownership::block);
    if (freeing.direct) release({{&address, 1}});
    if (pool.finish_free(freeing, {.now = now})) pool.trim(now);
  }

  /// Holds `count` blocks at once, and frees them.
  void use(int count, Bytes size) {
    std::vector<Address> blocks(count);
    for (Address& address : blocks) address = allocate(size);
    for (const Address address : blocks) free(address);
  }

  /// Rounds of about `total` bytes in changing sizes. The chunks are left idle.
  void churn_until_shared(Bytes total = GiB) {
    for (Bytes round = 0; round < 40; ++round) {
      const Bytes size = (128 - round * 2) * pool::page;
      use(static_cast<int>(total / size), size);
    }
  }

  bool exact;
  Bytes capacity = 16 * GiB;
  Bytes headroom = 0;
  std::function<int()> fail;
  std::function<void()> on_counted;
  std::function<void()> before_release;
  Time now{};
  Time released_after{};
  std::map<Address, Bytes> chunks;
  Bytes held = 0;
  int acquisitions = 0;
  int looks = 0;
  pool::Account account;
  pool::Pool pool;
};

}  // namespace unit
