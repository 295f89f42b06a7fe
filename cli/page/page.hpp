// Pages: each is one file that fetches nothing. Its tables read without script, and its script draws the pictures.
#pragma once

#include "cli/formats/table.hpp"
#include "cli/job/job.hpp"

namespace corral::cli {

/// `unusable` names the files that should have been part of it.
std::string job_page(const Job& job, const std::vector<std::string>& unusable);

/// `changes` are the tables of `corral diff`.
std::string diff_page(const Job& before, const Job& after, std::span<const Table> changes);

}  // namespace corral::cli
