name: autoencoder
