stoker_layer(flow stoker_reference)
