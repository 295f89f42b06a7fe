subdir('sim')
subdir('programs')
