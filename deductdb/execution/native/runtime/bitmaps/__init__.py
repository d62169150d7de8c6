"""Relations of one or two columns, as a sparse bitmap for each key. `sets` has the layout."""
