# Each example is built by nvcc for a GPU, and by the C++ compiler for the simulator, as NAME-sim.
# Unoptimised, so that their stacks have every frame.
examples = []
foreach name, how : {
  'trainer': ['trainer.cpp', [], ['-lcuda']],
  'trainer-mended': ['trainer.cpp', ['-DMENDED'], ['-lcuda']],
  'allocation-loop': ['allocation_loop.cpp', [], []],
  'allocation-loop-shared': ['allocation_loop.cpp', [], ['-cudart', 'shared', '-Xlinker', '-rpath,' + cuda_root / 'lib64']],
  'mistakes': ['mistakes.cpp', [], []],
  'own-pool': ['own_pool.cpp', ['-I' + meson.project_source_root()], []],
  'staging-loop': ['staging_loop.cpp', [], []],
  'driver-api': ['driver_api.cpp', [], ['-cudart', 'none', '-x', 'c++', '-lcuda']],
}
  if catch2.found()
    examples += executable(name + '-sim', how[0],
      cpp_args: how[1] + ['-g', '-Wno-attributes'],
      dependencies: [name.endswith('shared') ? sim_runtime_shared : sim_runtime_static, sim_driver],
      override_options: ['optimization=0', 'unity=off'])
  endif
  if nvcc.found()
    examples += custom_target(name, input: how[0], output: name, depend_files: 'check.hpp', build_by_default: true,
      command: [nvcc, '-g', how[2].contains('c++') ? [] : ['-x', 'cu'], how[1], '@INPUT@', '-o', '@OUTPUT@',
                '-L' + cuda_root / 'lib64/stubs', how[2]])
  endif
endforeach
