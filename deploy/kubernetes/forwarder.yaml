apiVersion: apps/v1
kind: Deployment
metadata:
  name: dicewatch-forward
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: dicewatch-forward}
  template:
    metadata:
      labels: {app.kubernetes.io/name: dicewatch-forward}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8601"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would arrive as DICEWATCH_* variables
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: secrets, secret: {secretName: dicewatch}}
      containers:
        - name: forwarder
          image: dicewatch
          args: [forward, --metrics-port, "8601"]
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
            - {name: metrics, containerPort: 8601}
          resources:
            requests: {cpu: 50m, memory: 192Mi}
            limits: {memory: 512Mi}
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
