# build/python/gg holds links to the sources and to the library, so it is never out of date.
set(package ${CMAKE_CURRENT_BINARY_DIR}/gg)
file(MAKE_DIRECTORY ${package}/lib)
file(GLOB entries RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/gg CONFIGURE_DEPENDS gg/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/gg/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libgg.so ${package}/lib/libgg.so SYMBOLIC)
