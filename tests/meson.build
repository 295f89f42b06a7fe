# For code that only drives tests: it is the compiler's time that counts there.
quick_to_build = ['optimization=0', 'debug=false', 'unity=on']
tsan_options = 'atexit_sleep_ms=0:suppressions="@0@"'.format(meson.current_source_dir() / 'tsan.supp')

# These compile corral again, so they run only when they are asked for.
add_test_setup('quick', exclude_suites: ['pip', 'slow'], is_default: true)

subdir('support')
subdir('sim')
subdir('programs')
subdir('unit')
subdir('preload')
subdir('cli')
subdir('bench')
