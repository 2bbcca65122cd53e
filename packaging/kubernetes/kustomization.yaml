apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - services.yaml
  - statefulset.yaml
images:
  - name: grainmill
    newName: grainmill # where you pushed the image of the Dockerfile
    newTag: dev
