// Where a context's chunks come from, and how they go back: a class for each kind of memory. When, is for the pool.
#pragma once

#include "pool/upstream.hpp"
#include "shim/contexts/context.hpp"

namespace corral {

class Backing : public pool::Upstream {
 public:
  Backing(const Driver& driver, Context& context) : driver_(driver), context_(context) {}
  virtual ~Backing() = default;

  pool::Grant acquire(Bytes size, bool direct, pool::Tag asker) final;
  void counted() noexcept final;
  void release(const pool::Release& idle) noexcept final;

  /// The driver's own free, which waits.
  virtual CUresult free(Address address) = 0;

  /// Whether that would wait for `other` as well.
  virtual bool is_used_by(const Context& other) const = 0;

  /// Waits for none of the program's work.
  virtual void fill(Address address, Bytes size, unsigned char value) = 0;

  /// Makes a freed block as a new one is, once the GPU is done with it. False if it cannot be reused.
  virtual bool renew(Address /*block*/, Bytes /*size*/) { return true; }

  /// Whether a block of the pool's lies in pages from cuMemCreate. Those belong to no context, and have no SYNC_MEMOPS.
  virtual bool is_mapped(Address /*block*/) const { return false; }

  /// A context has begun on `device`.
  virtual void admit(const Device& /*device*/) {}

  /// The context has ended, and all that belonged to it has gone.
  virtual void forget_context() = 0;

  Time acquire_time() const { return Time(acquire_time_.load()); }
  Time release_time() const { return Time(release_time_.load()); }

  std::function<void(Bytes)> on_release;

 protected:
  virtual bool fills_device() const { return false; }
  virtual CUresult allocate(Address& address, Bytes size, bool direct, pool::Tag asker) = 0;

  /// With the context current and kept from ending, in relaxed capture mode.
  virtual void free_chunks(const pool::Release& idle) = 0;

  const Driver& driver_;
  Context& context_;

 private:
  std::atomic<Time::rep> acquire_time_{0};
  std::atomic<Time::rep> release_time_{0};
};

class DeviceBacking : public Backing {
 public:
  using Backing::Backing;

  Bytes room() override;
  CUresult free(Address address) override { return driver_.mem_free(address); }
  bool is_used_by(const Context& other) const override { return context_.has_peer(other); }
  void fill(Address address, Bytes size, unsigned char value) override;
  void forget_context() override { stream_ = nullptr; }

 protected:
  bool fills_device() const final { return true; }
  CUresult allocate(Address& address, Bytes size, bool direct, pool::Tag asker) override;
  void free_chunks(const pool::Release& idle) override;
  CUresult make_stream();

  std::atomic<CUstream> stream_{nullptr};  ///< Always idle, but for short calls of corral's.
};

}  // namespace corral
