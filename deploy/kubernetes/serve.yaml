apiVersion: apps/v1
kind: Deployment
metadata:
  name: treewire-serve
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: treewire
      app.kubernetes.io/component: serve
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would arrive as TREEWIRE_* variables
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
      containers:
        - name: serve
          image: treewire
          args: [serve]
          envFrom:
            - configMapRef: {name: treewire}
            - secretRef: {name: treewire-serve, optional: true}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
---
apiVersion: v1
kind: Service
metadata:
  name: treewire-serve
spec:
  selector:
    app.kubernetes.io/name: treewire
    app.kubernetes.io/component: serve
  ports:
    - {name: http, port: 8080, targetPort: http}
