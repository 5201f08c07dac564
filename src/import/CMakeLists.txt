find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
stoker_layer(import stoker_builder)
target_include_directories(stoker_import SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
