# The Kokkos examples, against the Kokkos in Kokkos_ROOT, or else Debian's.
cmake_minimum_required(VERSION 3.16)
set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "")
project(examples CXX)

find_library(DEBIAN_KOKKOS trilinos_kokkoscore)
if(DEBIAN_KOKKOS AND NOT Kokkos_ROOT AND NOT DEFINED ENV{Kokkos_ROOT})
  # Its own CMake package names a folder that does not exist.
  set(CMAKE_CXX_STANDARD 14)
  include_directories(SYSTEM /usr/include/trilinos)
  link_libraries(${DEBIAN_KOKKOS} ${CMAKE_DL_LIBS})
else()
  find_package(Kokkos REQUIRED)
  link_libraries(Kokkos::kokkos)
endif()

foreach(example cooling heat spoiled)
  add_executable(${example} ${example}.cpp)
endforeach()
