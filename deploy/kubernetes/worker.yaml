apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: treewire-worker
spec:
  replicas: 2
  serviceName: treewire-worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: treewire
      app.kubernetes.io/component: worker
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
        - name: worker
          image: treewire
          args: [worker]
          envFrom:
            - configMapRef: {name: treewire}
            - secretRef: {name: treewire-worker, optional: true}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 1, memory: 2Gi}
            limits: {memory: 2Gi}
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
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: treewire-worker
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a recovering worker still has metrics
  selector:
    app.kubernetes.io/name: treewire
    app.kubernetes.io/component: worker
  ports:
    - {name: http, port: 8080, targetPort: http}
