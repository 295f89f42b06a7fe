#include "shim/stacks/modules.hpp"

#include <fmt/format.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "report/runtime_frames.hpp"
#include "shim/system/loader.hpp"
#include "shim/system/no_fork.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name for libc's function; see symbols.cpp.
extern "C" decltype(dl_iterate_phdr) __real_dl_iterate_phdr;

namespace corral {
namespace {

void for_each_module(auto visit) {
  const NoFork no_fork;
  __real_dl_iterate_phdr(
      [](dl_phdr_info* module, std::size_t, void* argument) {
        (*static_cast<decltype(visit)*>(argument))(*module);
        return 0;
      },
      &visit);
}

std::span<const Elf64_Phdr> segments_of(const dl_phdr_info& module) { return {module.dlpi_phdr, module.dlpi_phnum}; }

bool holds(const dl_phdr_info& module, std::uintptr_t address) {
  const auto segments = segments_of(module);
  return std::any_of(segments.begin(), segments.end(), [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && address - module.dlpi_addr - segment.p_vaddr < segment.p_memsz;
  });
}

std::string build_id_of(const dl_phdr_info& module) {
  for (const Elf64_Phdr& segment : segments_of(module)) {
    if (segment.p_type != PT_NOTE || !holds(module, module.dlpi_addr + segment.p_vaddr)) continue;
    const auto* notes = reinterpret_cast<const unsigned char*>(module.dlpi_addr + segment.p_vaddr);
    for (std::size_t at = 0; at + sizeof(Elf64_Nhdr) <= segment.p_memsz;) {
      const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(notes + at);
      const std::size_t value = at + sizeof note + round_up(note.n_namesz, 4);
      at = value + round_up(note.n_descsz, 4);
      if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && at <= segment.p_memsz) {
        return fmt::format("{:02x}", fmt::join(notes + value, notes + value + note.n_descsz, ""));
      }
    }
  }
  return "";
}

/// A sanitizer keeps gaps between a module's constants, and would object to their being read.
CORRAL_BARE bool contains(const char* bytes, std::size_t size, std::string_view text) {
  for (std::size_t start = 0; start + text.size() <= size; ++start) {
    std::size_t same = 0;
    while (same < text.size() && bytes[start + same] == text[same]) ++same;
    if (same == text.size()) return true;
  }
  return false;
}

/// A path that still holds after the program changes directory.
std::string lasting_path(const std::string& path) {
  if (path.starts_with('/')) return path;
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.empty() ? "/proc/self/exe" : path.c_str(), nullptr),
                                                    free);
  return real ? real.get() : path;
}

}  // namespace

std::vector<report::Frame> locate(std::span<const std::uintptr_t> addresses) {
  std::vector<report::Frame> frames;
  for (const std::uintptr_t address : addresses) frames.push_back({.offset = address});
  for_each_module([&](const dl_phdr_info& module) {
    std::optional<report::Frame> place;
    for (std::size_t index = 0; index < addresses.size(); ++index) {
      if (!holds(module, addresses[index])) continue;
      if (!place) place = {.module = lasting_path(module.dlpi_name), .build_id = build_id_of(module)};
      frames[index] = *place;
      frames[index].offset = addresses[index] - module.dlpi_addr;
    }
  });
  return frames;
}

void count_unloaded_modules() {
  std::uint64_t count = 0;
  for_each_module([&](const dl_phdr_info& module) { count = module.dlpi_subs; });
  static constinit std::atomic<std::uint64_t> known{0};
  if (known == count) return;
  ++version_of_places;
  known = count;
}

bool module_has_text(std::string_view name, std::string_view text) {
  bool found = false;
  for_each_module([&](const dl_phdr_info& module) {
    if (!report::is_module(module.dlpi_name, name)) return;
    for (const Elf64_Phdr& segment : segments_of(module)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
      found =
          found || contains(reinterpret_cast<const char*>(module.dlpi_addr + segment.p_vaddr), segment.p_filesz, text);
    }
  });
  return found;
}

std::vector<std::string> loaded_libraries(std::span<const std::string_view> wanted) {
  std::vector<std::string> names;
  for_each_module([&](const dl_phdr_info& module) {
    const std::string_view path = module.dlpi_name;
    if (std::any_of(wanted.begin(), wanted.end(), [&](auto name) { return report::is_module(path, name); }))
      names.emplace_back(path.substr(path.rfind('/') + 1));
  });
  return names;
}

}  // namespace corral
