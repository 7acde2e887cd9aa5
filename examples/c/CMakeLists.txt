cmake_minimum_required(VERSION 3.22)
project(gg-example-c C)

find_package(gg 0.1 REQUIRED)

add_executable(compile-and-launch main.c)
target_link_libraries(compile-and-launch PRIVATE gg::gg)

add_executable(train-block train_block.c)
target_link_libraries(train-block PRIVATE gg::gg)
