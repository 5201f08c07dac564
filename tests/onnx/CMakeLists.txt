find_package(fmt REQUIRED)
add_executable(onnx_cases onnx_cases.cc)
target_link_libraries(onnx_cases PRIVATE stoker fmt::fmt)
