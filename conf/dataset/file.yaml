# Your own table or arrays: dataset.path chooses this option by itself.
name: file
