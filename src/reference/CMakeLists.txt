stoker_layer(reference stoker_ir)
