#include "shim/ledger/meter.hpp"

#include <algorithm>

#include "host/startup.hpp"
#include "report/strays.hpp"

namespace corral {
namespace {

using report::EntryKind;

constexpr std::int64_t signed_bytes(Bytes bytes) { return static_cast<std::int64_t>(bytes); }

/// Without NVML, the whole device's figure is all there is. More than this in one call is taken to be another
/// process's.
bool is_believable(EntryKind kind, std::int64_t growth) {
  const bool is_unbounded = kind == EntryKind::local_memory || kind == EntryKind::context;
  return is_unbounded || std::abs(growth) <= signed_bytes(kind == EntryKind::stream ? 8 * MiB : 512 * MiB);
}

}  // namespace

Meter::Meter(const Driver& driver, Attribution& attribution, Accounts& accounts, const pool::Progress& progress,
             CUdevice device, const std::string& uuid, bool is_integrated)
    : roles(accounts[index_of(Kind::inner)].sites),
      unsampled(in_use_[sized_kinds.size()], in_use_.front(), progress),
      driver_(driver),
      attribution_(attribution),
      accounts_(accounts),
      device_(device),
      uuid_(uuid),
      is_integrated_(is_integrated),
      chronicle_(precise_now()) {
  for (std::size_t index = 0; index < sized_kinds.size(); ++index)
    accounts[index_of(sized_kinds[index])].sites.in_use = &in_use_[index];
}

bool Meter::is_changing() const {
  const std::uint64_t ended = changes_ended_;
  return changes_begun_ != ended || accounts_[index_of(Kind::device)].is_releasing();
}

Meter::Watch::Watch(Meter& meter, bool rationed) : meter_(meter), rationed_(rationed) {
  const Time start = precise_now();
  if (!rationed || Time(meter_.rationed_time_) < std::chrono::milliseconds(100) + start / 200) {
    std::unique_lock lock(meter_.lock_);
    const bool owes_reading = meter_.suspect_ && meter_.measured_;
    lock.unlock();
    if (owes_reading) meter_.read();
    before_ = meter_.device_gap();
  }
  spent_ = precise_now() - start;
  ++meter_.watches_;
}

Meter::Watch::~Watch() {
  --meter_.watches_;
  if (rationed_ && before_) meter_.rationed_time_ += spent_.count();
}

bool Meter::Watch::moved() {
  if (!before_) return rationed_;
  const Time start = precise_now();
  after_ = meter_.device_gap();
  spent_ += precise_now() - start;
  return after_ && after_ != before_;
}

void Meter::Watch::charge(const Charge& to) {
  const Time start = precise_now();
  const std::optional<Reading> reading = after_ ? meter_.take_reading() : std::nullopt;
  const bool quiet = !meter_.is_changing();
  {
    const std::lock_guard lock(meter_.lock_);
    if (reading) {
      meter_.settle(*reading, to, *after_ - *before_);
    } else if (after_ && quiet && !meter_.measured_) {
      if (is_believable(to.kind, *after_ - *before_)) meter_.book(to, *after_ - *before_);
    } else if (!meter_.suspect_) {
      meter_.suspect_ = to;
    }
  }
  if (after_) meter_.note_level(Kind::context);
  spent_ += precise_now() - start;
}

Meter::Making::Making(Meter& meter) : meter_(meter) {
  nvml::begin_opening(meter_.uuid_);
  ++meter_.watches_;
}

Meter::Making::~Making() {
  --meter_.watches_;
  nvml::is_open();  // The program may exit next.
}

void Meter::expect_context(int context, report::StackId stack) {
  const std::lock_guard lock(lock_);
  book({context, EntryKind::context, stack}, report::estimated_context_bytes);
}

std::optional<Bytes> Meter::charge_context(int context, report::StackId stack) {
  const Charge charge{context, EntryKind::context, stack};
  nvml::begin_opening(uuid_);
  const std::optional<Reading> reading = take_reading();
  std::unique_lock lock(lock_);
  reading ? settle(*reading, charge) : void(suspect_ = charge);
  const Bytes cost = charges_[charge];
  lock.unlock();
  note_level(Kind::context);
  return reading ? std::optional(cost) : std::nullopt;
}

void Meter::forget_context(int context) {
  const std::lock_guard lock(lock_);
  std::erase_if(charges_, [&](const auto& entry) {
    const auto& [charge, bytes] = entry;
    if (charge.context == context) charge_site(charged_as(charge.kind), charge.stack, -signed_bytes(bytes));
    return charge.context == context;
  });
  if (suspect_ && suspect_->context == context) suspect_.reset();
  if (charges_.empty()) set_unexplained(0);
}

void Meter::add_pool(CUmemoryPool pool) {
  const std::lock_guard lock(lock_);
  pools_.push_back(pool);
}

void Meter::trim_pools() {
  const std::lock_guard lock(lock_);
  for (CUmemoryPool pool : pools_) driver_.trim_pool(pool, 0);
}

bool Meter::has_pool(CUmemoryPool pool) const {
  const std::lock_guard lock(lock_);
  return std::count(pools_.begin(), pools_.end(), pool) > 0;
}

void Meter::remove_pool(CUmemoryPool pool) {
  const std::lock_guard lock(lock_);
  std::erase(pools_, pool);
}

/// The device's used memory, less what the accounts know.
std::optional<std::int64_t> Meter::device_gap() {
  const std::optional<DeviceMemory> memory = driver_.memory(is_integrated_);
  if (!memory) return std::nullopt;
  const std::lock_guard lock(lock_);
  return signed_bytes(memory->total - memory->available - known_on_device());
}

// Asking a pool outside relaxed mode would end a capture. Where the driver does not answer, its last figure stands.
Bytes Meter::known() {
  if (!stopped_ && (uses_streams_ || uses_graphs_ || !pools_.empty())) {
    const RelaxedCapture relaxed(driver_);
    if (CUmemoryPool pool = nullptr;
        uses_streams_ && !knows_default_pool_ && driver_.default_pool(&pool, device_) == CUDA_SUCCESS) {
      knows_default_pool_ = true;
      pools_.push_back(pool);
    }
    cuuint64_t bytes = 0;
    Bytes reserved = 0;
    const bool answered = std::all_of(pools_.begin(), pools_.end(), [&](CUmemoryPool pool) {
      const CUresult result = driver_.pool_attribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes);
      reserved += bytes;
      return result == CUDA_SUCCESS;
    });
    if (answered) driver_pools_.for_streams = reserved;
    if (uses_graphs_ &&
        driver_.graph_memory_attribute(device_, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes) == CUDA_SUCCESS)
      driver_pools_.for_graphs = bytes;
  }
  if (driver_pools_.kept_alive > 0) keep_alive(0);
  return known_bytes(accounts_, driver_pools_);
}

