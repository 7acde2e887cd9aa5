# build/python/gg holds links to the sources and to the library, so it is never out of date.
set(package ${CMAKE_CURRENT_BINARY_DIR}/gg)
file(MAKE_DIRECTORY ${package}/lib)
file(GLOB entries RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/gg CONFIGURE_DEPENDS gg/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/gg/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libgg.so ${package}/lib/libgg.so SYMBOLIC)

# pip writes its own gg-bench. This one runs the Python on the PATH, with the package beside it.
file(COPY gg-bench DESTINATION ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

# The wheel's binary part. The programs find the library through their run path, ../lib.
set(wheel COMPONENT wheel EXCLUDE_FROM_ALL)
foreach(target gg gg-compile gg-opt gg-run)
  if(TARGET ${target})
    install(TARGETS ${target}
      RUNTIME DESTINATION gg/bin ${wheel} LIBRARY DESTINATION gg/lib ${wheel})
  endif()
endforeach()
# The notices of what the library holds besides LLVM, whose licence is gg's own.
foreach(linked libzstd-dev nlohmann-json3-dev zlib1g-dev)
  get_filename_component(notice /usr/share/doc/${linked}/copyright REALPATH)
  install(FILES ${notice} DESTINATION gg/licenses RENAME ${linked} OPTIONAL ${wheel})
endforeach()
