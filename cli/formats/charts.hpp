// A device's memory as inline SVG.
#pragma once

#include "report/report.hpp"

namespace corral::cli {

/// Requested and reserved bytes over the run, with its phases and the moments when memory ran out.
std::string timeline_chart(const report::Report& report, const report::Device& device);

/// A bar for each of the largest chunks, all to one scale, divided into its blocks.
std::string chunk_chart(const report::Report& report, const report::Device& device);

}  // namespace corral::cli
