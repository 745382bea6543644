name: binary
