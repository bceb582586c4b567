find_package(doctest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER sources EXCLUDE REGEX "/tests/(compile_fail|fuzz|released)/")
add_executable(weft_tests ${sources})
target_include_directories(weft_tests PRIVATE .)
target_compile_definitions(weft_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_link_libraries(weft_tests PRIVATE weft::compiled weft::weft weft::placement weft::trace weft::cereal weft_development doctest::doctest)
target_precompile_headers(weft_tests PRIVATE support/harness.hpp)
set_source_files_properties(support/main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
# clang-tidy takes far longer over the same headers in each file than over one long file.
set_target_properties(weft_tests PROPERTIES UNITY_BUILD "${WEFT_UNITY_TESTS}" UNITY_BUILD_BATCH_SIZE 16
                      UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
if(NOT WEFT_SANITIZE)
  target_compile_options(weft_tests PRIVATE -O1) # the core has the build's own level
endif()

# add_suite(<suite> <layout> [options of weft_add_test]); a layout lists each process's endpoints.
function(add_suite suite layout)
  string(REPLACE "+" ";" counts ${layout})
  list(LENGTH counts processes)
  set(name ${suite}.${layout})
  foreach(variant TCP OPEN_MPI)
    if(variant IN_LIST ARGN)
      string(TOLOWER ${name}.${variant} name)
    endif()
  endforeach()
  weft_add_test(${name} ${ARGN} PROCESSES ${processes} ENVIRONMENT WEFT_TEST_LAYOUT=${layout}
                COMMAND $<TARGET_FILE:weft_tests> --test-suite=${suite})
endfunction()

# The same with simulated processes, which are on one host or on one each.
function(add_simulated_suite suite layout hosts)
  weft_add_test(${suite}.${layout}.simulated.${hosts} ENVIRONMENT WEFT_TEST_LAYOUT=${layout} WEFT_TEST_HOSTS=${hosts}
                COMMAND $<TARGET_FILE:weft_tests> --test-suite=${suite})
endfunction()

add_suite(alone 4)
add_suite(diagnosis 1)
add_suite(ranks 4)
add_suite(ranks 2+2)
add_simulated_suite(ranks 2+2 one)
add_simulated_suite(ranks 2+1 one_each)
if(WEFT_SANITIZE STREQUAL "thread")
  set_tests_properties(ranks.2+2 PROPERTIES DISABLED TRUE) # it cannot see into UCX or another process
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND NOT WEFT_SANITIZE STREQUAL "thread")
  add_executable(fuzz_decoders fuzz/decoders.cpp)
  target_compile_options(fuzz_decoders PRIVATE -fsanitize=fuzzer)
  target_link_options(fuzz_decoders PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz_decoders PRIVATE weft::local weft_development)
  weft_add_test(fuzz COMMAND $<TARGET_FILE:fuzz_decoders> -seed=1 -max_total_time=20 -max_len=400 -verbosity=0)
endif()
if(WEFT_SANITIZE)
  return()
endif()

foreach(layout 1+1+1+1 3+0+2 4+4)
  add_suite(ranks ${layout})
endforeach()
add_suite(ranks 2+2 TCP)
add_suite(ranks 1+2+1 TCP)
if(TARGET PkgConfig::WEFT_PMIX_CLIENT)
  add_suite(ranks 2+1 OPEN_MPI)
endif()
# With no more ranks than cores, threads spin and take short cuts that crowded ones never do.
add_suite(ranks 2)
add_suite(ranks 1+1)
add_suite(grid 16+16+16+16)
add_suite(huge 2)
add_suite(huge 1+1)
add_suite(resources 2)
add_suite(simulated 1)
add_suite(faults 1 LABELS noisy)
add_suite(soak 2+2 LABELS long TIMEOUT 900)
add_suite(long 1 LABELS noisy long TIMEOUT 3600)

# Header-only. It links no UCX, which shows that it needs none.
add_executable(weft_leanest_tests support/main.cpp support/harness.cpp support/simulated_job.cpp collectives/collectives.cpp collectives/groups.cpp
                                  messaging/point_to_point.cpp progress/endpoints.cpp)
target_include_directories(weft_leanest_tests PRIVATE .)
target_compile_definitions(weft_leanest_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS WEFT_TEST_LEANEST)
target_compile_options(weft_leanest_tests PRIVATE -O0)
target_link_libraries(weft_leanest_tests PRIVATE weft::local weft_development doctest::doctest)
set_target_properties(weft_leanest_tests PROPERTIES UNITY_BUILD ON EXPORT_COMPILE_COMMANDS OFF)
weft_add_test(leanest COMMAND $<TARGET_FILE:weft_leanest_tests> --test-suite=ranks,alone)

set(project ${CMAKE_CURRENT_SOURCE_DIR}/project)

# How jobs start and end: one program, alone and with each launcher's own MPI.
foreach(mpi none ${WEFT_MPIS})
  add_executable(launched_${mpi} bootstrap/launched/main.cpp)
  target_compile_options(launched_${mpi} PRIVATE -O0)
  target_link_libraries(launched_${mpi} PRIVATE weft::compiled weft_development)
  if(mpi IN_LIST WEFT_MPIS)
    target_link_libraries(launched_${mpi} PRIVATE weft_${mpi})
    target_compile_definitions(launched_${mpi} PRIVATE WEFT_TEST_MPI)
  endif()
  if(NOT mpi STREQUAL "mpich")
    set_target_properties(launched_${mpi} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
endforeach()
if(TARGET PkgConfig::WEFT_PMIX_CLIENT AND TARGET launched_mpich AND TARGET launched_ompi)
  set(launchers ${project}/launchers $<TARGET_FILE:launched_none>)
  weft_add_test(project.launchers.hydra COMMAND ${launchers} $<TARGET_FILE:launched_mpich> Hydra NoLauncher)
  weft_add_test(project.launchers.open_mpi COMMAND ${launchers} $<TARGET_FILE:launched_ompi> OpenMpi)
  weft_add_test(project.slurm.pmi2 LABELS long noisy
                COMMAND ${project}/slurm ${launchers} $<TARGET_FILE:launched_mpich> SlurmPmi2 SlurmWithoutProtocol)
  weft_add_test(project.slurm.pmix LABELS long noisy
                COMMAND ${project}/slurm ${launchers} $<TARGET_FILE:launched_ompi> SlurmPmix)
  set_tests_properties(project.slurm.pmi2 project.slurm.pmix PROPERTIES SKIP_RETURN_CODE 77)
endif()
weft_add_test(project.host_names COMMAND ${project}/host_names $<TARGET_FILE:launched_none>)
set_tests_properties(project.host_names PROPERTIES SKIP_RETURN_CODE 77)

weft_add_test(project.debugger COMMAND ${project}/debugger $<TARGET_FILE:weft_tests> --test-suite=debugged)
set_tests_properties(project.debugger PROPERTIES SKIP_RETURN_CODE 77)
weft_add_test(project.no_network COMMAND ${project}/no_network)
weft_add_test(project.layers COMMAND ${project}/layers)
weft_add_test(project.installed COMMAND ${project}/consume installed)
weft_add_test(project.fetched COMMAND ${project}/consume fetched)
weft_add_test(project.released TIMEOUT 900 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/released/check)
weft_add_test(project.aarch64 LABELS long TIMEOUT 1800 COMMAND ${project}/aarch64)
set_tests_properties(project.aarch64 PROPERTIES SKIP_RETURN_CODE 77)
weft_add_test(models COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/models/check)
weft_add_test(compile_fail COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compile_fail/check g++ -std=c++20 -I${PROJECT_SOURCE_DIR}/include)

# The code in the README and the manual.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
add_custom_command(OUTPUT documented.cpp COMMAND ${project}/documented_code documented.cpp
                   DEPENDS ${project}/documented_code ${pages})
add_library(documented_code OBJECT documented.cpp)
target_compile_options(documented_code PRIVATE -O0 -Wno-return-type) # main() is in a namespace there
target_link_libraries(documented_code PRIVATE weft::compiled weft::weft weft::placement weft::trace weft::cereal weft_mpich)
set_target_properties(documented_code PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

if(WEFT_BUILD_EXAMPLES)
  weft_add_test(project.many_hosts COMMAND ${project}/many_hosts $<TARGET_FILE:heat> $<TARGET_FILE:upc>)
  weft_add_test(project.cut_link LABELS noisy COMMAND ${project}/cut_link $<TARGET_FILE:heat>)
  set_tests_properties(project.many_hosts project.cut_link PROPERTIES SKIP_RETURN_CODE 77)
  weft_add_test(project.launches COMMAND ${project}/launches 20 $<TARGET_FILE:heat>)
  weft_add_test(project.launches.long LABELS long TIMEOUT 3600 COMMAND ${project}/launches 2000 $<TARGET_FILE:heat>)
endif()
