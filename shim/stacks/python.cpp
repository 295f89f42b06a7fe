// CPython's functions for walking frames make objects and count references, which needs the GIL; and taking the GIL
// could deadlock. But a thread's own frames cannot change while it is here, so they are only read. The interpreter's
// shutdown frees a daemon thread's state, and leaves its frames: so the state counts only if shutdown has not begun
// after it was read.
#include "shim/stacks/python.hpp"

#include <dlfcn.h>

#include <atomic>
#include <bit>
#include <cstring>
#include <memory>

#include "base/hash.hpp"
#include "base/typed_text.hpp"
#include "shim/system/loader.hpp"

namespace corral::python {
namespace {

/// Offsets into CPython's structures, which are fixed within a minor version.
struct Layout {
  std::string_view version;
  std::size_t thread_frame;
  int cframe_frame;  ///< -1 where the thread points straight at its frame.
  std::size_t frame_code, frame_previous;
  std::size_t code_file, code_name;
  std::size_t ascii_text, unicode_text;
};

constexpr std::array<Layout, 6> layouts{{{"3.10.", 24, -1, 32, 24, 104, 112, 48, 72},
                                         {"3.11.", 56, 8, 32, 48, 112, 120, 48, 72},
                                         {"3.12.", 56, 0, 0, 8, 112, 120, 40, 56},
                                         {"3.13.", 72, -1, 0, 8, 112, 120, 40, 56},
                                         {"3.14.", 72, -1, 0, 8, 112, 120, 40, 56},
                                         {"3.15.", 72, -1, 0, 8, 112, 120, 40, 56}}};

template <class Value>
Value field(const void* object, std::size_t offset) {
  Value value;
  std::memcpy(&value, static_cast<const char*>(object) + offset, sizeof value);
  return value;
}

template <class Symbol>
void find_symbol(Symbol& symbol, const char* name) {
  if (symbol == nullptr) symbol = reinterpret_cast<Symbol>(plain_dlsym(RTLD_DEFAULT, name));
}

class Interpreter {
 public:
  Interpreter() {
    const char* (*version)() = nullptr;
    find_symbol(version, "Py_GetVersion");
    find_symbol(this_thread_, "PyGILState_GetThisThreadState");
    find_symbol(initialized_, "Py_IsInitialized");
    find_symbol(line_of_address_, "PyCode_Addr2Line");
    find_symbol(line_of_frame_, "PyUnstable_InterpreterFrame_GetLine");
    find_symbol(code_type_, "PyCode_Type");
    find_symbol(string_type_, "PyUnicode_Type");
    dlerror();
    if (!version || !this_thread_ || !initialized_ || !line_of_address_ || !code_type_ || !string_type_) return;
    const std::string_view text = version();
    for (const Layout& layout : layouts) {
      if (text.starts_with(layout.version) && text.find("free-threading") == std::string_view::npos) layout_ = &layout;
    }
  }

  bool present() const { return layout_ != nullptr; }
  bool has_ended() const { return present() && initialized_() == 0; }

  std::vector<report::Frame> stack(std::size_t deepest) const {
    std::vector<report::Frame> frames;
    for (const char* frame = innermost(); frame != nullptr && deepest-- > 0 && !has_ended(); frame = caller_of(frame)) {
      const char* code = code_of(frame);
      if (!is_code(code)) continue;
      report::Frame found{text_of(field<const char*>(code, layout_->code_name)),
                          text_of(field<const char*>(code, layout_->code_file))};
      // The interpreter's own; and those that call a model's layers, which would be two of every three.
      if (found.file == "<shim>" || found.file == "__init__" ||
          (found.function.ends_with("_call_impl") && found.file.ends_with("/module.py")))
        continue;
      found.line = line_of(frame, code);
      found.scope = scope_of(code);
      frames.push_back(std::move(found));
    }
    return frames;
  }

  std::uint64_t fingerprint(std::size_t deepest) const {
    std::uint64_t hash = 0;
    for (const char* frame = innermost(); frame != nullptr && deepest-- > 0; frame = caller_of(frame)) {
      const std::uint64_t place = is_3_10() ? field<std::uint32_t>(frame, last_index_in_3_10)
                                            : field<std::uint64_t>(frame, instruction_from_3_11);
      hash =
          (std::rotl(hash, 23) + field<std::uint64_t>(frame, layout_->frame_code) * 31 + place + mark_of_file(frame)) *
          golden;
    }
    return hash;
  }

  bool is_running(std::string_view function, std::string_view file) const {
    const char* frame = innermost();
    const char* code = frame != nullptr ? code_of(frame) : nullptr;
    return is_code(code) && ascii_of(field<const char*>(code, layout_->code_name)) == function &&
           text_of(field<const char*>(code, layout_->code_file)).ends_with(file);
  }

 private:
  static constexpr std::size_t type_offset = 8, length_offset = 16, state_offset = 32;
  static constexpr std::size_t last_index_in_3_10 = 96, instruction_from_3_11 = 56, bytecode_in_3_11 = 184;

  bool is_3_10() const { return layout_ == layouts.data(); }

  const char* innermost() const {
    const char* thread = present() && !has_ended() ? this_thread_() : nullptr;
    const char* frame = thread != nullptr ? field<const char*>(thread, layout_->thread_frame) : nullptr;
    if (frame == nullptr || has_ended()) return nullptr;
    return layout_->cframe_frame >= 0 ? field<const char*>(frame, layout_->cframe_frame) : frame;
  }

