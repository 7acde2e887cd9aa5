add_subdirectory(Runtime)
add_subdirectory(Target)
add_subdirectory(Dialect)
