find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
stoker_layer(base fmt::fmt Threads::Threads ${XXHASH_LIBRARY})