  const char* caller_of(const char* frame) const { return field<const char*>(frame, layout_->frame_previous); }

  /// A notebook's cell may get the address of one that has been freed, but its file's name ends otherwise.
  std::uint64_t mark_of_file(const char* frame) const {
    const char* code = code_of(frame);
    if (!is_code(code)) return 0;
    const auto* name = field<const char*>(code, layout_->code_file);
    const bool is_compact = (field<unsigned char>(name, state_offset) >> 5 & 1) != 0;
    return is_compact ? field<std::uint64_t>(name, layout_->ascii_text + field<std::size_t>(name, length_offset) - 8)
                      : 0;
  }

  bool is_code(const char* code) const {
    return code != nullptr && field<const char*>(code, type_offset) == code_type_;
  }

  // From 3.14 the low bits of the reference are flags.
  const char* code_of(const char* frame) const {
    return reinterpret_cast<const char*>(field<std::uintptr_t>(frame, layout_->frame_code) & ~3UL);
  }

  /// From 3.11, the qualified name follows the name: "Outer.method.<locals>.Inner.forward".
  std::string scope_of(const char* code) const {
    std::string name = is_3_10() ? "" : text_of(field<const char*>(code, layout_->code_name + sizeof code));
    name.resize(name.rfind('.') != std::string::npos ? name.rfind('.') : 0);
    return name.ends_with('>') ? "" : name.substr(name.rfind('.') + 1);
  }

  int line_of(const char* frame, const char* code) const {
    if (line_of_frame_ != nullptr) return std::max(line_of_frame_(frame), 0);
    const auto offset = is_3_10() ? field<int>(frame, last_index_in_3_10) * 2
                                  : field<const char*>(frame, instruction_from_3_11) - (code + bytecode_in_3_11);
    return std::max(line_of_address_(code, static_cast<int>(offset)), 0);
  }

  /// Empty for any other text.
  std::string_view ascii_of(const char* string) const {
    const bool is_ascii = field<const char*>(string, type_offset) == string_type_ &&
                          (field<unsigned char>(string, state_offset) >> 5 & 3) == 3;
    return {string + layout_->ascii_text, is_ascii ? field<std::size_t>(string, length_offset) : 0};
  }

  std::string text_of(const char* string) const {
    constexpr std::size_t longest = 1024;
    if (field<const char*>(string, type_offset) != string_type_) return "";
    const auto state = field<unsigned char>(string, state_offset);
    const std::size_t width = state >> 2 & 7;
    const bool compact = (state >> 5 & 1) != 0;
    const bool ascii = (state >> 6 & 1) != 0;
    if (!compact) return "";

    const std::size_t length = std::min(field<std::size_t>(string, length_offset), longest);
    if (ascii) return {string + layout_->ascii_text, length};
    return to_utf8({string + layout_->unicode_text, length * width}, width == 1   ? "LATIN1"
                                                                     : width == 2 ? "UCS-2LE"
                                                                                  : "UCS-4LE");
  }

  const Layout* layout_ = nullptr;
  const char* (*this_thread_)() = nullptr;
  int (*initialized_)() = nullptr;
  int (*line_of_address_)(const void*, int) = nullptr;
  int (*line_of_frame_)(const void*) = nullptr;
  const char* code_type_ = nullptr;
  const char* string_type_ = nullptr;
};

// Not a guarded static: that would hold a lock while dlsym waits for a thread inside dlopen, which may come here.
constinit std::atomic<const Interpreter*> known_interpreter{nullptr};

[[gnu::noinline, gnu::cold]] const Interpreter& find_interpreter() {
  auto made = std::make_unique<const Interpreter>();
  const Interpreter* found = nullptr;
  return known_interpreter.compare_exchange_strong(found, made.get()) ? *made.release() : *found;
}

const Interpreter& interpreter() {
  const Interpreter* found = known_interpreter.load(std::memory_order_acquire);
  return found != nullptr ? *found : find_interpreter();
}

}  // namespace

bool present() { return interpreter().present(); }
bool has_ended() { return interpreter().has_ended(); }
bool is_running(std::string_view function, std::string_view file) { return interpreter().is_running(function, file); }
std::vector<report::Frame> stack(std::size_t deepest) { return interpreter().stack(deepest); }
[[gnu::noinline]] std::uint64_t fingerprint(std::size_t deepest) { return interpreter().fingerprint(deepest); }

bool holds_lock() { return present() && !has_ended() && api<int()>("PyGILState_Check")() != 0; }

Object imported(const char* name) {
  return api<Object(Object, const char*)>("PyDict_GetItemString")(api<Object()>("PyImport_GetModuleDict")(), name);
}

Object function_of(Method& method, Object first) {
  return api<Object(Method*, Object, Object)>("PyCFunction_NewEx")(&method, first, nullptr);
}

bool call_soon(int (*function)(void*), void* argument) {
  const auto add_pending_call = api<int(int (*)(void*), void*)>("Py_AddPendingCall");
  return add_pending_call != nullptr && present() && !has_ended() && add_pending_call(function, argument) == 0;
}

void run_soon(const char* source) {
  const auto run = [](void* text) {
    if (const auto run_string = api<int(const char*, void*)>("PyRun_SimpleStringFlags"))
      run_string(static_cast<const char*>(text), nullptr);
    return 0;
  };
  call_soon(run, const_cast<char*>(source));
}

}  // namespace corral::python
