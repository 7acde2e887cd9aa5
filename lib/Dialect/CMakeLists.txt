add_subdirectory(GroupedMM)
add_subdirectory(GroupedMM/Elementwise)
add_subdirectory(GroupedMM/Folding)
add_subdirectory(Tile)
