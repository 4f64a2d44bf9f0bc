apiVersion: apps/v1
kind: Deployment
metadata:
  name: loopwarden
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: loopwarden}
  template:
    metadata:
      labels: {app.kubernetes.io/name: loopwarden}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "4101"}
    spec:
      # The pause before SIGTERM, the drain, and time for the last write to the ledger.
      terminationGracePeriodSeconds: 140
      automountServiceAccountToken: false
      # Or the Service would set LOOPWARDEN_PORT to tcp://…
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: loopwarden}
      containers:
        - name: loopwarden
          image: loopwarden
          envFrom:
            - secretRef: {name: loopwarden}
          env:
            - {name: LOOPWARDEN_CONFIG, value: /etc/loopwarden/loopwarden.yaml}
            - {name: LOOPWARDEN_DRAIN, value: "120"}
            # Named, so that no pod starts with a ledger or a token of its own.
            - name: LOOPWARDEN_STORE
              valueFrom:
                secretKeyRef: {name: loopwarden, key: LOOPWARDEN_STORE}
            - name: LOOPWARDEN_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: loopwarden, key: LOOPWARDEN_ADMIN_TOKEN}
          ports:
            - {name: agents, containerPort: 4100}
            - {name: operators, containerPort: 4101}
          startupProbe:
            httpGet: {path: /readyz, port: operators}
            periodSeconds: 2
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: operators}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: operators}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Requests keep coming until every node has heard that the pod is going.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            # The `memory_mb` setting, and twice that for the moment when a huge body is read.
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/loopwarden, readOnly: true}
      volumes:
        - name: config
          configMap: {name: loopwarden}
