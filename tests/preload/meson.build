# Each group is a file NAME_test.cpp, whose tests have the tag [NAME]. The slowest come first.
preload_groups = ['parity', 'scale', 'survival', 'rescue', 'spill',
                  'strays', 'findings', 'ledger', 'leaks', 'out_of_memory',
                  'guard', 'tensors', 'waits', 'advice', 'hosts', 'policy', 'remedies', 'statistics',
                  'reuse', 'kinds', 'single_stream', 'attribution', 'doors', 'sealing', 'schema', 'on_demand',
                  'files', 'call_sites', 'pools', 'history']

preload_sources = ['launch.cpp', 'platform.cpp', 'report.cpp', 'stand_in.cpp']
foreach group : preload_groups
  preload_sources += group + '_test.cpp'
endforeach
preload_tests = executable('preload-tests', preload_sources,
  dependencies: [support, json], override_options: quick_to_build)
preload_needs = [shim, scenario_programs, sim_driver_library, sim_runtime_library, sim_nvml_library]
alias_target('preload-programs', preload_needs)

foreach group : preload_groups
  test(group, preload_tests, args: '[@0@]'.format(group), suite: 'sim', protocol: 'tap', timeout: 600,
    depends: preload_needs, env: {'LD_LIBRARY_PATH': sim_dir, 'TSAN_OPTIONS': tsan_options})
endforeach

# Tests tagged [gpu] run on a real GPU too; those with no other tag, only there.
test('preload-gpu', preload_tests, args: '[gpu]', suite: 'gpu', protocol: 'tap', timeout: 1800, is_parallel: false,
  depends: preload_needs, env: {'TEST_PLATFORM': 'gpu'})

test('entry-points', find_program('python3'), suite: 'sim', protocol: 'tap', depends: shim,
  args: [files('entry_points.py', 'unhooked.txt'), shim.full_path(), cuda_root / 'include'])
