function(add_benchmark name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE weft_development ${ARGN})
  target_compile_features(${name} PRIVATE cxx_std_20)
endfunction()

add_benchmark(weft_peer weft_peer.cpp weft::core)
add_benchmark(weft_file_peer weft_file_peer.cpp weft::compiled)
add_benchmark(features features.cpp weft::compiled weft::weft)
add_benchmark(scaling scaling.cpp weft::compiled)
add_benchmark(give give.cpp weft::compiled)
add_benchmark(partitioned_weft partitioned_weft.cpp weft::compiled)
add_benchmark(sort_weft sort_weft.cpp weft::compiled)
add_benchmark(profile_cost profile_cost.cpp weft::core)
set_target_properties(profile_cost PROPERTIES EXCLUDE_FROM_ALL TRUE) # `compare profiles` builds it, once for each

foreach(mpi IN LISTS WEFT_MPIS)
  add_benchmark(mpi_peer_${mpi} mpi_peer.cpp weft_${mpi} Threads::Threads)
  add_benchmark(sort_${mpi} sort_mpi.cpp weft_${mpi})
  add_benchmark(mpi_file_peer_${mpi} mpi_file_peer.cpp weft_${mpi})
endforeach()

if(TARGET weft_mpich AND WEFT_mpich_VERSION VERSION_GREATER_EQUAL 4)
  add_benchmark(partitioned_mpich partitioned_mpi.cpp weft_mpich Threads::Threads)
endif()

if(TARGET weft::mpi_abi)
  add_benchmark(mpi_peer_weft mpi_peer.cpp weft::mpi_abi)
  target_compile_options(mpi_peer_weft PRIVATE -fPIC)
  set_target_properties(mpi_peer_weft PROPERTIES CXX_LINKER_LAUNCHER "${PROJECT_BINARY_DIR}/bin/weft-mpicxx;--compiler"
                                                 EXPORT_COMPILE_COMMANDS OFF)
  add_dependencies(mpi_peer_weft weft_mpi)
endif()

# Any other MPI, by its compiler wrapper.
if(DEFINED ENV{MPICXX})
  set(MPI_CXX_COMPILER $ENV{MPICXX})
  find_package(MPI REQUIRED COMPONENTS CXX)
  add_benchmark(mpi_peer_own mpi_peer.cpp MPI::MPI_CXX Threads::Threads)
  add_benchmark(mpi_file_peer_own mpi_file_peer.cpp MPI::MPI_CXX)
endif()

find_library(WEFT_OSHMEM_LIBRARY oshmem HINTS ${WEFT_ompi_LIBRARY_DIRS})
if(WEFT_OSHMEM_LIBRARY AND TARGET weft_ompi)
  add_benchmark(shmem_peer shmem_peer.cpp weft_ompi ${WEFT_OSHMEM_LIBRARY})
endif()
