# Two gateways on a Redis and a database that you provide. docs/deploying.md has the steps.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sluice
data:
  gateway.yaml: |
    listen: 0.0.0.0:8080
    admin:
      listen: 0.0.0.0:9090
      token: ${SLUICE_ADMIN_TOKEN}
    workers: 2 # as many as the CPUs requested below
    redis: ${REDIS_URL}
    database: ${DATABASE_URL}
    secret: ${SLUICE_SECRET}
    limits:
      drain_delay: 10s # a stopping pod still gets requests until its removal has spread

    # Fit the rest to your shop.
    trusted_proxies: [] # your ingress's addresses
    user: cookie.sid
    upstreams:
      shop: { servers: [http://shop:3000] }
    sales:
      phone: { sku: "42", stock: 100, starts_at: 2027-01-01T10:00:00+08:00 }
    routes:
      - name: buy
        match: { method: POST, path: /orders }
        chain:
          - rate-limit: { limits: { by: user, rate: 5/s } }
          - stock-gate: { sku: body.sku, quantity: body.quantity, on_success: sell }
      - name: rest
        match: { path: /* }
---
# The database has the record, so a pod keeps nothing, and any may be replaced at any time.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: sluice }
  template:
    metadata:
      labels: { app.kubernetes.io/name: sluice }
      # The rules in deploy/prometheus need a scrape at least every 10s, which is more often than Prometheus's default.
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9090" }
    spec:
      terminationGracePeriodSeconds: 60 # drain_delay, drain_time, and 5s to settle claims
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: sluice }
      containers:
        - name: sluice
          image: sluice:0.1.0 # built from deploy/Dockerfile
          envFrom:
            - secretRef: { name: sluice }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 9090 }
          # The probes are patient, since a gateway is at its slowest when it is needed most.
          startupProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          resources: # no CPU limit: throttling would look like overload, and shed buyers
            requests: { cpu: "2", memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/sluice, readOnly: true } # a subPath would never see an edit
            - { name: tmp, mountPath: /tmp } # for the warm-up
      volumes:
        - name: config
          configMap: { name: sluice }
        - name: tmp
          emptyDir: { medium: Memory, sizeLimit: 64Mi }
---
apiVersion: v1
kind: Service
metadata:
  name: sluice
spec:
  selector: { app.kubernetes.io/name: sluice }
  ports:
    - { name: http, port: 80, targetPort: http }
---
# The admin ports. The name resolves to every pod's address.
apiVersion: v1
kind: Service
metadata:
  name: sluice-admin
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: sluice }
  ports:
    - { name: admin, port: 9090, targetPort: admin }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: sluice }
