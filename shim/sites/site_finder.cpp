#include "shim/sites/site_finder.hpp"

#include <algorithm>

#include "arch/arch.hpp"
#include "shim/stacks/python.hpp"
#include "shim/system/loader.hpp"

namespace corral {
namespace {

/// Each place is read only once those before it have matched, which shows that its frame is there.
CORRAL_BARE inline const Return* first_difference(const Return* step, const Return* end) {
  while (step != end && *step->place == step->address) ++step;
  return step;
}

CORRAL_BARE std::uintptr_t found_at(const Return& step) { return *step.place; }

constexpr std::size_t steps_at_a_time = 4;

/// Requires a whole number of such steps, and at least one.
CORRAL_BARE inline bool matches(const std::vector<Return>& returns) {
  const Return* step = returns.data();
  const Return* const end = step + returns.size();
  do {
    if (*step[0].place != step[0].address || *step[1].place != step[1].address || *step[2].place != step[2].address ||
        *step[3].place != step[3].address)
      return false;
  } while ((step += steps_at_a_time) != end);
  return true;
}

/// "N5torch11MmBackward0E" gives "MmBackward0". All nodes that are written in Python have one class.
std::string class_named(const char* mangled) {
  std::string name = demangled(("_Z" + std::string(mangled)).c_str());
  name.resize(std::min(name.find('<'), name.size()));
  name.erase(0, name.rfind(':') + 1);
  return name == "PyNode" ? "an autograd.Function's backward" : name;
}

/// Whichever knows a lasting role decides it, and the errand first.
Intent joined(Intent stacks, Intent errands) {
  using enum report::Role;
  const auto lasts = [](report::Role role) { return role != none && role != temporary && role != other; };
  const bool errand_decides = lasts(errands.role) || (errands.role != none && !lasts(stacks.role));
  return {errand_decides ? errands.role : stacks.role, errands.pass != Pass::none ? errands.pass : stacks.pass,
          stacks.is_for_graphs || errands.is_for_graphs, stacks.is_weight_sized || errands.is_weight_sized};
}

}  // namespace

[[gnu::noinline, gnu::flatten]] report::StackId SiteFinder::here(Purpose purpose) {
  const void* height = arch::own_return_address();
  if (Path* path = expected_; path != nullptr && path->height == height &&
                              version_ == version_of_places.load(std::memory_order_relaxed) && matches(path->returns)) {
    latest_ = path;
    expected_ = path->next;
    return path->stack;
  }
  report::StackId found = search(height, purpose);
  arch::keep_frame(found);  // Each path starts at this function's return address, which must stay where it is.
  return found;
}

[[gnu::noinline]] report::StackId SiteFinder::search(const void* height, Purpose purpose) {
  // A signal handler, or a malloc that calls CUDA, may have interrupted a search.
  if (!stacks_.enabled || std::exchange(searching_, true)) return 0;
  const std::unique_ptr<bool, void (*)(bool*)> done(&searching_, [](bool* searching) { *searching = false; });
  expected_ = nullptr;
  make_room();
  const std::uint64_t python = python::fingerprint(python_depth(deepest_stack));
  Key key{height};
  Path* path = follow(key);
  if (path == nullptr || path->python != python) {
    const auto known = path != nullptr ? python_stacks_.find({path, 0, python}) : python_stacks_.end();
    report::StackId id = known != python_stacks_.end() ? known->second : 0;
    if (known == python_stacks_.end()) {
      std::vector<Return> returns;
      RawStack stack = capture_native_stack(deepest_stack, &returns);
      stack.python = python::stack(python_depth(deepest_stack));
      id = stacks_.keep(stack, purpose);
      // A whole stack ends in two frames that start a thread or a program.
      if (stack.depth < deepest_stack && stack.depth > 2) returns.resize(returns.size() - 2);
      if (path == nullptr && (path = add_path(key, height, std::move(returns))) == nullptr) return id;
      python_stacks_[{path, 0, python}] = id;
    }
    path->python = python;
    path->stack = id;
  }
  if (latest_ != nullptr) latest_->next = path;
  latest_ = path;
  if (!python::present()) expected_ = path->next;
  return path->stack;
}

/// The path that the stack is on; or null, with `key` where that would hang.
SiteFinder::Path* SiteFinder::follow(Key& key) const {
  for (auto fork = forks_.find(key); fork != forks_.end(); fork = forks_.find(key)) {
    const std::vector<Return>& returns = fork->second->returns;
    const Return* end = returns.data() + returns.size();
    const Return* step = first_difference(returns.data() + key.step, end);
    if (step == end) return fork->second;
    key = {fork->second, static_cast<std::size_t>(step - returns.data()), found_at(*step)};
  }
  return nullptr;
}

/// Null for a stack that cannot be known again: one that runs through a signal handler, or whose frames vary in size.
SiteFinder::Path* SiteFinder::add_path(const Key& key, const void* height, std::vector<Return> returns) {
  const auto first =
      std::find_if(returns.begin(), returns.end(), [&](const Return& step) { return step.place == height; });
  returns.erase(returns.begin(), first);
  if (returns.size() <= key.step) return nullptr;
  returns.resize(round_up(returns.size(), steps_at_a_time), returns.back());
  if (!matches(returns)) return nullptr;
  if (key.from != height && returns[key.step].place != static_cast<const Path*>(key.from)->returns[key.step].place)
    return nullptr;
  returns.shrink_to_fit();
  return forks_[key] = &paths_.emplace_back(Path{.returns = std::move(returns), .height = height});
}

SiteFinder::Found SiteFinder::inside(Library pool, const Errand& errand) {
  if (!stacks_.enabled) return {StackTable::blank_for(pool)};
  const std::uint64_t line = python::fingerprint(python_depth(deepest_stack));
  const bool is_native = line == 0 && !(python::present() && row_of(pool).without_python != nullptr);
  const std::size_t detail = std::size_t{errand.origin} << 8 | group_of({pool, false, errand.intent.is_for_graphs});
  const Key key{errand.name, detail * 0xFF51AFD7ED558CCD, is_native ? here(Purpose::other) : line};
  if (is_native && key.found == 0) return {StackTable::blank_for(pool)};
  make_room();
  Line*& next = latest_line_ != nullptr ? latest_line_->next : latest_line_;
  if (next == nullptr || next->key != key) {
    const auto known = lines_.find(key);
    next = known != lines_.end() ? &known->second : &(lines_[key] = {key, read(pool, errand, is_native)});
  }
  latest_line_ = next;
  Found found = next->found;
  if (found.intent.role != report::Role::none) found.intent = joined(found.intent, errand.intent);
  return found;
}

// Innermost first: the thread's own frames, the errand, and the frames that the errand came from.
[[gnu::noinline]] SiteFinder::Found SiteFinder::read(Library pool, const Errand& errand, bool is_native) {
  const LibraryRow& row = row_of(pool);
  RawStack stack = is_native ? capture_native_stack(deepest_stack, nullptr)
                             : RawStack{.python = python::stack(python_depth(deepest_stack))};
  std::vector<report::Frame>& frames = stack.python;
  const Intent intent = !is_native && row.read_stack != nullptr ? row.read_stack(frames) : Intent{};
  if (errand.name != nullptr && !is_native) {
    const bool is_node = errand.name[0] == 'N';
    frames.insert(is_node ? frames.end() : frames.begin(), {is_node ? class_named(errand.name) : errand.name});
    for (report::Frame& frame : stacks_.python_frames(errand.origin)) frames.push_back(std::move(frame));
    frames.resize(std::min(frames.size(), 2 * python_depth(deepest_stack)));
  }
  if (frames.empty() && !is_native && row.without_python != nullptr) frames.push_back({row.without_python});
  const Owner owner{pool, false, intent.is_for_graphs || errand.intent.is_for_graphs,
                    joined(intent, errand.intent).role == report::Role::workspace};
  const report::StackId id = stacks_.keep(stack, Purpose::other, owner);
  return {id != 0 ? id : StackTable::blank_for(pool), intent};
}

void SiteFinder::make_room() {
  const std::uint64_t version = version_of_places.load(std::memory_order_relaxed);
  if (std::exchange(version_, version) == version && paths_.size() < 4096 &&
      python_stacks_.size() + lines_.size() < 65536)
    return;
  latest_ = expected_ = nullptr;
  latest_line_ = nullptr;
  lines_.clear();
  forks_.clear();
  python_stacks_.clear();
  paths_.clear();
}

}  // namespace corral
