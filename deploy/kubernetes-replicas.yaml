# streamward as a service of its own, in replicas that share nothing. Set the image and the host, then:
#   kubectl create secret generic streamward --from-literal=token="$(openssl rand -hex 24)" \
#     --from-literal=provider-key="$OPENAI_API_KEY"
#   kubectl apply -f deploy/kubernetes-replicas.yaml
# Clients use http://streamward:8741/v1, with the token as their API key.
apiVersion: v1
kind: ConfigMap
metadata:
  name: streamward
data:
  config.yaml: |
    listen: 0.0.0.0:8741
    upstreams:
      # A change to the secret reaches this file, and the proxy, with no restart.
      main: {url: "https://api.openai.com/v1", api_key_file: /etc/streamward-keys/provider-key}
    limits: {drain: 600, drain_notice: 10}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamward
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: streamward}
  template:
    metadata:
      labels: {app: streamward}
    spec:
      # No preStop hook is needed: the proxy goes on serving for limits.drain_notice while it leaves the Service.
      terminationGracePeriodSeconds: 620
      # The Service would otherwise put a URL in STREAMWARD_PORT.
      enableServiceLinks: false
      containers:
        - name: streamward
          image: streamward:0.3.0
          args: [serve, --config, /etc/streamward/config.yaml, --log-format, json]
          env:
            - {name: XDG_STATE_HOME, value: /var/lib}
            - name: STREAMWARD_TOKEN
              valueFrom:
                secretKeyRef: {name: streamward, key: token}
          ports:
            - {name: http, containerPort: 8741}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/streamward, readOnly: true}
            - {name: keys, mountPath: /etc/streamward-keys, readOnly: true}
            - {name: state, mountPath: /var/lib/streamward}
      volumes:
        - name: config
          configMap: {name: streamward}
        - name: keys
          secret:
            secretName: streamward
            items: [{key: provider-key, path: provider-key}]
        - {name: state, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: streamward
spec:
  selector: {app: streamward}
  ports:
    - {name: http, port: 8741, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamward
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: streamward}
---
# Needed only for clients that reattach with X-Streamward-Turn, since a Service cannot hash a header.
# The annotations are those of HAProxy's ingress controller.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: streamward
  annotations:
    haproxy.org/load-balance: hdr(X-Streamward-Turn)
    haproxy.org/timeout-server: 2h
spec:
  ingressClassName: haproxy
  rules:
    - host: llm.example.internal
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: streamward
                port: {name: http}
