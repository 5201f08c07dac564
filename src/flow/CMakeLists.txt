stoker_layer(flow stoker_builder)
