add_subdirectory(Dialect)
add_subdirectory(Emulator)
add_subdirectory(Runtime)
add_subdirectory(Target)
