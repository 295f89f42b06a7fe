host_library = static_library('host', 'files.cpp', 'identity.cpp', 'memory.cpp', 'output_file.cpp',
  dependencies: settings,
  cpp_args: library_args,
  override_options: ['unity=on'],
  gnu_symbol_visibility: 'inlineshidden',
  pic: true)
host = declare_dependency(link_with: host_library, dependencies: settings)
