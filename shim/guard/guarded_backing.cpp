#include "shim/guard/guarded_backing.hpp"

#include "base/wait_until.hpp"
#include "host/startup.hpp"

namespace corral {
namespace {

/// What pages cost a block beyond what the driver would take.
Bytes slack_in_pages(Bytes size) { return round_up(size, pool::page) - pool::driver_size(size); }

std::int64_t taken_by(Bytes size) { return static_cast<std::int64_t>(pool::driver_size(size)); }

}  // namespace

GuardedBacking::GuardedBacking(Guard& guard, Context& context)
    : DeviceBacking(guard.contexts.driver, context),
      pages(driver_, context.device),
      launches(driver_),
      guard_(guard),
      budget_(guard.settings.guard_budget.of(context.device.total_bytes)),
      most_held_(context.device.total_bytes / 10),
      pattern_(driver_),
      quarantine_(guard.contexts, pattern_, std::bind_front(&GuardedBacking::conclude, this)) {}

/// Runs `action` with the context current and kept from ending, where no capture can be harmed.
void GuardedBacking::work(const std::function<void()>& action) {
  const NoCancel no_cancel;
  context_.while_alive([&] {
    const CurrentContext current(driver_, context_.handle);
    const RelaxedCapture relaxed(driver_);
    action();
  });
}

void GuardedBacking::start() {
  CUresult result = CUDA_SUCCESS;
  bool maps = true;
  work([&] {
    CUstream stream = nullptr;
    result = driver_.stream_create(&stream, CU_STREAM_NON_BLOCKING);
    stream_ = stream;
    if (result == CUDA_SUCCESS) result = launches.start();
    if (result == CUDA_SUCCESS) result = pattern_.start(stream);
    if (result == CUDA_SUCCESS && budget_ > 0) maps = pages.start();
    started_ = result == CUDA_SUCCESS;
  });
  const int ordinal = context_.device.ordinal;
  if (result != CUDA_SUCCESS) {
    guard_.log.warn("the guard cannot start on GPU {} (CUDA error {}), so its blocks are not guarded.", ordinal,
                    static_cast<int>(result));
  }
  if (!maps) guard_.log.warn("GPU {} cannot map pages, so its blocks get patterned margins only.", ordinal);
}

void GuardedBacking::forget_context() {
  started_ = false;
  pages.stop();
  launches.stop();
  count_overhead(-overhead_);
  guard_.blocks.forget_context(context_.id);
}

void GuardedBacking::count_overhead(std::int64_t change) {
  overhead_ += change;
  context_.device.account().overhead += change;
}

bool GuardedBacking::is_tensor(pool::Tag allocated) const {
  const Owner owner = guard_.stacks.owner_of(allocated.stack);
  return row_of(owner.library).has_tensors && !owner.is_cache;
}

CUresult GuardedBacking::allocate(Address& address, Bytes size, bool /*direct*/, pool::Tag asker) {
  guard_.note_allocation(asker, true);
  GuardedBlock block{{.size = size, .device = context_.device.ordinal, .context = context_.id, .allocated = asker}};
  const bool in_capture = guard_.contexts.captures.any();
  block.in_graph = in_capture && is_tensor(asker);
  CUresult result = CUDA_SUCCESS;
  const auto place_bare = [&] {
    block.protection = Protection::none;
    result = driver_.mem_alloc(&block.address, size);
    block.low = block.address;
    block.high = block.address + size;
  };
  // Whether a malloc is allowed during a capture, or after a fault, is for the driver to say.
  if (started_ && !context_.failed() && (!in_capture || block.in_graph)) {
    if (!place_in_spare(block)) {
      result = CUDA_ERROR_CONTEXT_IS_DESTROYED;
      work([&] {
        result = CUDA_SUCCESS;
        if (!place_in_pages(block) && !place_in_margins(block)) place_bare();
      });
    }
  } else {
    place_bare();
  }
  if (result != CUDA_SUCCESS) return result;
  reused_early_ += block.reused_early ? 1 : 0;
  ++counts_[static_cast<std::size_t>(block.protection)];
  if (started_) guard_.blocks.add(block);
  address = block.address;
  return result;
}

bool GuardedBacking::is_within_budget(Bytes size) const {
  return budget_ > 0 && slack_ + slack_in_pages(size) <= budget_;
}

void GuardedBacking::place_at(Address base, GuardedBlock& block) {
  block.protection = Protection::pages;
  block.low = base;
  block.high = base + round_up(block.size, pool::page);
  block.address = block.high - round_up(block.size, guard_.settings.guard_align);
  slack_ += slack_in_pages(block.size);
  count_overhead(-taken_by(block.size));
}

/// Makes no call on the driver.
bool GuardedBacking::place_in_spare(GuardedBlock& block) {
  const Address base = is_within_budget(block.size) ? take_spare(block) : 0;
  if (base != 0) place_at(base, block);
  return base != 0;
}

bool GuardedBacking::place_in_pages(GuardedBlock& block) {
  if (!is_within_budget(block.size)) return false;
  const Bytes span = round_up(block.size, pool::page);
  Address base = reuse(block);
  if (base == 0) base = make_way(block);
  if (base == 0) {
    // On a device that is filling, what a small block would waste is left to the program.
    if ((slack_in_pages(block.size) > 0 && room() < 2 * budget_) || (base = pages.create(span)) == 0) return false;
    if (pattern_.lay(base, base + pool::page, base + span - Pattern::margin, base + span) != CUDA_SUCCESS) {
      pages.release(base);
      return false;
    }
  }
  place_at(base, block);
  return true;
}

bool GuardedBacking::place_in_margins(GuardedBlock& block) {
  const Bytes span = round_up(block.size, Pattern::margin) + 2 * Pattern::margin;
  if (driver_.mem_alloc(&block.low, span) != CUDA_SUCCESS) return false;
  block.protection = Protection::margins;
  block.address = block.low + Pattern::margin;
  block.high = block.low + span;
  if (pattern_.lay(block.low, block.address, block.address + block.size, block.high) != CUDA_SUCCESS) {
    free_chunks({{&block.low, 1}});
    return false;
  }
  count_overhead(taken_by(span) - taken_by(block.size));
  return true;
}

// Mapping takes longer than most kernels do. So where the timer has not kept up, pages are used where they lie.
Address GuardedBacking::take_spare(GuardedBlock& block) {
  const Bytes size = round_up(block.size, pool::page);
  if (const auto spare = at_new_addresses_.take(size)) return spare->base;
  const auto spare = guard_.settings.guard != settings::GuardMode::strict ? at_old_addresses_.take(size) : std::nullopt;
  block.reused_early = spare.has_value();
  return spare ? spare->base : 0;
}

Address GuardedBacking::reuse(GuardedBlock& block) {
  quarantine_.advance();
  if (const Address base = take_spare(block)) return base;
  return move_spare([&] { return at_old_addresses_.take(round_up(block.size, pool::page)); }) ? take_spare(block) : 0;
}

/// Keeps what is held within its limit. Returns spare pages, if any came back meanwhile.
Address GuardedBacking::make_way(GuardedBlock& block) {
  Address base = 0;
  if (quarantine_.bytes() > most_held_ / 2)
    advance_until([&] { return (base = reuse(block)) != 0 || quarantine_.bytes() <= most_held_ / 2; });
  while (base == 0 && held() > most_held_ && release_oldest()) continue;
  return base;
}

// A kernel that never ends keeps every freed block in quarantine. That is waited for only once. A capture does
// too, since no fence can be set during one.
void GuardedBacking::advance_until(const std::function<bool()>& done, Time patience) {
  const auto is_over = [&] {
    quarantine_.advance();
    return done() || is_sticky(driver_.stream_query(stream_)) ||
           (guard_.contexts.captures.any() && !quarantine_.has_unused());
  };
  const bool is_hopeless = waited_in_vain_.load() >= patience;
  if (!wait_until(is_over, is_hopeless ? Time{} : patience) && !is_hopeless) waited_in_vain_ = patience;
}

bool GuardedBacking::has(Address address) const {
  const auto block = guard_.blocks.find(address);
  return block && block->address == address && !block->freed;
}

bool GuardedBacking::surrounds(Address address) const {
  if (pages.in_ring(address)) return true;
  const auto block = guard_.blocks.find(address);
  return block && block->context == context_.id && address < block->high;
}

bool GuardedBacking::is_kept_for_graph(Address address) const {
  const auto block = guard_.blocks.find(address);
  return block && block->in_graph;
}

// The caller's wait did not cover other contexts, which may be copying from the block.
void GuardedBacking::retire(Address address, pool::Tag freer, bool has_waited) {
  const auto block = guard_.blocks.find(address, [&](GuardedBlock& found) {
    found.freed = freer;
    found.must_rest = has_waited;
  });
  if (!block) return;
  count_overhead(taken_by(block->size));
  if (block->protection == Protection::pages) slack_ -= slack_in_pages(block->size);
  const bool is_unused = has_waited && guard_.contexts.live().size() == 1;
  last_free_ = now();
  quarantine_.add(*block, is_unused);
  if (is_unused) unmap_soon(address);
}

void GuardedBacking::unmap_soon(Address address) {
  work([&] {
    advance_until([&] {
      const auto block = guard_.blocks.find(address);
      if (!block || !block->freed || !block->mapped) return true;
      return move_spare([&] { return at_old_addresses_.take(block->high - block->low, block->low); });
    });
  });
}

void GuardedBacking::conclude(const GuardedBlock& block, std::optional<Address> change) {
  waited_in_vain_ = Time{};
  if (change) guard_.note_spoilt(block, *change);
  if (!block.freed) return;
  if (block.protection == Protection::pages) {
    const Spares::Spare spare{block.low, block.high - block.low, now()};
    if (change) return release_pages(block.low);
    if (!block.must_rest) return at_old_addresses_.add(spare);
    move_spare([&] { return spare; });
    return;
  }
  pool::Account& account = context_.device.account();
  const Meter::Change changing(context_.device.meter);
  guard_.blocks.remove(block.low);
  ++account.releases_begun;
  free_chunks({{&block.low, 1}});
  ++account.releases_ended;
  count_overhead(-taken_by(block.high - block.low));
}

/// Moves the spare that `take` gives, if any, to new addresses.
bool GuardedBacking::move_spare(const std::function<std::optional<Spares::Spare>()>& take) {
  ++in_hand_;
  const std::optional<Spares::Spare> spare = take();
  guarded([&] {
    if (const Address base = spare ? pages.move(spare->base) : 0)
      at_new_addresses_.add({base, spare->size, spare->since});
  });
  --in_hand_;
  if (spare) guard_.blocks.note_unmapped(spare->base);
  return spare.has_value();
}

void GuardedBacking::release_pages(Address base) {
  pool::Account& account = context_.device.account();
  const Meter::Change changing(context_.device.meter);
  ++account.releases_begun;
  pages.release(base);
  ++account.releases_ended;
  guard_.blocks.note_unmapped(base);
}

bool GuardedBacking::release_oldest(Time latest) {
  ++in_hand_;
  std::optional<Spares::Spare> spare = at_new_addresses_.take_oldest(latest);
  if (!spare) spare = at_old_addresses_.take_oldest(latest);
  if (spare) guarded([&] { release_pages(spare->base); });
  --in_hand_;
  return spare.has_value();
}

void GuardedBacking::release_spares() {
  if (!started_) return;
  work([&] {
    advance_until([&] { return quarantine_.bytes() == 0; }, std::chrono::seconds(30));
    while (release_oldest()) continue;
    wait_until([&] { return in_hand_ == 0; }, usual_patience);
    while (release_oldest()) continue;
  });
}

bool GuardedBacking::tend() {
  constexpr int moves_at_a_time = 4;
  if (!started_ || held() == 0) return false;
  work([&] {
    quarantine_.advance();
    for (int moves = 0; moves < moves_at_a_time; ++moves) {
      move_spare([&] { return at_old_addresses_.take_oldest(); });
    }
    if (now() - last_look_ < std::chrono::milliseconds(50)) return;
    last_look_ = now();
    const Time latest = room() == 0 ? Time::max() : last_look_ - std::chrono::seconds(10);
    while (release_oldest(held() > most_held_ ? Time::max() : latest)) continue;
  });
  return at_old_addresses_.bytes() > 0 || (quarantine_.bytes() > 0 && now() - last_free_.load() < usual_patience);
}

void GuardedBacking::inspect_all() {
  if (!started_ || context_.failed()) return;
  work([&] {
    advance_until([&] { return quarantine_.bytes() == 0; });
    if (!is_sticky(driver_.stream_query(stream_)))
      quarantine_.inspect_live([&] { return guard_.blocks.live_in(context_.id); }, usual_patience);
  });
}

CUresult GuardedBacking::fault() {
  CUresult result = CUDA_SUCCESS;
  if (started_) work([&] { result = driver_.stream_query(stream_); });
  return is_sticky(result) ? result : CUDA_SUCCESS;
}

void GuardedBacking::add_counts(report::GuardCounts& counts) const {
  counts.unguarded += counts_[static_cast<std::size_t>(Protection::none)];
  counts.margins_only += counts_[static_cast<std::size_t>(Protection::margins)];
  counts.guarded += counts_[static_cast<std::size_t>(Protection::pages)];
  counts.reused_early += reused_early_;
  counts.budget = budget_;
}

}  // namespace corral
