apiVersion: v1
kind: Service
metadata:
  name: loopwarden
spec:
  selector: {app.kubernetes.io/name: loopwarden}
  ports:
    - {name: agents, port: 4100, targetPort: agents}
