# Kokkos must be shared, or static and built with -DCMAKE_POSITION_INDEPENDENT_CODE=ON.
cmake_minimum_required(VERSION 3.18)
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
project(summation CXX)
find_package(Kokkos REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
Python_add_library(summation MODULE summation.cpp)
target_link_libraries(summation PRIVATE Kokkos::kokkos)
