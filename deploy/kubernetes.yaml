# An application with streamward as its sidecar. It needs Kubernetes 1.29 or later. Set the two images, then:
#   kubectl create secret generic streamward --from-literal=token="$(openssl rand -hex 24)" \
#     --from-literal=provider-key="$OPENAI_API_KEY"
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: streamward
data:
  config.yaml: |
    listen: 0.0.0.0:8741  # probes and Prometheus come to the pod's address, so STREAMWARD_TOKEN is needed
    upstreams:
      main: {url: "https://api.openai.com/v1", api_key_env: PROVIDER_KEY}
    limits: {drain: 120}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  replicas: 2
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      # The application's own shutdown, and after it limits.drain.
      terminationGracePeriodSeconds: 180
      # A Service named streamward would otherwise put a URL in STREAMWARD_PORT.
      enableServiceLinks: false
      initContainers:
        # As a native sidecar it is ready before the application starts, and is stopped only after it has ended.
        - name: streamward
          image: streamward:0.3.0
          restartPolicy: Always
          args: [serve, --config, /etc/streamward/config.yaml, --log-format, json]
          env:
            - {name: XDG_STATE_HOME, value: /var/lib}
            - name: STREAMWARD_TOKEN
              valueFrom:
                secretKeyRef: {name: streamward, key: token}
            - name: PROVIDER_KEY
              valueFrom:
                secretKeyRef: {name: streamward, key: provider-key}
          ports:
            - {name: streamward, containerPort: 8741}
          startupProbe:
            httpGet: {path: /healthz, port: streamward}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /healthz, port: streamward}
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: streamward}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 96Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: streamward, mountPath: /etc/streamward, readOnly: true}
            - {name: state, mountPath: /var/lib/streamward}
      containers:
        - name: agent
          image: your-agent:1.0
          env:
            - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:8741/v1"}
            # The application's key is the access token. Only the sidecar holds the provider's.
            - name: OPENAI_API_KEY
              valueFrom:
                secretKeyRef: {name: streamward, key: token}
      volumes:
        - name: streamward
          configMap: {name: streamward}
        - {name: state, emptyDir: {}}