// NVML can be slow, and is never asked under the lock.
std::optional<Meter::Reading> Meter::take_reading() {
  const pool::Account& chunks = accounts_[index_of(Kind::device)];
  for (int tries = 0; tries < 3 && !stopped_; ++tries) {
    const std::uint64_t begun = changes_begun_ + chunks.releases_begun;
    if (is_changing()) continue;
    std::unique_lock lock(lock_);
    const Bytes before = known_on_device();
    lock.unlock();
    const std::optional<nvml::Listing> listing = nvml::processes_on(uuid_);
    if (!listing) break;
    lock.lock();
    if (changes_begun_ + chunks.releases_begun != begun || known_on_device() != before) continue;

    const std::optional<Bytes> own = own_row_.find(*listing, before, before + charged_);
    if (!own) break;
    other_processes_ = -*own;
    for (const auto& [pid, bytes] : *listing) *other_processes_ += bytes;
    return Reading{signed_bytes(*own - before), listing->size() == 1};
  }
  return std::nullopt;
}

/// `seen` is how far the whole device moved during the call. Where no other process is there, the rest was not its.
void Meter::settle(const Reading& reading, const std::optional<Charge>& to, std::optional<std::int64_t> seen) {
  const std::int64_t growth = reading.gap - signed_bytes(charged_) - unexplained_;
  if (to) {
    book(*to, seen && reading.alone
                  ? std::clamp(growth, std::min<std::int64_t>(*seen, 0), std::max<std::int64_t>(*seen, 0))
                  : growth);
  }
  const std::int64_t rest = reading.gap - signed_bytes(charged_);
  set_unexplained(rest - keep_alive(rest - unexplained_));
  measured_ = true;
}

