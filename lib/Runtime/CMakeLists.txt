gg_library(GGOffsets Offsets.cpp)
