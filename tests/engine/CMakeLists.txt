# The tests of the public API link the shared library, as its users do.
add_library(engine_test_support STATIC support/device.cc support/models.cc)
target_include_directories(engine_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(engine_test_support PRIVATE -O0)
target_link_libraries(engine_test_support PUBLIC stoker GTest::gmock ${CMAKE_DL_LIBS})

stoker_test(engine engine_test_support)
target_compile_definitions(engine_test PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}")
