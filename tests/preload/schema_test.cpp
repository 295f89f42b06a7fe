// Real reports, with every optional part among them, follow docs/report.schema.json.

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

const char* const validate = R"(
import json, sys, jsonschema
schema = json.load(open(sys.argv[1]))
validator = jsonschema.validators.validator_for(schema)
validator.check_schema(schema)
for path in sys.argv[2:]:
    for error in validator(schema).iter_errors(json.load(open(path, encoding="utf-8"))):
        print(path, *error.absolute_path, error.message[:200])
)";

/// Empty if there is none. The distribution's packages are for its own Python, which may not be first on the path.
std::string python_with_jsonschema() {
  for (const char* python : {"/usr/bin/python3", "python3"}) {
    if (support::on_path(python) && support::run({{python, "-c", "import jsonschema"}}).status == 0) return python;
  }
  return "";
}

std::vector<Command> varied_programs() {
  std::vector<Command> commands{
      steps("work"),
      steps("malloc=1K malloc=4M malloc=100M pinned=1K managed=1K malloc-async=1K event mark=\xff write-report vanish"),
      steps("repeat=5 { malloc=1G free } malloc=1K busy { free-async write-report vanish }",
            {{"CORRAL_FREE", "fence"}}),
      steps("malloc=1K malloc=1K export try-free try-free try-free=8 pinned=1K", {{"CORRAL_POOL_HOST", "on"}}),
      steps("malloc=60M try-malloc=60M try-malloc=1000G", {{"CORRAL_LIMIT", "100M"}, {"CORRAL_STACKS", "all"}}),
      steps("malloc=1K reset malloc=1K", {{"CORRAL_POOL", "off"}, {"CORRAL_STACKS", "off"}}),
      steps("create-context work thread=\xff { malloc=1K }", {{"RANK", "3"}, {"LOCAL_RANK", "1"}}),
      steps("create-context work thread { event }", {{"CORRAL_STRAY", "fix"}}),
      steps("repeat=40 { malloc=1M work sleep-ms=4 } try-malloc=1000G vanish"),
      steps("malloc-async=600M free-async malloc=60% malloc=300M malloc=300M malloc=300M",
            {{"CORRAL_GPU_SIZE", "2G"}, {"CORRAL_OOM", "spill"}}),
      preloaded({scenarios(), "ledger/every-kind"}),
  };
  if (on_gpu()) return commands;
  commands.push_back(steps("pinned=1K set=1 work repeat=300 { thread { event } }"));
  commands.push_back(steps("guard=1 { work } set=2 work", {{"CORRAL_DEVICES", "1"}, {"CUDA_SIM_DEVICES", "3"}}));
  commands.push_back(steps("load=" + test_program("libnvidia-opencl.so") + " work",
                           {{"CUDA_SIM_FOREIGN", "0"}, {"CUDA_VISIBLE_DEVICES", "1"}}));
  return commands;
}

TEST_CASE("reports of all kinds are valid against the schema", "[schema][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string python = python_with_jsonschema();
  if (skipped(python.empty(), "no Python with jsonschema")) return;

  const Scratch reports;
  Strings arguments{python, "-c", validate, support::in_source("docs/report.schema.json")};
  for (const Run& run : launch_all(varied_programs())) {
    INFO(run.description);
    CHECK(run.status == 0);
    CHECK(run.reports().size() == 1);
    for (const auto& [name, text] : run.files) {
      if (name.ends_with(".json")) arguments.push_back(reports.write(name, text));
    }
  }
  CHECK(succeed({arguments}).out == nothing);
}

}  // namespace
}  // namespace preload
