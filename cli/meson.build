ncurses = dependency('ncursesw', required: get_option('ncurses'), include_type: 'system')
has_ncurses = '-DCORRAL_HAS_NCURSES=@0@'.format(ncurses.found().to_int())
# Apart from the rest, since curses.h has macros with everyday names.
screen = not ncurses.found() ? [] : declare_dependency(
  link_with: static_library('screen', 'top/screen.cpp', cpp_args: library_args, dependencies: [settings, ncurses]))

subdir('page')

# Each of these two is built as one unit, so that the large headers under it are compiled once.
verbs_library = static_library('verbs',
  'console.cpp', 'output.cpp', 'progress.cpp',
  'formats/job_text.cpp', 'formats/line_formats.cpp',
  'formats/perfetto.cpp', 'formats/prometheus.cpp', 'formats/pytorch.cpp', 'formats/table.cpp',
  'input/csv.cpp', 'input/report_files.cpp', 'input/trace.cpp', 'input/trace_rows.cpp',
  'job/job.cpp', 'job/holders.cpp', 'job/ledgers.cpp', 'job/savings.cpp', 'job/sentences.cpp',
  'job/tables.cpp', 'job/vitals.cpp',
  'launch/child.cpp', 'launch/descendants.cpp', 'launch/group_witness.cpp', 'launch/own_reports.cpp',
  'launch/preload.cpp', 'launch/process_title.cpp',
  'page/diff_page.cpp', 'page/drawings.cpp', 'page/job_page.cpp', 'page/markup.cpp', 'page/process_sections.cpp',
  'replay/replay.cpp',
  'top/growth.cpp', 'top/panes.cpp', 'top/view.cpp', 'top/watch.cpp',
  'verbs/check.cpp', 'verbs/diff.cpp', 'verbs/doctor.cpp', 'verbs/export.cpp', 'verbs/html.cpp', 'verbs/probe.cpp',
  'verbs/replay.cpp', 'verbs/run.cpp', 'verbs/summary.cpp', 'verbs/top.cpp',
  cpp_args: library_args + [has_ncurses,
                            '-DCORRAL_BINDIR="@0@"'.format(get_option('prefix') / get_option('bindir')),
                            '-DCORRAL_LIBDIR="@0@"'.format(get_option('prefix') / get_option('libdir'))],
  dependencies: [settings, json, cuda_headers, screen],
  override_options: ['unity=on'])
verbs = declare_dependency(link_with: verbs_library, dependencies: [settings, dl, threads])

# Not built with less optimisation than the rest: its copies of std::string's functions are the ones that get linked.
corral = executable('corral', 'command_line.cpp', 'install/completion.cpp', 'install/manual.cpp', 'main.cpp',
  dependencies: [verbs, dependency('CLI11', include_type: 'system')],
  override_options: ['unity=on', 'debug=false'],
  install: true)

subdir('install')
