# Built as one unit, so that the arena's small steps are inlined into the pool's hot calls. The shim takes the
# sources into its own unit, for the same reason.
pool_sources = files('arena.cpp', 'floor.cpp', 'history.cpp',
  'pool.cpp', 'pool_growth.cpp', 'pool_release.cpp', 'sites.cpp')
pool_library = static_library('pool', pool_sources, dependencies: base, kwargs: library_options)
pool = declare_dependency(link_with: pool_library, dependencies: base)
