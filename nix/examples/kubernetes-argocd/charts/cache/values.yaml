image: images.example.org/cache:7
memory: 64Mi
