report_library = static_library('report', 'access.cpp', 'advice.cpp', 'intent.cpp', 'json_reader.cpp', 'json_writer.cpp',
  'leaks.cpp', 'ledger.cpp', 'out_of_memory.cpp', 'rise.cpp', 'runtime_frames.cpp', 'start.cpp', 'strays.cpp', 'suppressions.cpp', 'survival.cpp',
  'text.cpp', 'upgrade.cpp', 'waits.cpp',
  dependencies: [pool, host, json], kwargs: library_options)
report = declare_dependency(link_with: report_library, dependencies: [pool, host])
