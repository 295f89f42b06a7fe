// Bringing a report that an earlier corral wrote to today's form, once, so that no view knows of versions.
#pragma once

#include "report/report.hpp"

namespace corral::report {

/// Adds what is missing, and changes nothing that is there.
void upgrade(Report& report);

}  // namespace corral::report
