scenario_programs += shared_module('memory.cpython-0', array_pool, name_prefix: '', dependencies: sim_runtime_shared)
