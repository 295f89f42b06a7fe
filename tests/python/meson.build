python_needs = [corral, shim, examples, scenario_programs, sim_driver_library, sim_runtime_library, sim_nvml_library]
python_env = {'TEST_BUILD': meson.project_build_root(), 'TEST_TOOLKIT': cuda_root,
              'TEST_SANITIZED': sanitized ? '1' : ''}
run_pytest = [files('run_pytest.py')]

test('python', find_program('python3'), args: run_pytest + files('package_test.py', 'reading_test.py', 'plugin_test.py',
                                                                 'markers_test.py', 'deepbind_test.py',
                                                                 'arrays_test.py', 'manual_test.py'),
  suite: 'sim', protocol: 'tap', timeout: 600, priority: 1, depends: python_needs, env: python_env)
test('roles-and-page', find_program('python3'), args: run_pytest + files('roles_test.py', 'page_test.py'),
  suite: 'sim', protocol: 'tap', timeout: 1200, priority: 1, depends: python_needs, env: python_env)
test('roles-on-gpu', find_program('python3'), args: run_pytest + files('roles_test.py'),
  suite: 'gpu', protocol: 'tap', timeout: 1800, is_parallel: false, depends: [corral, shim],
  env: python_env + {'TEST_PLATFORM': 'gpu'})
test('pip', find_program('python3'), args: run_pytest + files('pip_test.py'),
  suite: 'pip', protocol: 'tap', timeout: 1800, depends: [python_needs, preload_tests], env: python_env)
test('pytest-on-gpu', find_program('python3'), args: run_pytest + files('../gpu/pytest_test.py',
  '../gpu/frameworks_arrays_test.py', 'manual_test.py'),
  suite: 'gpu', protocol: 'tap', timeout: 600, is_parallel: false, depends: [corral, shim, examples],
  env: python_env + {'TEST_PLATFORM': 'gpu'})
