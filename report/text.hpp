// Findings, chunk maps and figures as text for a person.
#pragma once

#include <span>

#include "report/report.hpp"

namespace corral::report {

/// "512 B", "1.5 KiB", "523 MiB".
std::string format_bytes(Bytes bytes);
std::string format_signed_bytes(std::int64_t bytes);

/// "12 ms", "3.4 s", "2.5 min".
std::string format_time(Time time);

/// "1 block", "2 blocks".
std::string counted(std::uint64_t count, std::string_view noun);

/// Makes text from outside safe for a terminal: control characters and bytes that are not UTF-8 become \xNN.
std::string printable(std::string_view text);

/// `thread 4312 "prefetch"`, or only the id where there is no name.
std::string thread_label(int tid, std::string_view name);
inline std::string thread_label(const Culprit& culprit) { return thread_label(culprit.tid, culprit.thread_name); }

/// "timer.cpp:41", or "libtimer.so+0x1a2b" without debug information.
std::string location_of(const Frame& frame);

/// The function, with its class if it is a Python method.
std::string qualified_name(const Frame& frame);

/// "Model.forward model.py:12", without a function's arguments. Safe for a terminal.
std::string label_of(const Frame& frame);

/// Whether it has a source file, and that is not an installed library's.
bool is_own_source(const Frame& frame);

/// Whether it is only a name for what a framework was doing, such as an operation of the backward pass.
bool is_errand(const Frame& frame);

/// The frame that tells a person most: the innermost in the program's own source, else the innermost.
const Frame* best_frame(const std::vector<Frame>& native, const std::vector<Frame>& python);

/// The program's own line, and its caller: "get memory.cpp:12 < load main.cpp:80". Safe for a terminal.
std::string place_of(const Stack& stack);

/// The message, then indented lines for the cost, the stacks and the advice. No severity, and no final newline.
std::string describe(const Finding& finding);

/// Each chunk's total, used and free bytes, and its used and free blocks.
std::string describe_chunks(std::span<const pool::ChunkView> chunks);

/// A few lines for when the report itself cannot be kept.
std::string summarise(const Report& report);

}  // namespace corral::report
