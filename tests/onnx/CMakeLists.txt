find_package(fmt REQUIRED)
add_executable(onnx_cases onnx_cases.cc)
target_link_libraries(onnx_cases PRIVATE stoker fmt::fmt)

add_executable(operator_list operator_list.cc)
target_link_libraries(operator_list PRIVATE stoker_import)
