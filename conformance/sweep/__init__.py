"""`opconform sweep`: every input of an elementwise op, in blocks that processes and machines share out."""
