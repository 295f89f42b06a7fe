// What would lower a job's peak, worked out from its own roles. docs/peak.md has the rules.
#pragma once

#include "cli/job/ledgers.hpp"

namespace corral::cli {

struct Saving {
  std::string_view change;  ///< A fixed name, for scripts.
  Bytes bytes = 0;          ///< An estimate, for this change alone.
  std::string advice;
};

/// The largest first, and none that saves under a twentieth of the peak.
std::vector<Saving> savings_of(const DeviceLedger& one);

/// How many times its batch would fit on the GPU, if the job tells. What the program makes outside the model may be
/// the batch itself, or a whole data set. With `inputs_grow`, the answer is the safe one.
std::optional<double> batches_that_fit(const DeviceLedger& one, bool inputs_grow = true);

std::vector<std::string> saving_sentences(const DeviceLedger& one, std::size_t most);

/// Empty where the job does not tell.
std::string batch_sentence(const DeviceLedger& one);

}  // namespace corral::cli
