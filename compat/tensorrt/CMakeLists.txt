find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# Installed apart, so that they never shadow a real TensorRT.
set(home lib/stoker/tensorrt)

add_library(nvinfer_headers INTERFACE)
foreach(folder include include/common)
  target_include_directories(nvinfer_headers INTERFACE
                             $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${folder}>
                             $<INSTALL_INTERFACE:${home}/${folder}>)
endforeach()

# What the library and trtexec share.
add_library(stoker_tensorrt STATIC src/bindings.cc src/conventions.cc src/types.cc)
target_include_directories(stoker_tensorrt PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(stoker_tensorrt PUBLIC nvinfer_headers stoker fmt::fmt
                                      PRIVATE nlohmann_json::nlohmann_json)

add_library(nvinfer SHARED src/builder.cc src/builder_config.cc src/calibrator.cc
                           src/cuda_engine.cc src/execution_context.cc src/inspector.cc
                           src/launcher.cc src/network.cc src/reporter.cc src/runtime.cc)
target_link_libraries(nvinfer PUBLIC nvinfer_headers PRIVATE stoker_tensorrt ${CMAKE_DL_LIBS})
stoker_precompile(nvinfer)

add_library(nvonnxparser SHARED src/onnx_parser.cc)
target_link_libraries(nvonnxparser PUBLIC nvinfer PRIVATE stoker_tensorrt)

add_library(nvparsers SHARED src/caffe_parser.cc)
target_link_libraries(nvparsers PUBLIC nvinfer PRIVATE stoker_tensorrt)

add_library(nvinfer_plugin SHARED src/plugins.cc)
target_link_libraries(nvinfer_plugin PUBLIC nvinfer_headers)

file(GLOB sources CONFIGURE_DEPENDS trtexec/*.cc)
add_executable(trtexec ${sources})
add_executable(onnx2trt onnx2trt/main.cc)
add_executable(enqueue_cost enqueue_cost.cc)
target_link_libraries(enqueue_cost PRIVATE nvinfer)
foreach(program trtexec onnx2trt enqueue_cost)
  target_link_libraries(${program} PRIVATE stoker_tensorrt stoker_cli_common)
endforeach()
# These run for a moment, and the JSON library takes long to optimise.
set_property(SOURCE src/conventions.cc trtexec/exports.cc PROPERTY COMPILE_OPTIONS -O0)

set(targets nvinfer nvonnxparser nvparsers nvinfer_plugin trtexec onnx2trt)
set_target_properties(${targets} PROPERTIES INSTALL_RPATH "$ORIGIN:$ORIGIN/../../..")
install(TARGETS ${targets} nvinfer_headers EXPORT Stoker
        RUNTIME DESTINATION ${home}/bin COMPONENT sdk LIBRARY DESTINATION ${home}/lib COMPONENT sdk)
install(DIRECTORY include DESTINATION ${home} COMPONENT sdk)
foreach(library nvinfer nvonnxparser nvinfer_plugin)
  add_library(Stoker::${library} ALIAS ${library})
endforeach()
