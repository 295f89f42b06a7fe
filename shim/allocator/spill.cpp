#include "shim/allocator/spill.hpp"

#include "report/survival.hpp"

namespace corral {
namespace {

/// Kept free on a device that has spilled, for the code and launches that cannot.
Bytes reserve_of(const Device& device) { return round_up(std::min(256 * MiB, device.total_bytes / 64), pool::page); }

/// The holes between small blocks are left out, since the driver would have those too.
Bytes waste_on(Device& device) {
  const Bytes waste = bytes_of(device.meter.read(false), report::EntryKind::pool_waste);
  return less(waste, device.statistics().inactive_split_bytes.of(pool::SizeClass::small).current);
}

}  // namespace

Spill::Spill(bool on, Contexts& contexts, Ledger& ledger, Rest& rest, Rescues& rescues, Log& log)
    : is_on(on), pages(contexts), contexts_(contexts), ledger_(ledger), rest_(rest), rescues_(rescues), log_(log) {
  if (is_on) contexts.use_gate();
}

/// None where the call should fail as it would have.
std::optional<Bytes> Spill::lack_to_spill(const Need& need, const Asker& asker) const {
  Device& device = *need.device;
  const std::optional<Bytes> free = contexts_.free_on(device);
  if (!free || passes_limit(need)) return std::nullopt;
  const Owner owner = asker.owner();
  const LibraryRow& row = row_of(owner.library);
  if (owner.is_cache && (row.retries || row.tries_twice)) {
    // It empties its cache, and asks again. Once the job is known not to fit, that is worth its time only for much.
    const bool is_futile = is_on && device.meter.spilled > 0 && Rescues::cached_on(device) < device.total_bytes / 8;
    if (!asker.thread.is_retrying && !is_futile) return std::nullopt;
  } else if (const Bytes refused = asker.thread.to_recover > 0 ? asker.thread.refused : 0;
             is_on && need.size < refused && need.size >= refused / 8) {
    return std::nullopt;  // It is looking for the largest block that fits.
  }
  // Such a search starts at the device's size.
  const Bytes unmovable = report::sum_by_group(device.meter.read(false),
                                               report::Moment::end)[static_cast<std::size_t>(report::Group::driver)];
  if (need.size > less(device.total_bytes, unmovable)) return std::nullopt;
  const Bytes lack = lack_of(need, *free).value_or(0);
  return lack <= MovablePages::host_can_take(device) ? std::optional(lack) : std::nullopt;
}

/// Requires a moment of rest. Returns how much has moved.
Bytes Spill::move(Device& device, bool to_host, Bytes wanted) {
  std::vector<Ranked> ranked = rank(pages, ledger_, device);
  if (!to_host) std::reverse(ranked.begin(), ranked.end());
  Bytes moved = 0;
  for (const Ranked& piece : ranked) {
    if (moved >= wanted || contexts_.exiting) break;
    if (piece.on_host != to_host && pages.move(piece)) moved += piece.extent.size;
  }
  return moved;
}

bool Spill::move_out(const Need& need, const Asker& asker, unsigned boldness) {
  Device& device = *need.device;
  if (!is_on || !lack_to_spill(need, asker)) return false;
  Bytes moved = 0;
  bool has_room = false;
  rest_.run([&] {
    const Bytes lack = lack_to_spill(need, asker).value_or(0);
    has_room = lack == 0 && need.size > 0;  // Another thread has made it.
    if (lack == 0) return;
    const Bytes spare = reserve_of(device) * (need.size == 0 ? boldness : 1);
    moved = move(device, true, std::min(lack + spare, MovablePages::host_can_take(device)));
    if (moved > 0) note_spill(device, asker);
  });
  if (moved > 0 || has_room) device.account().note_room_made();
  return moved > 0 || has_room;
}

bool Spill::allow_host(Need& need, const Asker& asker) {
  Device& device = *need.device;
  const Bytes allowed = !need.can_place ? 0 : is_on ? SIZE_MAX : less(waste_on(device), device.meter.spilled);
  const std::optional<Bytes> lack = allowed > 0 ? lack_to_spill(need, asker) : std::nullopt;
  // Room that is there now may be another thread's by the time of the call. Under `spill`, the host then stands in.
  if (!lack || (*lack == 0 && !is_on) || *lack > allowed) return false;
  const Bytes wanted = *lack > 0 ? *lack + reserve_of(device) : 0;
  const Bytes on_host = std::min({wanted, allowed, MovablePages::host_can_take(device)});
  contexts_.use_gate();  // Before there is a block that may move.
  need.on_device = less(round_up(need.size, pool::page), on_host);
  return true;
}

void Spill::note_spill(Device& device, const Asker& asker) {
  const Bytes there = device.meter.spilled;
  if (there == 0) return;
  const Bytes held = device.meter.on_device() + there, peak = device.meter.take_recent_peak();
  const bool is_first = with_state(device, [&](State& state) {
    state.homecoming.look(now(), peak);
    state.homecoming.note_spill(now(), device.meter.in_use(), held);
    return !state.first;
  });
  if (!is_first) return;
  const report::Culprit culprit = asker.thread.culprit(asker.call);
  if (with_state(device, [&](State& state) { return !std::exchange(state.first, state.first.value_or(culprit)); }))
    log_.warn(report::first_spill(device.ordinal, there, is_on));
}

report::Culprit Spill::first_on(const Device& device) const {
  const std::lock_guard lock(mutex_);
  const auto state = states_.find(&device);
  return state != states_.end() ? state->second.first.value_or(report::Culprit{}) : report::Culprit{};
}

void Spill::bring_home(const std::vector<MovablePages::View>& pieces) {
  if (pieces.empty()) return;
  std::size_t away = pieces.size();
  rest_.run([&] {
    for (const MovablePages::View& piece : pieces) {
      const auto make_room = [&] {
        return move(*piece.device, true, piece.extent.size + reserve_of(*piece.device)) > 0;
      };
      away -= pages.move(piece) || (make_room() && pages.move(piece)) ? 1 : 0;
    }
  });
  if (static constinit std::atomic<bool> told{false}; away > 0 && !told.exchange(true))
    log_.warn(
        "memory that is being exported or registered lies on the host, and could not come back. That call may fail.");
}

void Spill::review(Device& device) {
  if (device.meter.spilled == 0) return;
  come_back(device);
  if (is_on) swap(device);
}

/// How much should stay on the host. None unless enough could come back to be worth a pause.
std::optional<Bytes> Spill::what_must_stay(Device& device) {
  const Bytes peak = device.meter.take_recent_peak();
  const bool has_cache = Rescues::cached_on(device) > 0;
  const std::optional<Bytes> need = with_state(device, [&](State& state) {
    state.homecoming.look(now(), peak);
    return state.homecoming.need(now(), has_cache);
  });
  const std::optional<Bytes> free = need ? contexts_.free_on(device) : std::nullopt;
  if (!free || (!is_on && *free <= reserve_of(device))) return std::nullopt;
  const Bytes size = device.meter.on_device() + *free, there = device.meter.spilled;
  const Bytes stays = *need > size ? *need - size + reserve_of(device) : 0;
  if (stays > 0 && less(there, stays) < std::max(there / 4, reserve_of(device))) return std::nullopt;
  return stays;
}

// After a spike, a framework's cache has all the room that there is.
void Spill::come_back(Device& device) {
  if (!what_must_stay(device)) return;
  bool is_due = true, has_gained = false;
  rest_.run([&] {
    const std::optional<Bytes> stays = what_must_stay(device);  // The turn before may have been a spill's.
    if (is_due = stays.has_value(); !is_due) return;
    const Bytes there = device.meter.spilled;
    if (contexts_.free_on(device) < less(there, *stays)) rescues_.empty_all(device);
    const Bytes wanted = less(device.meter.spilled, *stays), room = contexts_.free_on(device).value_or(0);
    move(device, false, stays == 0 && wanted <= room ? wanted : std::min(wanted, less(room, reserve_of(device))));
    has_gained = device.meter.spilled < there;
  });
  if (!is_due) return;
  const Time moving_time = pages.account_of(device).value_or(report::Spill{}).moving_time;
  with_state(device, [&](State& state) { state.homecoming.note_try(now(), has_gained, moving_time); });
}

// An optimizer makes its state at the end of the first step, when something hotter may have gone already. Only that is
// sent in exchange: it stays what it is, so no swap is undone.
void Spill::swap(Device& device) {
  if (with_state(device, [](const State& state) { return now() < state.next_swap; })) return;
  const Time start = precise_now();
  const auto exchangeable = [&] {
    Bytes cold = 0, hot = 0;
    for (const Ranked& piece : rank(pages, ledger_, device)) {
      cold += !piece.on_host && piece.heat < heat_of_state + 0.5 ? piece.extent.size : 0;
      hot += piece.on_host && piece.heat >= heat_of_other ? piece.extent.size : 0;
    }
    return std::min(cold, hot);
  };
  const auto exchange = [&] {
    const Bytes step = reserve_of(device);
    for (Bytes left = exchangeable(); left > 0 && MovablePages::host_can_take(device) > step;) {
      const Bytes moved = move(device, true, std::min(left, step));
      left = moved > 0 && move(device, false, moved) > 0 ? less(left, moved) : 0;
    }
  };
  const bool is_done = exchangeable() == 0 || rest_.run(exchange);
  const Time pause = is_done ? std::chrono::milliseconds(200) : std::chrono::seconds(10);
  with_state(device, [&](State& state) { state.next_swap = now() + pause + 4 * (precise_now() - start); });
}

}  // namespace corral
