# A parent that takes normops as a subproject, and links all of it into a shared library of its own.
# subprojects/normops gets include, src and, as its meson.build, normops.build.
project('parent', 'c')

normops = subproject('normops').get_variable('normops_dep')
executable('client', 'client.c', dependencies: normops)
shared_library('engine', dependencies: normops.as_link_whole())
