apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: loopwarden
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: loopwarden}
