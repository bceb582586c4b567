# A project outside weft's, which finds its MPI in both ways.
cmake_minimum_required(VERSION 3.25)
project(consumer C CXX)

find_package(MPI 5.0 REQUIRED COMPONENTS C)
add_executable(by_find_mpi ${EXAMPLE})
target_link_libraries(by_find_mpi PRIVATE MPI::MPI_C)

find_package(weft REQUIRED)
add_executable(by_target lending.cpp)
target_link_libraries(by_target PRIVATE weft::mpi_abi)
