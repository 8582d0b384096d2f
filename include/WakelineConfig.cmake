# find_package(Wakeline) gives the target Wakeline::wakeline, for wakeline.h. There is no library to link.
# A Fortran program adds Wakeline_FORTRAN_MODULE to its sources.
get_filename_component(_wakeline_include "${CMAKE_CURRENT_LIST_DIR}/../../../include" ABSOLUTE)
set(Wakeline_FORTRAN_MODULE "${_wakeline_include}/wakeline.f90")
if(NOT TARGET Wakeline::wakeline)
  add_library(Wakeline::wakeline INTERFACE IMPORTED)
  set_target_properties(Wakeline::wakeline PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_wakeline_include}"
    INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS}")
endif()
unset(_wakeline_include)
