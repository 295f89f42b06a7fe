// A place for reports that are read once and not kept.
#pragma once

#include <cstdlib>
#include <filesystem>

#include "cli/console.hpp"
#include "host/files.hpp"

namespace corral::cli {

class ScratchDirectory {
 public:
  ScratchDirectory() {
    if (mkdtemp(path_.data()) == nullptr) throw Unusable(path_, "cannot be made: " + host::error_text(errno));
  }
  ~ScratchDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "corral-XXXXXX";
};

}  // namespace corral::cli
