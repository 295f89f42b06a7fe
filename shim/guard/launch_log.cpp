#include "shim/guard/launch_log.hpp"

#include <algorithm>

namespace corral {

CUresult LaunchLog::start() {
  void* pinned = nullptr;
  // A whole page: the program's own small pinned blocks would share a smaller one, and show its flags.
  if (const CUresult result = driver_.host_alloc(&pinned, 2 * MiB, CU_MEMHOSTALLOC_PORTABLE)) return result;
  const std::lock_guard lock(mutex_);
  marks_ = (new (pinned) std::array<Signal, capacity>{})->data();
  entries_.resize(capacity);
  return CUDA_SUCCESS;
}

void LaunchLog::stop() {
  const std::lock_guard lock(mutex_);
  entries_ = std::vector<Entry>();
}

bool LaunchLog::is_unfinished(std::size_t index) const {
  return entries_[index].state != State::unused && marks_[index] != static_cast<std::uint32_t>(entries_[index].begun);
}

CUresult LaunchLog::run(LoggedLaunch launch, const std::function<CUresult()>& driver_call) {
  CUstream stream = launch.stream.first;
  std::unique_lock lock(mutex_);
  std::size_t tries = entries_.size();
  while (tries > 0 && is_unfinished(next_ = (next_ + 1) % capacity)) --tries;
  const std::size_t index = next_;
  const std::uint64_t begun = ++clock_;
  if (tries > 0) entries_[index] = {std::move(launch), State::launched, begun, UINT64_MAX};
  lock.unlock();

  const CUresult result = driver_call();
  if (tries == 0) return result;
  const CUresult marked = result != CUDA_SUCCESS
                              ? result
                              : driver_.stream_write(stream, reinterpret_cast<Address>(&marks_[index]),
                                                     static_cast<std::uint32_t>(begun), 0);
  lock.lock();
  if (entries_.empty() || entries_[index].begun != begun) return result;
  entries_[index].ended = ++clock_;
  if (result != CUDA_SUCCESS) entries_[index].state = State::refused;
  if (marked != CUDA_SUCCESS && !is_sticky(marked)) entries_[index].state = State::unused;
  return result;
}

bool LaunchLog::has_unfinished() {
  const std::lock_guard lock(mutex_);
  // Backwards from the latest, which is the likeliest.
  for (std::size_t back = 0; back < entries_.size(); ++back) {
    if (is_unfinished((next_ + capacity - back) % capacity)) return true;
  }
  return false;
}

// Two threads' launches on one stream have no known order if their calls overlapped. A launch whose own call gave the
// error never ran, unless launches block; and then no other is left.
std::vector<LoggedLaunch> LaunchLog::running() {
  const std::lock_guard lock(mutex_);
  std::vector<const Entry*> unfinished;
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    if (is_unfinished(index)) unfinished.push_back(&entries_[index]);
  }
  const auto is_refused = [](const Entry* entry) { return entry->state == State::refused; };
  if (!std::all_of(unfinished.begin(), unfinished.end(), is_refused)) std::erase_if(unfinished, is_refused);
  std::sort(unfinished.begin(), unfinished.end(),
            [](const Entry* one, const Entry* other) { return one->begun < other->begun; });

  std::map<std::pair<CUstream, int>, std::uint64_t> first_end;
  std::vector<LoggedLaunch> running;
  for (const Entry* entry : unfinished) {
    std::uint64_t& end = first_end.try_emplace(entry->launch.stream, UINT64_MAX).first->second;
    if (entry->begun < end) running.push_back(entry->launch);
    end = std::min(end, entry->ended);
  }
  return running;
}

}  // namespace corral
