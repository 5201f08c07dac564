# stoker_layer(NAME [LIBRARY...]) makes the static library stoker_NAME from this folder's sources.
function(stoker_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(stoker_${name} STATIC ${sources})
  target_include_directories(stoker_${name}
                             PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(stoker_${name} PUBLIC ${ARGN})
  stoker_precompile(stoker_${name})
endfunction()

# stoker_test(NAME [LIBRARY...]) makes the GoogleTest program NAME_test from this folder's sources.
function(stoker_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name}_test PRIVATE -O0)  # Tests spend their time in the layers.
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()
