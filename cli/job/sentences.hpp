// What is said about a job, in the same words on a terminal and on a page. None of it is escaped for either.
#pragma once

#include "cli/job/job.hpp"

namespace corral::cli {

/// "rank 3", or "node7:4300" without a rank.
std::string process_label(const report::Process& process);

/// "ranks 1-7", or the first few labels.
std::string process_list(const Processes& processes);

/// "GPU-5b1e09c2 on node7".
std::string gpu_label(const GpuKey& key);

/// "Timer::init(), timer.cpp:41"; empty for null.
std::string site_label(const report::Frame* frame);

/// The command, who ran it, and for how long.
std::string headline(const Job& job);

/// "1 error, 2 notes", or "No findings".
std::string tally(const Job& job);

/// For each GPU, how many ranks this cause has put there and at what cost. Nothing for a job of one process.
std::vector<std::string> spread_of(const Cause& cause, const Job& job);

/// GPUs that are held by processes which work elsewhere.
std::vector<std::string> bystander_sentences(const Job& job);

/// The pools' health and advice. A job's pools are counted by verdict.
std::vector<std::string> health_sentences(const Job& job);

/// Why the reports may not be the whole truth.
std::vector<std::string> caveats(const Job& job);

/// The same for a reader who sees which processes run, and on what GPUs.
std::vector<std::string> standing_caveats(const Job& job);

/// With the place of its call, unless it names that already.
std::string message_with_place(const report::Finding& finding);

/// Other than through a framework's cache, and for the little that libraries take beside one.
bool uses_cuda_malloc(const report::Device& device);

/// Whether the pool had any part in what happened there.
bool is_worth_a_remark(const report::Device& device);

}  // namespace corral::cli
