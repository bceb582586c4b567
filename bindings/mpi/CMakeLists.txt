# weft's MPI: the library, mpi.h and the compiler wrappers, in lib/, include/ and bin/ of the build.
set(out ${PROJECT_BINARY_DIR})
set(installed_lib ${CMAKE_INSTALL_LIBDIR}/weft-mpi) # folders of their own, so as to shadow no other MPI
set(installed_include ${CMAKE_INSTALL_INCLUDEDIR}/weft-mpi)

# ---- The library. It holds weft's core, which C++ programs that link it share.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(weft_mpi_abi SHARED ${sources} $<TARGET_OBJECTS:weft_compiled>)
add_library(weft::mpi_abi ALIAS weft_mpi_abi)
set_target_properties(weft_mpi_abi PROPERTIES OUTPUT_NAME mpi_abi EXPORT_NAME mpi_abi SOVERSION 1 CXX_EXTENSIONS OFF
                      LIBRARY_OUTPUT_DIRECTORY ${out}/lib LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map
                      INSTALL_RPATH_USE_LINK_PATH ON)
target_include_directories(weft_mpi_abi PRIVATE src PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                           $<INSTALL_INTERFACE:${installed_include}>)
target_compile_definitions(weft_mpi_abi PUBLIC WEFT_SEPARATE_COMPILATION PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_mpi_abi PUBLIC weft_headers
                      PRIVATE $<BUILD_INTERFACE:weft::core> $<BUILD_INTERFACE:$<TARGET_NAME_IF_EXISTS:weft_development>>)
target_precompile_headers(weft_mpi_abi PRIVATE src/rank_state.hpp src/buffer.hpp)
# No call within the library goes through a table, and none is needed to find a thread's state.
target_compile_options(weft_mpi_abi PRIVATE -ftls-model=initial-exec -fno-semantic-interposition -fno-plt)
target_link_options(weft_mpi_abi PRIVATE LINKER:-Bsymbolic-functions,-z,nodelete
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map")
if(NOT WEFT_SANITIZE)
  target_link_options(weft_mpi_abi PRIVATE LINKER:-z,defs)
endif()

file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} include/*.h)
foreach(header IN LISTS headers)
  configure_file(${header} ${out}/${header} COPYONLY)
endforeach()

# ---- The part that the wrappers link into each program

execute_process(COMMAND ${CMAKE_CXX_COMPILER} "-###" -xc++ /dev/null ERROR_VARIABLE link_command)
if(NOT link_command MATCHES "-dynamic-linker\"? \"?([^\" ]+)")
  message(FATAL_ERROR "The compiler does not tell which loader its programs use")
endif()
set_source_files_properties(program/main.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_MPI_INTERPRETER="${CMAKE_MATCH_1}"
                            COMPILE_OPTIONS "-fno-asynchronous-unwind-tables;-fno-unwind-tables")

# add_program_part(<name> <source>...) makes lib/<name>.o.
function(add_program_part name)
  add_library(${name} OBJECT ${ARGN})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF)
  target_compile_features(${name} PRIVATE cxx_std_20)
  # The C library's headers must not define the functions that it replaces.
  target_compile_options(${name} PRIVATE -Wall -Wextra -fno-exceptions -fno-builtin -fno-inline -U_FORTIFY_SOURCE)
  add_custom_command(OUTPUT ${out}/lib/${name}.o DEPENDS ${name} $<TARGET_OBJECTS:${name}> COMMAND_EXPAND_LISTS VERBATIM
                     COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib $<TARGET_OBJECTS:${name}> -o ${out}/lib/${name}.o)
  install(FILES ${out}/lib/${name}.o DESTINATION ${installed_lib})
endfunction()

add_program_part(weft_program program/main.cpp program/copy.cpp program/hidden_state.cpp program/options.cpp
                 program/streams.cpp)
add_program_part(weft_iostreams program/iostreams.cpp)

add_library(weft_start_sanitizer SHARED program/start_sanitizer.cpp)
set_target_properties(weft_start_sanitizer PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${out}/lib)
target_link_options(weft_start_sanitizer PRIVATE LINKER:-z,initfirst)
install(TARGETS weft_start_sanitizer LIBRARY DESTINATION ${installed_lib})

add_custom_target(weft_mpi ALL DEPENDS weft_mpi_abi weft_start_sanitizer ${out}/lib/weft_program.o ${out}/lib/weft_iostreams.o)

# ---- The wrappers. They find the rest from where they are.

function(add_wrapper name variable compiler parts)
  set(lib ../lib)
  set(include ../include)
  configure_file(wrapper.in ${out}/bin/${name} @ONLY)
  foreach(folder lib include)
    cmake_path(ABSOLUTE_PATH installed_${folder} BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE ${folder})
    cmake_path(RELATIVE_PATH ${folder} BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR})
  endforeach()
  configure_file(wrapper.in installed/${name} @ONLY)
  install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/installed/${name} TYPE BIN)
endfunction()

add_wrapper(weft-mpicc WEFT_CC cc weft_program.o)
add_wrapper(weft-mpicxx WEFT_CXX c++ "weft_program.o weft_iostreams.o")

install(TARGETS weft_mpi_abi EXPORT weft-mpi LIBRARY DESTINATION ${installed_lib})
install(EXPORT weft-mpi NAMESPACE weft:: DESTINATION ${package_dir})
install(DIRECTORY include/ DESTINATION ${installed_include})

if(WEFT_BUILD_TESTS)
  add_subdirectory(tests)
endif()
