# Built only for `ninja bench`, which scripts/bench asks for.
bare_cache = shared_library('bare_cache', 'bare_cache.cpp', include_directories: root,
  dependencies: [cuda_headers, dl], build_by_default: false)

if nvcc.found()
  rmm = meson.project_source_root() / '.deps/rmm/include'
  bench_programs = [bare_cache]
  foreach name : ['calls', 'kinds', 'large_sorts', 'thrust_loop']
    bench_programs += custom_target(name, input: name + '.cu', output: name,
      depend_files: ['launch_switch.hpp', 'profile.hpp', 'timing.hpp'],
      command: [nvcc, '-std=c++17', '-O2', '-w', '-arch=native', '-Wno-deprecated-gpu-targets', '-I' + meson.project_source_root(), '-I' + rmm,
                '-I' + meson.current_source_dir() / 'rmm_support', '-DFMT_HEADER_ONLY', '@INPUT@', '-o', '@OUTPUT@',
                '-L' + cuda_root / 'lib64/stubs', '-lcuda'])
  endforeach
  alias_target('bench', bench_programs, scenario_programs, shim, corral)
endif
