# The Palmer penguins, bundled with mlpx. Other targets: sex, body_mass_g.
name: penguins
target: species
