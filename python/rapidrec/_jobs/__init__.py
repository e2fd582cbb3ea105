"""Work that many processes share: splits of the input, parts of the output, and `map_files`."""
