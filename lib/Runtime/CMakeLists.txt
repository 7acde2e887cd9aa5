find_package(nlohmann_json 3.10 REQUIRED)

gg_library(GGOffsets Offsets.cpp)

gg_library(GGLaunchPlan LaunchPlan.cpp)
target_link_libraries(GGLaunchPlan PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
