add_library(emulation STATIC tools/emulation.cc ../backend/interpreter.cc)
target_link_libraries(emulation PUBLIC stoker_engine stoker_test_support)
add_executable(emulate tools/emulate.cc)
target_link_libraries(emulate PRIVATE emulation)

stoker_test(check emulation)
