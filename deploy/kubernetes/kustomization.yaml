apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml, network-policy.yaml]
images:
  - {name: loopwarden, newName: loopwarden, newTag: 0.2.0}
configMapGenerator:
  - {name: loopwarden, files: [loopwarden.yaml]}
