if(NOT STOKER_CUDA_INCLUDE_DIR)
  return()
endif()
find_package(fmt REQUIRED)

# It stays out of build/lib, where every program would take it for the real one.
add_library(fake_driver SHARED device.cc kernels.cc ledger.cc memory.cc)
set_target_properties(fake_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(fake_driver PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(fake_driver SYSTEM PUBLIC ${STOKER_CUDA_INCLUDE_DIR})
target_compile_options(fake_driver PUBLIC -O0)
# The tests call the driver without cuda.h, and so through types that only resemble its own.
target_compile_options(fake_driver PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
target_link_libraries(fake_driver PRIVATE fmt::fmt)

add_executable(faults_test faults_test.cc)
set_target_properties(faults_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(faults_test PRIVATE fake_driver GTest::gtest_main)
add_test(NAME fake_driver COMMAND faults_test)

# Its kernels must not reach the user's cache, and can't pass a build's check of its results.
set(environment LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR} STOKER_NVRTC=libcuda.so.1 STOKER_CACHE=
                STOKER_DEBUG=no-self-check)
set(cases *.T1_*:*.T2_*:*.T3_*:*.T4_*:*.T5_*:*.T8_*:*.CompilesOnce*:-*/cpu)
foreach(name engine tensorrt)
  add_test(NAME ${name}_on_fake_driver COMMAND ${name}_test --gtest_filter=${cases})
  set_tests_properties(${name}_on_fake_driver PROPERTIES ENVIRONMENT "${environment}"
                       FAIL_REGULAR_EXPRESSION SKIPPED)
endforeach()
