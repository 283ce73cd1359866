# The freestanding tracer, compiled with your own toolchain and flags:
#
#     add_subdirectory(path/to/crates/hvtrace-c hvtrace)
#     target_link_libraries(image PRIVATE hvtrace::freestanding)
cmake_minimum_required(VERSION 3.16)
project(hvtrace C)

option(HVTRACE_OFF "Compile tracing out" OFF)

add_library(hvtrace-freestanding STATIC freestanding/hvtrace.c)
add_library(hvtrace::freestanding ALIAS hvtrace-freestanding)
target_include_directories(hvtrace-freestanding PUBLIC include)
target_compile_features(hvtrace-freestanding PUBLIC c_std_99)
target_compile_options(hvtrace-freestanding PRIVATE $<$<C_COMPILER_ID:GNU,Clang>:-ffreestanding>)
if(HVTRACE_OFF)
  target_compile_definitions(hvtrace-freestanding PUBLIC HVTRACE_OFF)
endif()
