cmake_minimum_required(VERSION 3.25)
project(released CXX)

find_package(weft 0.1 REQUIRED)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED) # after weft, which the manual allows
add_compile_options(-O0 -Wall -Wextra -Werror)

add_library(library SHARED library.cpp)
target_link_libraries(library PRIVATE weft::core)
target_link_options(library PRIVATE -Wl,-z,defs)

add_executable(calls core.cpp on_top.cpp)
target_link_libraries(calls PRIVATE weft::weft library)

add_executable(profiles profiles.cpp)
target_link_libraries(profiles PRIVATE weft::local)
target_link_options(profiles PRIVATE -Wl,--no-as-needed) # so that ldd shows all that the target names

add_executable(placement placement.cpp)
target_link_libraries(placement PRIVATE weft::placement)

add_executable(traced_mpi traced_mpi.cpp)
target_link_libraries(traced_mpi PRIVATE weft::mpi weft::trace)

add_library(refused OBJECT EXCLUDE_FROM_ALL refused.cpp)
target_link_libraries(refused PRIVATE weft::local)

# declares(<unit> <header> <names>...) adds the header to a unit, and then uses the names. A unit for each header
# would be slow, so most share one, where each comes before those that include it.
function(declares unit header)
  list(JOIN ARGN ", weft::" uses)
  set(${unit} "${${unit}}#include <weft/${header}.hpp>\nnamespace ${unit} { using weft::${uses}; }\n" PARENT_SCOPE)
endfunction()
declares(reducer collectives/reducer min max reproducible reduction)
declares(schedule collectives/schedule schedule)
declares(bootstrap bootstrap/bootstrap bootstrap)
declares(rest status status any_source any_tag no_rank)
declares(rest profile default_profile thread_level progress_level null_observer profile)
declares(rest observer observer observed_operation operation_kind transport)
declares(rest error error errc error_category make_error_code)
declares(rest binding binding)
declares(rest buffer element buffer writable lasting contiguous_buffer same_elements)
declares(rest layout strided subarray indexed shape lay_out layout_view strided_view layout_range)
declares(rest subscription subscription message_handler)
declares(rest request request wait_all wait_any)
declares(rest this_thread event make_request this_thread::progress this_thread::progress_until)
declares(rest agent_group agent_group)
declares(rest comm comm basic_comm output_for lasting_output_for reduces)
declares(rest endpoint endpoint basic_endpoint)
declares(rest agent agent basic_agent)
declares(rest endpoint_set endpoint_set basic_endpoint_set options location)
declares(rest cartesian cartesian basic_cartesian balanced_dims grid_order)
declares(rest window window window_buffer atomic_word accumulates)
declares(rest counters counting_profile counters traffic traffic_table)
declares(rest executor executor executor_scope async_send async_recv async_wait)
add_library(headers OBJECT)
target_link_libraries(headers PRIVATE weft::weft)
foreach(unit reducer schedule bootstrap rest)
  file(CONFIGURE OUTPUT ${unit}.cpp CONTENT "${${unit}}")
  target_sources(headers PRIVATE ${PROJECT_BINARY_DIR}/${unit}.cpp)
endforeach()
