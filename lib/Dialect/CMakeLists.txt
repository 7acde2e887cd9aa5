add_subdirectory(GroupedMM)
