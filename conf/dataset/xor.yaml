# Four clusters in a plane, which no straight line can separate.
name: xor
