apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - worker.yaml
  - rebuild.yaml
  - serve.yaml
images:
  - name: treewire
    newName: registry.example.com/treewire
    newTag: 0.4.0
configMapGenerator:
  - name: treewire
    literals:
      - TREEWIRE_BOOTSTRAP_SERVERS=kafka:9092
      - TREEWIRE_APP_ID=treewire
