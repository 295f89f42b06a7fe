scenario_programs += shared_module('xla_cuda_plugin', array_pool, name_prefix: '', dependencies: sim_runtime_shared)
