# Two interleaved spirals in a plane.
name: spirals
