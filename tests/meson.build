# For code that only drives tests: it is the compiler's time that counts there.
quick_to_build = ['optimization=0', 'debug=false', 'unity=on']

subdir('support')
subdir('sim')
subdir('programs')
subdir('unit')
subdir('preload')
subdir('cli')
subdir('bench')