/// What is given back comes off whichever calls took that kind in that context.
void Meter::book(const Charge& to, std::int64_t growth) {
  if (growth > 0) {
    charges_[to] += growth;
    charge_site(charged_as(to.kind), to.stack, growth);
  }
  for (auto entry = charges_.lower_bound({to.context, to.kind}); growth < 0 && entry != charges_.end(); ++entry) {
    if (entry->first.context != to.context || entry->first.kind != to.kind) break;
    const Bytes returned = std::min<Bytes>(entry->second, -growth);
    entry->second -= returned;
    charge_site(charged_as(to.kind), entry->first.stack, -signed_bytes(returned));
    growth += signed_bytes(returned);
  }
}

void Meter::charge_site(Kind kind, report::StackId stack, std::int64_t growth) {
  pool::Account& account = accounts_[index_of(kind)];
  const std::lock_guard lock(account.lock);
  if (growth > 0) account.sites.make_room(stack);
  if (growth != 0) account.sites.charge(stack, growth);
  in_use_.back() += growth;
  charged_ += kind != Kind::unexplained ? growth : 0;
}

void Meter::set_unexplained(std::int64_t bytes) {
  charge_site(Kind::unexplained, 0, std::max<std::int64_t>(bytes, 0) - std::max<std::int64_t>(unexplained_, 0));
  unexplained_ = bytes;
}

/// Returns how much of that growth is imported memory.
std::int64_t Meter::keep_alive(std::int64_t growth) {
  const Bytes now = kept_alive(accounts_, driver_pools_, growth);
  const std::int64_t change = signed_bytes(now - std::exchange(driver_pools_.kept_alive, now));
  in_use_.back() += change;
  return change;
}

Bytes Meter::with_unexplained(Bytes explained) const {
  return std::max<std::int64_t>(signed_bytes(explained) + unexplained_, 0);
}

Bytes Meter::on_device() {
  const std::lock_guard lock(lock_);
  return with_unexplained(known_on_device() + charged_);
}

report::Ledger Meter::read(bool afresh) {
  const std::optional<Reading> reading = afresh ? take_reading() : std::nullopt;
  std::unique_lock lock(lock_);
  if (reading && watches_ == 0) settle(*reading, std::exchange(suspect_, std::nullopt));
  known();
  note_most_of_each();
  Levels now(shares_of(accounts_), reserves(), attribution_);
  note_highest(now);

  const Bytes explained = now.total();
  report::Ledger ledger{.total_bytes = with_unexplained(explained),
                        .measured = measured_ && (reading || !afresh || stopped_),
                        .peak_total_bytes = highest_.total,
                        .unexplained_at_peak = highest_.unexplained,
                        .peak_time = highest_.time,
                        .other_processes = other_processes_,
                        .spilled_bytes = spilled};
  ledger.unexplained_bytes = signed_bytes(ledger.total_bytes - explained);
  for (std::size_t library = 0; library < library_count(); ++library) {
    if (now.unseen[library]) ledger.unseen.emplace_back(row_of(Library(library)).name);
  }
  now.for_each([&](EntryKind kind, Library library, Levels::Amount amount) {
    const Bytes most = most_of_each_.at(kind, library).bytes;
    if (most == 0 && amount.count == 0) return;
    ledger.entries.push_back({std::string(row_of(kind).key), std::string(row_of(library).name), amount.bytes,
                              highest_.levels.at(kind, library).bytes, most, amount.count});
  });
  report::sort_entries(ledger);
  lock.unlock();
  note_use();
  return ledger;
}

void Meter::stop() {
  const bool measured = read().measured;
  const std::lock_guard lock(lock_);
  measured_ = measured;
  stopped_ = true;
}

}  // namespace corral
