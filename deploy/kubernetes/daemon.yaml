apiVersion: apps/v1
kind: Deployment
metadata:
  name: dicewatch
spec:
  replicas: 2
  minReadySeconds: 90 # a pod that cannot start has exited by then, which halts the rollout
  selector:
    matchLabels: {app.kubernetes.io/name: dicewatch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dicewatch}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8600"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would arrive as DICEWATCH_* variables
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}} # on disk: the console's copy of the topics can reach 4 GB
        - {name: secrets, secret: {secretName: dicewatch}}
      containers:
        - name: daemon
          image: dicewatch
          args: [run]
          envFrom:
            - configMapRef: {name: dicewatch}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: secrets, mountPath: /etc/dicewatch/secrets, readOnly: true}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          ports:
            - {name: http, containerPort: 8600}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 6Gi} # room for DICEWATCH_MAX_GAMBLERS on the last instance standing
          # /healthz and /readyz fail while it waits for Kafka or an operator. A restart mends neither, and
          # the console has to stay in the service to say so.
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 12
---
apiVersion: v1
kind: Service
metadata:
  name: dicewatch
spec:
  selector: {app.kubernetes.io/name: dicewatch}
  ports:
    - {name: http, port: 8600, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dicewatch
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: dicewatch}
