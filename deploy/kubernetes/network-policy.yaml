apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: loopwarden
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: loopwarden}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 4100}]
    - ports: [{port: 4101}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
