stoker_layer(reference stoker_ir)

# Folding runs these loops over whole models' weights, and only -O3 vectorises them.
set_source_files_properties(anchors.cc apply.cc PROPERTIES COMPILE_OPTIONS
                            $<$<NOT:$<CONFIG:Debug>>:-O3>)
