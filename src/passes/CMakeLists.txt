stoker_layer(passes stoker_builder)
