if(NOT TARGET weft::core)
  include(${CMAKE_CURRENT_LIST_DIR}/weft-dependencies.cmake)
  include(${CMAKE_CURRENT_LIST_DIR}/weft-headers.cmake)
  set_target_properties(weft::headers PROPERTIES IMPORTED_GLOBAL TRUE)
  include(${CMAKE_CURRENT_LIST_DIR}/weft-targets.cmake)
  include(${CMAKE_CURRENT_LIST_DIR}/weft-mpi.cmake OPTIONAL) # weft::mpi_abi, if it was built
endif()
