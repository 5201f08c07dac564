# Every build compiles the harness. That of `./dev fuzz` also links it.
add_library(fuzz_parsers OBJECT parsers.cc)
target_include_directories(fuzz_parsers PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzz_parsers PUBLIC stoker_import stoker_flow)
if(NOT STOKER_SANITIZER MATCHES fuzzer)
  return()
endif()

# The passes and back ends would double the time to build, so it takes only the parsers' files.
set(engine caffe file/data_section file/engine_file file/graph_codec file/verify int8/cache_file
           model model_interface profiles tensor_files tensors)
list(TRANSFORM engine PREPEND src/engine/ OUTPUT_VARIABLE sources)
list(APPEND sources cli/common/text cli/input_flags src/cuda/absent src/passes/specialize)
list(TRANSFORM sources REPLACE .+ ${PROJECT_SOURCE_DIR}/\\0.cc)
add_executable(fuzz ${sources})
add_dependencies(fuzz stoker_manifest)
target_include_directories(fuzz SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src/engine/generated)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
target_link_libraries(fuzz PRIVATE fuzz_parsers)
