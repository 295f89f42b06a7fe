#include "base/typed_text.hpp"

#include <iconv.h>

namespace corral {

std::string to_utf8(std::string_view bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8//IGNORE", encoding);
  if (converter == reinterpret_cast<iconv_t>(-1)) return "";
  std::string text(2 * bytes.size(), '\0');
  char *from = const_cast<char*>(bytes.data()), *to = text.data();
  std::size_t unread = bytes.size(), room = text.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  return text.erase(text.size() - room);
}

std::string plain_text(std::string_view bytes) {
  std::string converted;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) bytes = converted = to_utf8(bytes, "UTF-16");
  while (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);

  std::string text;
  text.reserve(bytes.size());
  for (std::size_t at = 0; (at = bytes.find('\r')) != std::string_view::npos;) {
    text.append(bytes.substr(0, at));
    bytes.remove_prefix(at + 1);
    if (!bytes.starts_with('\n')) text += '\n';
  }
  return text.append(bytes);
}

std::string_view trim(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\r", "\n", "\xC2\xA0"}) {
      while (text.starts_with(space)) text.remove_prefix(space.size());
      while (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string_view first_bytes(std::string_view text, std::size_t most) {
  for (int left = 3; left > 0 && most > 0 && most < text.size() && (text[most] & 0xC0) == 0x80; --left) --most;
  return text.substr(0, most);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1)) {
    pieces.push_back(text.substr(0, end));
  }
  pieces.push_back(text);
  return pieces;
}

}  // namespace corral
