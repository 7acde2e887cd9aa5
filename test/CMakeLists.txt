find_program(GG_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

add_custom_target(check-gg-lit COMMAND ${GG_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR} USES_TERMINAL)
add_dependencies(check-gg-lit gg-programs gg-runtime)

add_subdirectory(Unit)
add_subdirectory(Fuzz)
