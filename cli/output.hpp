// A verb's -o: a file that is replaced all at once, and only if corral wrote it.
#pragma once

#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>

namespace corral::cli {

class Output {
 public:
  /// `path` is "-" for stdout, and `format` is "html" or one of export's. Throws Unusable if the file holds anything
  /// but an earlier output in that format.
  Output(std::string path, std::string_view format);

  /// If this fails or is interrupted, a file that was there stays as it was. Throws Unusable.
  void write(const std::function<void(std::ostream&)>& write) const;
  void write(std::string_view text) const;

 private:
  std::string path_;
};

}  // namespace corral::cli
