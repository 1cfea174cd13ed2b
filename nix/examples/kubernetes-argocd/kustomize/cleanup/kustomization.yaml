resources:
  - job.yaml
images:
  - {name: cleanup, newName: images.example.org/shop/cleanup, newTag: "1.2"}
