#include "shim/stacks/modules.hpp"

#include <backtrace.h>
#include <cxxabi.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <span>

#include "base/typed_text.hpp"

// libbacktrace would read every loaded library, which under a framework is gigabytes, and miss those loaded later.
// The link wraps its call to dl_iterate_phdr, so that each of its states sees one file, at address 0.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" int __wrap_dl_iterate_phdr(int (*visit)(dl_phdr_info*, std::size_t, void*), void* argument) {
  dl_phdr_info only{.dlpi_name = ""};
  return visit(&only, sizeof only, argument);
}

namespace corral {
namespace {

void ignore_error(void* /*argument*/, const char* /*message*/, int /*error*/) {}

}  // namespace

std::string demangled(const char* symbol, std::size_t longest) {
  if (symbol == nullptr) return "";
  const bool mangled = std::string_view(symbol).starts_with("_Z");
  const std::unique_ptr<char, void (*)(void*)> name(
      mangled ? abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr) : nullptr, free);
  return std::string(first_bytes(name ? name.get() : symbol, longest));
}

Symbols::Version Symbols::version_of(const std::string& path) {
  struct stat file {};
  stat(path.c_str(), &file);
  return {file.st_ino, file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec};
}

void Symbols::note_file(const report::Frame& place) {
  const std::lock_guard lock(versions_mutex_);
  const auto [entry, is_new] = versions_.try_emplace({place.module, place.build_id});
  if (is_new) entry->second = version_of(place.module);
}

bool Symbols::is_unchanged(const Module& module) {
  const std::lock_guard lock(versions_mutex_);
  const auto noted = versions_.find(module);
  return noted == versions_.end() || noted->second == version_of(module.first);
}

const std::vector<report::Frame>& Symbols::at(const report::Frame& place) {
  const auto [entry, is_new] = known_.try_emplace({{place.module, place.build_id}, place.offset});
  std::vector<report::Frame>& frames = entry->second;
  if (!is_new) return frames;

  auto& [module, state] = *modules_.try_emplace(entry->first.first).first;
  const std::string& path = module.first;
  // Given a file that it cannot open, libbacktrace would read the executable instead.
  if (state == nullptr && access(path.c_str(), R_OK) == 0 && is_unchanged(module))
    state = backtrace_create_state(path.c_str(), 0, ignore_error, nullptr);

  struct Found {
    const char* function;
    const char* file;
    int line;
  };
  struct Lookup {
    std::array<Found, 32> inlined{};
    std::size_t count = 0;
    const char* symbol = nullptr;
  } lookup;
  if (state != nullptr) {
    const auto on_line = [](void* argument, std::uintptr_t, const char* file, int line, const char* function) {
      auto& found = *static_cast<Lookup*>(argument);
      found.count = std::min(found.count + 1, found.inlined.size());
      found.inlined[found.count - 1] = {function, file, line};
      return 0;
    };
    const auto on_symbol = [](void* argument, std::uintptr_t, const char* name, std::uintptr_t, std::uintptr_t) {
      static_cast<Lookup*>(argument)->symbol = name;
    };
    backtrace_pcinfo(state, place.offset, on_line, ignore_error, &lookup);
    backtrace_syminfo(state, place.offset, on_symbol, ignore_error, &lookup);
  }

  // The symbol table has the full name of a function with internal linkage; the debug information does not.
  lookup.count = std::max<std::size_t>(lookup.count, 1);
  const char*& outermost = lookup.inlined[lookup.count - 1].function;
  if (lookup.symbol != nullptr && (outermost == nullptr || !std::string_view(outermost).starts_with("_Z")))
    outermost = lookup.symbol;
  for (const Found& found : std::span(lookup.inlined).first(lookup.count)) {
    report::Frame& frame = frames.emplace_back(place);
    frame.function = demangled(found.function);
    frame.function.resize(std::min(frame.function.size(), frame.function.find(" [clone ")));
    frame.file = found.file != nullptr ? found.file : "";
    frame.line = found.line;
  }
  return frames;
}

}  // namespace corral
