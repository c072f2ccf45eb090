# Amparo beside an application, which calls http://127.0.0.1:7070/carrier. It needs Kubernetes 1.29 or later, an image
# built from the Dockerfile, and a Secret `amparo` with STORE_URL, ADMIN_TOKEN and CARRIER_KEY.
apiVersion: v1
kind: ConfigMap
metadata:
  name: amparo
data:
  amparo.toml: |
    [server]
    admin_listen = "0.0.0.0:7071"
    admin_token = "${ADMIN_TOKEN}"
    # A pod's disk goes with the pod, so jobs need PostgreSQL.
    store = "${STORE_URL}"

    [dependencies.carrier]
    url = "https://api.carrier.example/v1"
    headers = { Authorization = "Bearer ${CARRIER_KEY}" }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      # The application's own time to stop, and then server.drain.
      terminationGracePeriodSeconds: 60
      initContainers:
        # As a sidecar it starts before the application and stops after it.
        - name: amparo
          image: amparo:0.1.0
          restartPolicy: Always
          envFrom: [{ secretRef: { name: amparo } }]
          ports: [{ name: admin, containerPort: 7071 }]
          startupProbe: { httpGet: { path: /readyz, port: admin }, periodSeconds: 1, failureThreshold: 30 }
          livenessProbe: { httpGet: { path: /healthz, port: admin } }
          resources: { requests: { cpu: 50m, memory: 64Mi }, limits: { memory: 512Mi } }
          securityContext: { runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false }
          volumeMounts: [{ name: amparo, mountPath: /etc/amparo }]
      containers:
        - name: shop
          image: shop:latest
          env: [{ name: CARRIER_URL, value: "http://127.0.0.1:7070/carrier" }]
      volumes: [{ name: amparo, configMap: { name: amparo } }]
