host_library = static_library('host', 'files.cpp', 'identity.cpp', 'memory.cpp', 'output_file.cpp',
  dependencies: [base, fmt, json], kwargs: library_options)
host = declare_dependency(link_with: host_library, dependencies: [base, fmt])
