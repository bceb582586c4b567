# For weft's own programs: warnings, sanitizers, and launching them as tests.
set(WEFT_SANITIZE "" CACHE STRING "The value of -fsanitize= for weft's own programs")
set(CMAKE_CXX_EXTENSIONS OFF)

add_library(weft_development INTERFACE)
target_compile_options(weft_development INTERFACE -Wall -Wextra -Wpedantic)
if(WEFT_SANITIZE)
  target_compile_options(weft_development INTERFACE -fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all)
  # Clang 14 cannot compile a coroutine with this check.
  target_compile_options(weft_development INTERFACE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  target_link_options(weft_development INTERFACE -fsanitize=${WEFT_SANITIZE})
  target_compile_definitions(weft_development INTERFACE WEFT_SANITIZED)
endif()

target_link_libraries(weft_compiled PRIVATE weft_development)
set_target_properties(weft_compiled PROPERTIES CXX_EXTENSIONS OFF)

find_program(WEFT_HYDRA NAMES mpiexec.hydra)
find_program(WEFT_OPEN_MPI NAMES mpirun.openmpi orterun prterun)

# Both MPIs side by side, which find_package(MPI) cannot do.
set(WEFT_MPIS)
if(PkgConfig_FOUND)
  foreach(mpi mpich ompi)
    pkg_check_modules(WEFT_${mpi} QUIET IMPORTED_TARGET ${mpi})
    if(WEFT_${mpi}_FOUND)
      list(APPEND WEFT_MPIS ${mpi})
      add_library(weft_${mpi} INTERFACE)
      target_include_directories(weft_${mpi} SYSTEM INTERFACE ${WEFT_${mpi}_INCLUDE_DIRS})
      target_link_libraries(weft_${mpi} INTERFACE ${WEFT_${mpi}_LINK_LIBRARIES})
      target_compile_definitions(weft_${mpi} INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
    endif()
  endforeach()
endif()

# weft_add_test(<name> [PROCESSES n] [TCP] [OPEN_MPI] [TIMEOUT s] [LABELS ...] [ENVIRONMENT ...] COMMAND ...)
function(weft_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "TCP;OPEN_MPI" "PROCESSES;TIMEOUT" "LABELS;ENVIRONMENT;COMMAND")
  set(launcher)
  if(test_OPEN_MPI)
    set(launcher ${WEFT_OPEN_MPI} --allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo
                 --mca btl self,vader --mca pml ob1 -n ${test_PROCESSES})
  elseif(test_PROCESSES GREATER 1)
    set(launcher ${WEFT_HYDRA} -launcher fork -hosts 127.0.0.1 -iface lo -n ${test_PROCESSES})
  endif()
  if(test_TCP)
    list(APPEND test_ENVIRONMENT UCX_TLS=tcp,self)
  endif()
  if(NOT test_TIMEOUT)
    set(test_TIMEOUT 480)
  endif()
  # Left to itself, UCX takes over signals and hooks the allocator, which the sanitizers cannot bear.
  list(APPEND test_ENVIRONMENT UCX_NET_DEVICES=lo UCX_DEBUG_SIGNO=0 UCX_HANDLE_ERRORS=none UCX_MEM_EVENTS=n)
  # hwloc's plug-ins probe displays and accelerators, and leak.
  list(APPEND test_ENVIRONMENT HWLOC_PLUGINS_PATH=${CMAKE_CURRENT_BINARY_DIR}/no-plugins)
  add_test(NAME ${name} COMMAND ${launcher} ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${test_TIMEOUT} LABELS "${test_LABELS}"
                                          ENVIRONMENT "${test_ENVIRONMENT}")
  if(NOT "noisy" IN_LIST test_LABELS)
    set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "UCX +(WARN|ERROR);test cases: +0 ")
  endif()
endfunction()
