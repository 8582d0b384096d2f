# Builds the one Kokkos program that SOURCE names, against the Kokkos in Kokkos_ROOT.
cmake_minimum_required(VERSION 3.16)
set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "")
project(program CXX)
find_package(Kokkos REQUIRED)
get_filename_component(name "${SOURCE}" NAME_WE)
add_executable(${name} "${SOURCE}")
target_include_directories(${name} PRIVATE ../../include)
target_link_libraries(${name} Kokkos::kokkos)
