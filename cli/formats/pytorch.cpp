#include "cli/formats/formats.hpp"

#include <map>
#include <set>
#include <sstream>

#include "cli/console.hpp"
#include "cli/formats/pickle.hpp"
#include "cli/job/job.hpp"
#include "cli/replay/replay.hpp"

namespace corral::cli {

std::vector<pool::ChunkView> chunks_beside_segments(const report::Device& device) {
  std::vector<pool::ChunkView> chunks = device.segments;
  std::map<Address, Address> ends;
  for (const pool::ChunkView& segment : device.segments) ends[segment.address] = segment.address + segment.size;
  const auto meets_segment = [&](Address address, Bytes size) {
    const auto next = ends.lower_bound(address + size);
    return next != ends.begin() && std::prev(next)->second > address;
  };
  for (const pool::ChunkView& chunk : device.chunks) {
    if (!meets_segment(chunk.address, chunk.size)) {
      chunks.push_back(chunk);
      continue;
    }
    for (const pool::BlockView& block : chunk.blocks) {
      if (block.state == pool::BlockState::live && !meets_segment(block.address, block.size))
        chunks.push_back({block.address, block.size, pool::ChunkKind::whole, chunk.size_class, {block}});
    }
  }
  return chunks;
}

namespace {

/// One device's pool, from its first chunk to its last state.
struct PoolHistory {
  std::vector<pool::ChunkView> chunks;
  std::function<void(const PoolStep::Visit&)> play = [](const PoolStep::Visit&) {};
};

/// The viewer needs a history that leads from nothing to the final state. A report has only its end, so that is
/// undone call by call, and what is then live is taken to be there from the start. A block whose chunk has gone is
/// given one of its own, as most of them had.
PoolHistory history_of(const report::Device& device) {
  using enum PoolStep::Change;
  PoolHistory history{.chunks = chunks_beside_segments(device)};
  std::vector<PoolStep> steps;
  std::map<Address, PoolStep> live, own_chunks;
  for (const pool::ChunkView& chunk : history.chunks) {
    const PoolStep acquired{chunk_acquired, {}, chunk.address, chunk.size};
    (chunk.kind == pool::ChunkKind::direct ? own_chunks[chunk.address] : steps.emplace_back()) = acquired;
    for (const pool::BlockView& block : chunk.blocks) {
      if (block.state != pool::BlockState::live) continue;
      live[block.address] = {block_allocated, {}, block.address, block.requested, block.tag.stack};
    }
  }

  std::vector<PoolStep> undone;
  std::vector latest_first(device.recent_calls.rbegin(), device.recent_calls.rend());
  if (!device.segments.empty()) latest_first.clear();  // They are mostly for those.
  for (const auto& [time, address, size, tag, is_free, born] : latest_first) {
    if (is_free == live.contains(address)) continue;
    if (!is_free) {
      undone.emplace_back(live.extract(address).mapped()).time = time;
      if (const auto own = own_chunks.extract(address)) undone.emplace_back(own.mapped()).time = time;
      continue;
    }
    auto chunk = steps.begin();
    while (chunk != steps.end() && (address + size <= chunk->address || address >= chunk->address + chunk->size))
      ++chunk;
    if (chunk == steps.end()) {
      own_chunks[address] = {chunk_acquired, {}, address, size};
      undone.push_back({chunk_released, time, address, size});
    } else if (address < chunk->address || address + size > chunk->address + chunk->size) {
      continue;  // A later chunk has part of its place.
    }
    live[address] = {block_allocated, {}, address, size};
    undone.push_back({block_freed, time, address, size});
  }
  for (const auto& [address, step] : own_chunks) steps.push_back(step);
  for (const auto& [address, step] : live) steps.push_back(step);
  steps.insert(steps.end(), undone.rbegin(), undone.rend());
  history.play = [steps](const PoolStep::Visit& visit) { std::for_each(steps.begin(), steps.end(), visit); };
  return history;
}

/// A report that had to be kept small lists only some of a chunk's blocks.
std::vector<pool::BlockView> tiling_of(const pool::ChunkView& chunk) {
  std::vector<pool::BlockView> blocks;
  Address next = chunk.address;
  const auto fill_to = [&](Address address) {
    if (address < next) throw Unusable("the report is damaged: its blocks overlap, or lie outside their chunk");
    if (address > next) blocks.push_back({.address = next, .size = address - next});
  };
  for (const pool::BlockView& block : chunk.blocks) {
    fill_to(block.address);
    blocks.push_back(block);
    next = block.address + block.size;
  }
  fill_to(chunk.address + chunk.size);
  return blocks;
}

class SnapshotWriter {
 public:
  /// `report` has the stacks.
  SnapshotWriter(const report::Report& report, std::ostream& out) : report_(report), pickle_(out) {}

