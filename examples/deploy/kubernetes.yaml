# One server that keeps its counts on a volume. It needs Kubernetes 1.30 or later, and the Secret "ratewall".
apiVersion: v1
kind: ConfigMap
metadata:
  name: ratewall
data:
  rules.toml: |
    # The addresses that your proxy's pods have. Only they may call /v1/auth.
    trusted_proxies = ["10.244.0.0/16"]

    [[rule]]
    name = "default"
    key = "ip"
    limit = "100/min"
---
apiVersion: v1
kind: Service
metadata:
  name: ratewall
spec:
  selector:
    app.kubernetes.io/name: ratewall
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ratewall
spec:
  # Each replica would give every key a quota of its own. For more, set RATEWALL_STORE to a Redis.
  replicas: 1
  serviceName: ratewall
  selector:
    matchLabels:
      app.kubernetes.io/name: ratewall
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ratewall
    spec:
      automountServiceAccountToken: false
      # Links are variables named RATEWALL_..., as the server's settings are.
      enableServiceLinks: false
      # The pause before a stop, up to 5 seconds for requests in progress, and writing the counts.
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise each start would open the state files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: ratewall
          image: registry.example.com/ratewall:0.2.0 # yours, built from the Dockerfile
          args: ["serve", "--rules", "/etc/ratewall/rules.toml", "--token-file", "/run/ratewall/token", "--log-format", "json"]
          ports:
            - name: http
              containerPort: 8080
          # The port opens once the counts have been read.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 3
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            # Requests keep coming until every node has heard that the pod is stopping.
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # With a subPath, changes to the ConfigMap would never arrive.
            - { name: rules, mountPath: /etc/ratewall, readOnly: true }
            - { name: token, mountPath: /run/ratewall, readOnly: true }
            - { name: state, mountPath: /var/lib/ratewall }
      volumes:
        - name: rules
          configMap: { name: ratewall }
        - name: token
          secret: { secretName: ratewall }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 5Gi }
