# The targets that users link. They are made where they are used, from whatever is found there.
function(weft_add_target name)
  add_library(weft::${name} INTERFACE IMPORTED GLOBAL)
  target_link_libraries(weft::${name} INTERFACE ${ARGN})
endfunction()

weft_add_target(local weft::headers Threads::Threads ${CMAKE_DL_LIBS}) # for profiles without `network`
target_include_directories(weft::local INTERFACE ${WEFT_UCX_INCLUDE_DIR})

weft_add_target(core weft::local ${WEFT_UCP_LIBRARY} ${WEFT_UCS_LIBRARY})
if(TARGET PkgConfig::WEFT_PMIX_CLIENT)
  target_link_libraries(weft::core INTERFACE PkgConfig::WEFT_PMIX_CLIENT)
  target_compile_definitions(weft::core INTERFACE WEFT_HAS_PMIX)
endif()

# The core, built once with the flags of the project that links it, and only if one does.
add_library(weft_compiled EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/weft-compiled.cpp)
target_link_libraries(weft_compiled PUBLIC weft::core)
target_compile_definitions(weft_compiled PUBLIC WEFT_SEPARATE_COMPILATION)
# It may go into a shared library, but must not pay a function call for each look at its thread's state.
set_target_properties(weft_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET default
                                               VISIBILITY_INLINES_HIDDEN OFF)
target_compile_options(weft_compiled PRIVATE -ftls-model=initial-exec)
weft_add_target(compiled weft_compiled)

if(TARGET Boost::headers)
  weft_add_target(weft weft::core Boost::headers)
endif()
if(TARGET PkgConfig::WEFT_HWLOC)
  weft_add_target(placement weft::core PkgConfig::WEFT_HWLOC)
endif()
if(TARGET nlohmann_json::nlohmann_json)
  weft_add_target(trace weft::core nlohmann_json::nlohmann_json)
endif()
if(TARGET cereal::cereal)
  weft_add_target(cereal weft::core cereal::cereal)
endif()
# The MPI is the program's own choice, made with find_package(MPI) before or after this.
weft_add_target(mpi weft::core $<TARGET_NAME_IF_EXISTS:MPI::MPI_CXX>)
