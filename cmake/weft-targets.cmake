# The targets that users link. They are made where they are used, from whatever is found there.
function(weft_add_target name)
  add_library(weft::${name} INTERFACE IMPORTED GLOBAL)
  target_link_libraries(weft::${name} INTERFACE ${ARGN})
endfunction()

weft_add_target(local weft::headers Threads::Threads) # for profiles without `network`
target_include_directories(weft::local INTERFACE ${WEFT_UCX_INCLUDE_DIR})

weft_add_target(core weft::local ${WEFT_UCP_LIBRARY} ${WEFT_UCS_LIBRARY})
if(TARGET PkgConfig::WEFT_PMIX_CLIENT)
  target_link_libraries(weft::core INTERFACE PkgConfig::WEFT_PMIX_CLIENT)
  target_compile_definitions(weft::core INTERFACE WEFT_HAS_PMIX)
endif()

if(TARGET Boost::headers)
  weft_add_target(weft weft::core Boost::headers)
endif()
if(TARGET PkgConfig::WEFT_HWLOC)
  weft_add_target(placement weft::core PkgConfig::WEFT_HWLOC)
endif()
if(TARGET nlohmann_json::nlohmann_json)
  weft_add_target(trace weft::core nlohmann_json::nlohmann_json)
endif()
# The MPI is the program's own choice, made with find_package(MPI) before or after this.
weft_add_target(mpi weft::core $<TARGET_NAME_IF_EXISTS:MPI::MPI_CXX>)
