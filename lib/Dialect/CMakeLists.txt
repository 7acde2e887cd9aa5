add_subdirectory(GroupedMM)
add_subdirectory(Tile)
