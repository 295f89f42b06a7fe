// Empty files by which `corral run` learns what no report could tell it.
#pragma once

#include <unistd.h>

#include "base/no_cancel.hpp"
#include "host/files.hpp"
#include "settings/settings.hpp"

namespace corral {

/// Does nothing unless `corral run` has named a directory for them.
class Signs {
 public:
  explicit Signs(const host::Surroundings& surroundings)
      : directory_(surroundings.variable(settings::signs_variable)) {}

  void leave(std::string_view name) const {
    const NoCancel no_cancel;
    if (directory_) host::write_file(path_of(name), "");
  }

  void withdraw(std::string_view name) const {
    if (directory_) unlink(path_of(name).c_str());
  }

 private:
  std::string path_of(std::string_view name) const { return (*directory_ + '/').append(name); }

  const std::optional<std::string> directory_;
};

}  // namespace corral
