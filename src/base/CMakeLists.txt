find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
stoker_layer(base fmt::fmt Threads::Threads ${XXHASH_LIBRARY})

# Whole models' weights go through these loops, which only -O3 vectorises.
set_source_files_properties(convert.cc copy_strided.cc PROPERTIES COMPILE_OPTIONS
                            $<$<NOT:$<CONFIG:Debug>>:-O3>)