  void write(const std::vector<PoolHistory>& devices) {
    pickle_.dictionary([&] {
      pickle_.list_item("segments", [&] {
        for (std::size_t device = 0; device < devices.size(); ++device) {
          for (const pool::ChunkView& chunk : devices[device].chunks) add_segment(device, chunk);
        }
      });
      pickle_.list_item("device_traces", [&] {
        for (const PoolHistory& device : devices) add_trace(device);
      });
    });
    pickle_.finish();
  }

 private:
  void add_segment(std::size_t device, const pool::ChunkView& chunk) {
    Bytes allocated = 0, requested = 0, pending = 0;
    for (const pool::BlockView& block : chunk.blocks) {
      if (block.state == pool::BlockState::pending) pending += block.size;
      if (block.state != pool::BlockState::live) continue;
      allocated += block.size;
      requested += block.requested;
    }
    pickle_.dictionary([&] {
      pickle_.item("device", device);
      pickle_.item("address", chunk.address);
      pickle_.item("total_size", chunk.size);
      pickle_.item("allocated_size", allocated);
      pickle_.item("active_size", allocated + pending);
      pickle_.item("requested_size", requested);
      pickle_.item("stream", 0U);
      pickle_.item("segment_type", chunk.size_class == pool::SizeClass::small ? "small" : "large");
      pickle_.list_item("segment_pool_id", [&] {
        pickle_.value(0U);
        pickle_.value(0U);
      });
      add_frames(0);
      pickle_.list_item("blocks", [&] {
        for (const pool::BlockView& block : tiling_of(chunk)) add_block(block);
      });
    });
  }

  void add_block(const pool::BlockView& block) {
    pickle_.dictionary([&] {
      pickle_.item("address", block.address);
      pickle_.item("size", block.size);
      pickle_.item("requested_size", block.requested);
      pickle_.item("state", block.state == pool::BlockState::live      ? "active_allocated"
                            : block.state == pool::BlockState::pending ? "active_pending_free"
                                                                       : "inactive");
      add_frames(block.tag.stack);
    });
  }

  void add_trace(const PoolHistory& history) {
    constexpr std::array actions{"segment_alloc", "segment_free", "alloc", "free_requested"};
    pickle_.list([&] {
      history.play([&](const PoolStep& step) {
        add_entry(actions[static_cast<std::size_t>(step.change)], step);
        if (step.change == PoolStep::Change::block_freed) add_entry("free_completed", step);
      });
    });
  }

  void add_entry(const char* action, const PoolStep& step) {
    pickle_.dictionary([&] {
      pickle_.item("action", action);
      pickle_.item("addr", step.address);
      pickle_.item("size", step.size);
      pickle_.item("stream", 0U);
      pickle_.item("time_us", static_cast<std::uint64_t>(step.time / std::chrono::microseconds(1)));
      add_frames(step.stack);
    });
  }

  void add_frames(report::StackId id) {
    pickle_.list_item("frames", [&] {
      const report::Stack* stack = find_stack(report_, id);
      if (stack == nullptr) return;
      for (const auto* frames : {&stack->frames, &stack->python_frames}) {
        for (const report::Frame& frame : *frames) add_frame(frame);
      }
    });
  }

  void add_frame(const report::Frame& frame) {
    pickle_.dictionary([&] {
      pickle_.item("filename", frame.file.empty() ? frame.module : frame.file);
      pickle_.item("line", static_cast<unsigned>(frame.line));
      pickle_.item("name", frame.function.empty() ? std::string_view("??") : frame.function);
    });
  }

  const report::Report& report_;
  Pickle pickle_;
};

}  // namespace

std::string pytorch_snapshot(const report::Report& report) {
  std::vector<PoolHistory> devices;
  for (const report::Device& device : report.devices) {
    if (device.ordinal < 0 || device.ordinal > 1023) throw Unusable("the report is damaged: a device has no ordinal");
    devices.resize(std::max<std::size_t>(devices.size(), device.ordinal + 1));
    devices[device.ordinal] = history_of(device);
  }
  std::ostringstream out;
  SnapshotWriter(report, out).write(devices);
  return std::move(out).str();
}

// The last state comes first, so each device is replayed twice. That way no history is kept.
void write_pytorch_snapshot(const Trace& trace, std::ostream& out) {
  std::set<int> used;
  for (const TracedCall& call : trace.calls) {
    if (call.effect == Effect::allocate) used.insert(call.device);
  }
  std::vector<PoolHistory> devices(trace.devices);
  for (const int device : used)
    devices[device] = {replay_device(trace, device, {}),
                       [&, device](auto& visit) { replay_device(trace, device, visit); }};
  SnapshotWriter({}, out).write(devices);
}

}  // namespace corral::cli
