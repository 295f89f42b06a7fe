#include "shim/backing/movable_pages.hpp"

#include "base/no_cancel.hpp"
#include "host/memory.hpp"

namespace corral {
namespace {

CUmemAccessDesc full_access(CUdevice device) {
  return {{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

void set_user(std::vector<CUmemAccessDesc>& users, const CUmemAccessDesc& user) {
  std::erase_if(users, [&](const CUmemAccessDesc& each) {
    return each.location.type == user.location.type && each.location.id == user.location.id;
  });
  if (user.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) users.push_back(user);
}

}  // namespace

// Pinned pages cannot be swapped, and a host that runs out kills. So half of its room stays the program's.
Bytes MovablePages::host_can_take(const Device& device) {
  const NoCancel no_cancel;
  const Bytes there = device.meter.spilled, room = less(host::memory_left(), GiB);
  return device.is_integrated ? 0 : less(std::min((there + room) / 2, device.total_bytes), there);
}

// The host's room is read for each piece, since other ranks may be spilling too. The node nearest to the GPU is best.
CUresult MovablePages::make_pages(Handle& handle, const Piece& piece, bool on_host) const {
  const Bytes size = piece.extent.size;
  if (!on_host) return driver_.mem_create(&handle, size, &piece.properties, 0);
  if (size > host_can_take(*piece.device)) return CUDA_ERROR_OUT_OF_MEMORY;
  int node = 0;
  driver_.device_attribute(&node, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, piece.device->ordinal);
  for (const CUmemLocation host :
       {CUmemLocation{CU_MEM_LOCATION_TYPE_HOST_NUMA, std::max(node, 0)}, CUmemLocation{CU_MEM_LOCATION_TYPE_HOST}}) {
    const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = host};
    if (driver_.mem_create(&handle, size, &properties, 0) == CUDA_SUCCESS) return CUDA_SUCCESS;
  }
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult MovablePages::add(Piece*& made, Piece wanted, Placing placing) {
  auto piece = std::make_unique<Piece>(std::move(wanted));
  CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
  if (piece->extent.size <= placing.on_device) result = make_pages(piece->handle, *piece, false);
  piece->on_host = result == CUDA_ERROR_OUT_OF_MEMORY && placing.may_use_host;
  if (piece->on_host) result = make_pages(piece->handle, *piece, true);
  if (result != CUDA_SUCCESS) return result;
  if (piece->on_host) count(*piece->device, static_cast<std::int64_t>(piece->extent.size));
  piece->serial = ++serial_;
  piece->references = 1;
  made = piece.get();
  pieces_.emplace(made->token(), std::move(piece));
  any_ = true;
  return CUDA_SUCCESS;
}

CUresult MovablePages::open(Handle handle, Extent at, std::span<const CUmemAccessDesc> access) const {
  if (const CUresult result = driver_.mem_map(at.start, at.size, 0, handle, 0)) return result;
  const CUresult result =
      access.empty() ? CUDA_SUCCESS : driver_.mem_set_access(at.start, at.size, access.data(), access.size());
  if (result != CUDA_SUCCESS) driver_.mem_unmap(at.start, at.size);
  return result;
}

MovablePages::Piece* MovablePages::find(Handle token) {
  const auto found = pieces_.find(token);
  return found != pieces_.end() ? found->second.get() : nullptr;
}

std::vector<MovablePages::Piece*> MovablePages::pieces_in(Extent extent) {
  std::vector<Piece*> pieces;
  auto next = mapped_.upper_bound(extent.start);
  if (const auto before = next != mapped_.begin() ? std::prev(next) : mapped_.end();
      before != mapped_.end() && extent.start - before->first < before->second->extent.size)
    next = before;
  for (; next != mapped_.end() && next->first < extent.start + extent.size; ++next) pieces.push_back(next->second);
  return pieces;
}

void MovablePages::let_go(Piece& piece) {
  if (--piece.references > 0) return;
  driver_.mem_release(piece.handle);
  if (piece.on_host) count(*piece.device, -static_cast<std::int64_t>(piece.extent.size));
  pieces_.erase(piece.token());
}

/// The driver has unmapped it.
void MovablePages::take_out(Extent extent) {
  for (auto next = mapped_.lower_bound(extent.start);
       next != mapped_.end() && next->first - extent.start < extent.size;) {
    Piece& piece = *next->second;
    if (piece.extent.start == next->first) piece.extent.start = 0, piece.access.clear();
    next = mapped_.erase(next);
    let_go(piece);
  }
}

void MovablePages::count(Device& device, std::int64_t on_host) {
  const Time time = precise_now();
  Tally& tally = tallies_.try_emplace(&device, Tally{{.began = time}}).first->second;
  const Bytes before = device.meter.spilled.fetch_add(on_host), after = before + on_host;
  if (before == 0) tally.since = time;
  if (after == 0) tally.spill.time_on_host += time - tally.since;
  tally.spill.peak_bytes = std::max(tally.spill.peak_bytes, after);
}

CUresult MovablePages::map_run(Context& context, Address& address, Bytes size, Owner owner, Placing placing) {
  constexpr Bytes largest_piece = 32 * MiB;
  Device& device = context.device;
  size = round_up(size, pool::page);
  Piece wanted{.device = &device, .owner = owner, .access = {full_access(device.ordinal)}};
  wanted.properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, device.ordinal}};
  wanted.properties.allocFlags.gpuDirectRDMACapable =
      driver_.has(device.ordinal, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
  if (const CUresult result = driver_.address_reserve(&address, size, 0, 0, 0)) return result;

  const std::lock_guard lock(mutex_);
  for (const CUdevice peer : peers_[&context]) set_user(wanted.access, full_access(peer));
  for (Bytes done = 0; done < size; done += wanted.extent.size) {
    const Bytes on_device = less(placing.on_device, done) / pool::page * pool::page;
    wanted.extent = {address + done, std::min({size - done, largest_piece, on_device > 0 ? on_device : size})};
    Piece* piece = nullptr;
    CUresult result = add(piece, wanted, {on_device, placing.may_use_host});
    if (result == CUDA_SUCCESS && (result = open(piece->handle, piece->extent, piece->access)) != CUDA_SUCCESS)
      let_go(*piece);
    if (result != CUDA_SUCCESS) return end_run(address, size), result;
    mapped_[piece->extent.start] = piece;
  }
  runs_[address] = {&context, size};
  return CUDA_SUCCESS;
}

void MovablePages::end_run(Address address, Bytes size) {
  for (const Piece* piece : pieces_in({address, size})) driver_.mem_unmap(piece->extent.start, piece->extent.size);
  take_out({address, size});
  driver_.address_free(address, size);
}

bool MovablePages::unmap_run(Address address) {
  const std::lock_guard lock(mutex_);
  const auto run = runs_.extract(address);
  if (run) end_run(address, run.mapped().size);
  return !run.empty();
}

void MovablePages::grant(const Context& context, CUdevice peer) {
  const CUmemAccessDesc user = full_access(peer);
  const std::lock_guard lock(mutex_);
  if (!peers_[&context].insert(peer).second) return;
  for (const auto& [address, run] : runs_) {
    if (run.context != &context) continue;
    driver_.mem_set_access(address, run.size, &user, 1);
    for (Piece* piece : pieces_in({address, run.size})) set_user(piece->access, user);
  }
}

// Unlike the driver's own allocations, these would outlive their context.
void MovablePages::forget_context(const Context& context) {
  const std::lock_guard lock(mutex_);
  peers_.erase(&context);
  std::erase_if(runs_, [&](const auto& run) {
    if (run.second.context == &context) end_run(run.first, run.second.size);
    return run.second.context == &context;
  });
}

CUresult MovablePages::create(Handle& token, Device& device, Bytes size, const CUmemAllocationProp& properties,
                              Owner owner, Placing placing) {
  const std::lock_guard lock(mutex_);
  Piece* piece = nullptr;
  const CUresult result =
      add(piece, {.device = &device, .extent = {0, size}, .owner = owner, .properties = properties}, placing);
  if (result == CUDA_SUCCESS) token = piece->token();
  return result;
}

// Only what is mapped once, and whole, can be put back as it was.
CUresult MovablePages::map(Extent at, Handle token, const std::function<CUresult(Handle)>& real) {
  std::unique_lock lock(mutex_);
  Piece* piece = find(token);
  if (piece == nullptr) return lock.unlock(), real(token);  // That of a multicast object waits for other threads.
  if (const CUresult result = real(piece->handle)) return result;
  piece->is_fixed = piece->is_fixed || piece->extent.start != 0 || at.size != piece->extent.size;
  piece->extent.start = at.start;
  ++piece->references;
  mapped_[at.start] = piece;
  return CUDA_SUCCESS;
}

CUresult MovablePages::set_access(Extent at, std::span<const CUmemAccessDesc> access,
                                  const std::function<CUresult()>& real) {
  std::unique_lock lock(mutex_);
  const std::vector<Piece*> pieces = pieces_in(at);
  if (pieces.empty()) lock.unlock();
  if (const CUresult result = real()) return result;
  for (Piece* piece : pieces) {
    for (const CUmemAccessDesc& user : access) set_user(piece->access, user);
  }
  return CUDA_SUCCESS;
}

CUresult MovablePages::unmap(Extent at, const std::function<CUresult()>& real) {
  std::unique_lock lock(mutex_);
  if (pieces_in(at).empty()) return lock.unlock(), real();
  const CUresult result = real();
  if (result == CUDA_SUCCESS) take_out(at);
  return result;
}

CUresult MovablePages::release(Handle token, const std::function<CUresult()>& real) {
  std::unique_lock lock(mutex_);
  Piece* piece = find(token);
  return piece != nullptr ? (let_go(*piece), CUDA_SUCCESS) : (lock.unlock(), real());
}

MovablePages::Handle MovablePages::handle_of(Handle token) {
  const std::lock_guard lock(mutex_);
  const Piece* piece = find(token);
  return piece != nullptr ? piece->handle : token;
}

std::optional<MovablePages::Handle> MovablePages::retain(Address address) {
  const std::lock_guard lock(mutex_);
  for (Piece* piece : pieces_in({address, 1})) return ++piece->references, piece->token();
  return std::nullopt;
}

std::optional<CUmemAllocationProp> MovablePages::properties_of(Handle token) {
  const std::lock_guard lock(mutex_);
  const Piece* piece = find(token);
  return piece != nullptr ? std::optional(piece->properties) : std::nullopt;
}

Device* MovablePages::ask(Address address, const std::function<void()>& question) {
  const std::lock_guard lock(mutex_);
  question();
  const std::vector<Piece*> pieces = pieces_in({address, 1});
  return pieces.empty() ? nullptr : pieces.front()->device;
}

std::vector<MovablePages::View> MovablePages::list(const Device& device) {
  std::vector<View> views;
  const std::lock_guard lock(mutex_);
  for (const auto& [address, piece] : mapped_) {
    if (piece->device == &device && !piece->is_fixed) views.push_back(piece->view());
  }
  return views;
}

std::vector<MovablePages::View> MovablePages::fix(Extent extent) {
  std::vector<View> away;
  const std::lock_guard lock(mutex_);
  for (Piece* piece : pieces_in(extent)) {
    if (!std::exchange(piece->is_fixed, true) && piece->on_host) away.push_back(piece->view());
  }
  return away;
}

std::vector<MovablePages::View> MovablePages::fix(Handle token) {
  const std::lock_guard lock(mutex_);
  Piece* piece = find(token);
  if (piece == nullptr || std::exchange(piece->is_fixed, true) || !piece->on_host) return {};
  return {piece->view()};
}

// Every stream is idle, so the legacy one waits for nothing. The program may not have mapped the piece, or opened it.
bool MovablePages::copy(const Piece& from, Handle to) const {
  const CUmemAccessDesc own = full_access(from.device->ordinal);
  const Bytes size = from.extent.size;
  Address source = 0;
  if (driver_.address_reserve(&source, 2 * size, 0, 0, 0) != CUDA_SUCCESS) return false;
  const bool has_source = open(from.handle, {source, size}, {&own, 1}) == CUDA_SUCCESS;
  const bool has_both = has_source && open(to, {source + size, size}, {&own, 1}) == CUDA_SUCCESS;
  const bool is_copied = has_both &&
                         driver_.copy_on_device(source + size, source, size, CU_STREAM_LEGACY) == CUDA_SUCCESS &&
                         driver_.stream_synchronize(CU_STREAM_LEGACY) == CUDA_SUCCESS;
  if (has_both) driver_.mem_unmap(source + size, size);
  if (has_source) driver_.mem_unmap(source, size);
  driver_.address_free(source, 2 * size);
  return is_copied;
}

bool MovablePages::remap(const Piece& piece, Handle to) const {
  if (piece.extent.start == 0) return true;
  if (driver_.mem_unmap(piece.extent.start, piece.extent.size) != CUDA_SUCCESS) return false;
  return open(to, piece.extent, piece.access) == CUDA_SUCCESS ||
         (open(piece.handle, piece.extent, piece.access), false);
}

bool MovablePages::move(const View& view) {
  bool has_moved = false;
  contexts_.on_device(*view.device, [&] {
    const Time start = precise_now();
    const Permit permit(view.on_host ? view.device : nullptr);
    if (view.extent.size > permit.left()) return;
    const Meter::Change change(view.device->meter);
    const std::lock_guard lock(mutex_);
    Piece* piece = find(view.token);
    if (piece == nullptr || piece->serial != view.serial || piece->on_host != view.on_host) return;
    Handle other = 0;
    if ((piece->is_fixed && !piece->on_host) || make_pages(other, *piece, !piece->on_host) != CUDA_SUCCESS) return;
    has_moved = copy(*piece, other) && remap(*piece, other);
    if (has_moved) std::swap(other, piece->handle);
    driver_.mem_release(other);
    if (!has_moved) return;
    piece->on_host = !piece->on_host;
    const auto size = static_cast<std::int64_t>(piece->extent.size);
    count(*piece->device, piece->on_host ? size : -size);
    report::Spill& spill = tallies_[piece->device].spill;
    (piece->on_host ? spill.moved_out_bytes : spill.moved_back_bytes) += piece->extent.size;
    spill.moving_time += precise_now() - start;
  });
  return has_moved;
}

std::optional<report::Spill> MovablePages::account_of(const Device& device) {
  const std::lock_guard lock(mutex_);
  const auto tally = tallies_.find(&device);
  if (tally == tallies_.end()) return std::nullopt;
  report::Spill spill = tally->second.spill;
  if (device.meter.spilled > 0) spill.time_on_host += precise_now() - tally->second.since;
  return spill;
}

}  // namespace corral
