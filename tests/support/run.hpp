// Running a program as a user would, in a directory of its own.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace support {

/// A new directory, removed again with all that it holds.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const std::string& path() const { return path_; }

  /// Makes the directories on the way, and returns the file's full path.
  std::string write(const std::string& name, const std::string& text) const;

  /// The full paths of its files with this ending, sorted.
  std::vector<std::string> files(const std::string& ending = "") const;

 private:
  std::string path_;
};

using Environment = std::map<std::string, std::string>;

struct Command {
  std::vector<std::string> arguments;
  Environment environment;  ///< Added to the test's own, less any CORRAL_ variable.
  std::string directory;
  std::string input;
  int patience_seconds = 240;  ///< It is then killed, with all its children.
  std::function<void(int pid)> while_running;
};

struct Outcome {
  int status = 0;  ///< 128 + N after signal N.
  bool timed_out = false;
  int pid = 0;
  std::string out;
  std::string err;
};

/// TEST_EMULATOR is the path of a qemu, which runs the programs of a build for another processor.
Outcome run(const Command& command);

/// Empty if it cannot be read.
std::string read_text(const std::string& path);

bool on_path(const std::string& program);

/// As nvidia-smi says: if CUDA then fails, so should the tests.
bool has_gpu();

/// TEST_BUILD names another build than this program's own.
std::string in_build(const std::string& relative);
std::string in_source(const std::string& relative);

}  // namespace support
