// The calling thread's Python frames, read without the GIL.
// CPython's functions for walking frames make objects and count references, which needs the GIL; and taking the GIL
// could deadlock. But a thread's own frames cannot change while it is here, so they are only read. The one thing that
// can free them is the interpreter's shutdown, and so they are copied by the kernel, which fails instead of faulting.
#include "shim/stacks/capture.hpp"

#include <dlfcn.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cstring>

#include "base/typed_text.hpp"
#include "shim/system/loader.hpp"

namespace corral {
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

constexpr std::array<Layout, 5> layouts{{{"3.10.", 24, -1, 32, 24, 104, 112, 48, 72},
                                         {"3.11.", 56, 8, 32, 48, 112, 120, 48, 72},
                                         {"3.12.", 56, 0, 0, 8, 112, 120, 40, 56},
                                         {"3.13.", 72, -1, 0, 8, 112, 120, 40, 56},
                                         {"3.14.", 72, -1, 0, 8, 112, 120, 40, 56}}};

template <class Value>
Value field(const void* object, std::size_t offset) {
  Value value;
  std::memcpy(&value, static_cast<const char*>(object) + offset, sizeof value);
  return value;
}

bool copy_safely(void* to, const char* from, std::size_t size) {
  const iovec local{to, size};
  const iovec remote{const_cast<char*>(from), size};
  return from != nullptr && process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

const char* follow(const char* object, std::size_t offset) {
  const char* pointer = nullptr;
  return object != nullptr && copy_safely(&pointer, object + offset, sizeof pointer) ? pointer : nullptr;
}

template <class Symbol>
void find_symbol(Symbol& symbol, const char* name) {
  if (symbol == nullptr) symbol = reinterpret_cast<Symbol>(next_dlsym(RTLD_DEFAULT, name));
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

  std::vector<report::Frame> stack() const {
    constexpr std::size_t deepest = 24;
    std::vector<report::Frame> frames;
    if (layout_ == nullptr || initialized_() == 0) return frames;
    const char* frame = follow(this_thread_(), layout_->thread_frame);
    if (layout_->cframe_frame >= 0) frame = follow(frame, layout_->cframe_frame);

    alignas(8) std::array<char, 104> copy{};
    const std::size_t size = layout_ == layouts.data() ? copy.size() : 72;
    for (std::size_t seen = 0; frames.size() < deepest && seen < 4 * deepest && copy_safely(copy.data(), frame, size);
         ++seen) {
      // From 3.14 the low bits of the reference are flags.
      const auto* code = reinterpret_cast<const char*>(field<std::uintptr_t>(copy.data(), layout_->frame_code) & ~3UL);
      if (follow(code, type_offset) == code_type_ && initialized_() != 0) {
        std::string file = text_of(field<const char*>(code, layout_->code_file));
        if (file != "<shim>") {
          frames.push_back(
              {text_of(field<const char*>(code, layout_->code_name)), std::move(file), line_of(copy.data(), code)});
        }
      }
      frame = field<const char*>(copy.data(), layout_->frame_previous);
    }
    return frames;
  }

 private:
  static constexpr std::size_t type_offset = 8;

  int line_of(const char* frame, const char* code) const {
    if (line_of_frame_ != nullptr) return std::max(line_of_frame_(frame), 0);
    constexpr std::size_t last_index_in_3_10 = 96, instruction_in_3_11 = 56, bytecode_in_3_11 = 184;
    const auto offset = layout_ == layouts.data()
                            ? field<int>(frame, last_index_in_3_10) * 2
                            : field<const char*>(frame, instruction_in_3_11) - (code + bytecode_in_3_11);
    return std::max(line_of_address_(code, static_cast<int>(offset)), 0);
  }

  std::string text_of(const char* string) const {
    constexpr std::size_t length_offset = 16, state_offset = 32, longest = 1024;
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

}  // namespace

std::vector<report::Frame> python_stack() {
  // Not a guarded static: that would hold a lock while dlsym waits for a thread inside dlopen, which may come here.
  static constinit std::atomic<const Interpreter*> known{nullptr};
  const Interpreter* interpreter = known.load(std::memory_order_acquire);
  if (interpreter == nullptr) {
    const auto* made = new Interpreter;
    if (known.compare_exchange_strong(interpreter, made)) {
      interpreter = made;
    } else {
      delete made;
    }
  }
  return interpreter->stack();
}

}  // namespace corral
