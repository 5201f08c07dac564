find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(Threads REQUIRED)

# What `stoker` and `trtexec` share.
file(GLOB sources CONFIGURE_DEPENDS common/*.cc)
add_library(stoker_cli_common STATIC ${sources})
target_include_directories(stoker_cli_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(stoker_cli_common PUBLIC stoker fmt::fmt nlohmann_json::nlohmann_json
                                               Threads::Threads)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(stoker_cli ${sources})
target_link_libraries(stoker_cli PRIVATE stoker_cli_common CLI11::CLI11 JPEG::JPEG PNG::PNG)
set_target_properties(stoker_cli PROPERTIES OUTPUT_NAME stoker)
# These run for a moment, and their headers take long to optimise.
set_property(SOURCE main.cc json_reports.cc PROPERTY COMPILE_OPTIONS -O0)
