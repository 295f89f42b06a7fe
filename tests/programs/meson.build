parity_scenarios = files(
  'parity/allocation.cpp', 'parity/bystanders.cpp', 'parity/capture.cpp', 'parity/contexts.cpp', 'parity/families.cpp',
  'parity/ipc.cpp', 'parity/observe.cpp', 'parity/overruns.cpp', 'parity/pressure.cpp', 'parity/queries.cpp',
  'parity/churned.cpp', 'parity/random.cpp', 'parity/second_stream.cpp', 'parity/waiting.cpp')
ledger_scenarios = files('ledger/exhaustion.cpp', 'ledger/kinds.cpp', 'ledger/leaks.cpp', 'ledger/overflow.cpp')
step_verbs = files(
  'steps/accesses.cpp', 'steps/corral_calls.cpp', 'steps/devices.cpp', 'steps/memory.cpp', 'steps/pages.cpp',
  'steps/process.cpp', 'steps/script.cpp', 'steps/ucx.cpp', 'steps/work.cpp')

# Tests check source lines and callers in these programs' stacks.
scenario_args = ['-g', '-fno-optimize-sibling-calls']
scenario_library = static_library('scenarios', 'main.cpp', parity_scenarios, ledger_scenarios, step_verbs,
  meson.is_cross_build() ? 'emulated_exec.cpp' : [],
  cpp_args: scenario_args, include_directories: root, dependencies: [cuda_headers, threads, dl],
  override_options: ['unity=on'])

scenario_programs = []
foreach linkage, runtime : {'static': sim_runtime_static, 'shared': sim_runtime_shared}
  scenario_programs += executable('scenarios-sim-' + linkage, 'kernels_sim.cpp',
    cpp_args: scenario_args, include_directories: root, link_whole: scenario_library,
    dependencies: [runtime, sim_driver, threads, dl])
endforeach

c10 = shared_library('c10', 'libraries/c10.cpp', include_directories: root)
scenario_programs += [
  shared_module('c10_cuda', 'libraries/c10_cuda.cpp', include_directories: root, link_with: c10,
                dependencies: sim_runtime_shared),
  shared_module('c10_cuda-00000000', 'libraries/cpu_as_gpu.cpp', include_directories: root,
                dependencies: sim_runtime_shared),
  executable('scenarios-plain', 'main.cpp', 'plain/loading.cpp',
    cpp_args: scenario_args, include_directories: root, dependencies: [threads, dl]),
  shared_module('local-plugin', 'libraries/local_plugin.cpp', dependencies: dl),
  shared_module('other-preload', 'libraries/other_preload.cpp', dependencies: dl),
  shared_module('quota-preload', 'libraries/quota_preload.cpp', include_directories: root,
    dependencies: [cuda_headers, dl]),
  shared_module('step-frees', 'libraries/step_plugin.cpp', cpp_args: scenario_args + '-DLEAKS=false',
    dependencies: sim_runtime_shared),
  shared_module('step-leaks', 'libraries/step_plugin.cpp', cpp_args: scenario_args + '-DLEAKS=true',
    dependencies: sim_runtime_shared),
  shared_module('interrupting-malloc', 'libraries/interrupting_malloc.cpp'),
  shared_module('made-up-cgroup', 'libraries/made_up_cgroup.cpp'),
  shared_module('slow-fence', 'libraries/slow_fence.cpp', dependencies: [cuda_headers, dl]),
  shared_module('slow-module-walk', 'libraries/slow_module_walk.cpp', dependencies: dl),
  shared_module('slow-stderr', 'libraries/slow_stderr.cpp'),
  shared_module('thread-tracker', 'libraries/thread_tracker.cpp', dependencies: dl),
  shared_module('unwinding-counter', 'libraries/unwinding_counter.cpp', dependencies: dl),
  executable('twin-sites', 'twin_sites.cpp', cpp_args: scenario_args + '-fomit-frame-pointer',
    dependencies: sim_runtime_static),
  shared_module('driver-loader',
    custom_target('driver-loader-source', input: ['libraries/driver_loader.py', sim_driver_library], output: 'loader.cpp',
      command: ['python3', '@INPUT@', '@OUTPUT@']),
    link_args: '-Wl,-soname,libcuda.so.1', dependencies: dl),
  shared_module('code-loader', 'libraries/code_loader.cpp', dependencies: sim_driver),
  shared_module('nvidia-opencl', 'libraries/opencl_stand_in.cpp'),
  shared_module('cuda-plugin-sim', 'libraries/cuda_plugin.cpp',
    link_args: '-Wl,--exclude-libs,ALL', dependencies: sim_runtime_static),
]
if not sanitized and cpp.has_link_argument('-fsanitize=address')
  scenario_programs += executable('scenarios-sim-asan', 'kernels_sim.cpp',
    link_args: '-fsanitize=address', include_directories: root, link_whole: scenario_library,
    dependencies: [sim_runtime_static, sim_driver, threads, dl])
endif

if nvcc.found() and not get_option('gpu_programs').disabled()
  cuda_libraries = cuda_root / 'lib64'
  # -L and -l, since Meson would give a library named by its path an rpath, and the stub must never be loaded.
  gpu_driver = declare_dependency(link_args: ['-L' + cuda_libraries / 'stubs', '-lcuda'], dependencies: cuda_headers)
  gpu_runtime_static = declare_dependency(link_args: ['-L' + cuda_libraries, '-lcudart_static', '-lrt'],
    dependencies: [cuda_headers, threads, dl])
  gpu_runtime_shared = declare_dependency(
    link_args: ['-L' + cuda_libraries, '-lcudart', '-Wl,-rpath,' + cuda_libraries], dependencies: cuda_headers)

  gpu_kernels = custom_target('gpu-kernels', input: 'kernels.cu', output: 'kernels.o',
    depend_files: files('kernels.hpp'),
    command: [nvcc, '-std=c++17', '-O2', '-g', '-Xcompiler', '-fPIC,-fno-optimize-sibling-calls',
              '-I' + meson.project_source_root(), '-c', '@INPUT@', '-o', '@OUTPUT@'])
  foreach linkage, runtime : {'static': gpu_runtime_static, 'shared': gpu_runtime_shared}
    scenario_programs += executable('scenarios-gpu-' + linkage, gpu_kernels,
      link_whole: scenario_library, link_language: 'cpp', dependencies: [runtime, gpu_driver, threads, dl])
  endforeach
  scenario_programs += shared_module('cuda-plugin-gpu', 'libraries/cuda_plugin.cpp', dependencies: gpu_runtime_static)
endif

# These are known by their directories.
array_pool = files('libraries/array_pool.cpp')
subdir('cupy/cuda')
subdir('jax_plugins')
