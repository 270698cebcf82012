apiVersion: apps/v1
kind: StatefulSet
metadata: {name: winnow-ingest}
spec:
  replicas: 1 # the counters have one writer, and refuse a second
  selector:
    matchLabels: {app: winnow-ingest}
  template:
    metadata:
      labels: {app: winnow-ingest}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: ingest
          image: winnow
          args: [ingest, --config=/config/feed.yaml, --data=/data/ledger, "--admin=0.0.0.0:9100"]
          ports:
            - {name: admin, containerPort: 9100}
          env:
            - name: WINNOW_TOKEN
              valueFrom: {secretKeyRef: {name: winnow, key: token}}
            - name: ZONE
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}
            - {name: GOMEMLIMIT, value: 1800MiB}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          # No liveness probe: it copies its ledger to an empty keyspace before it listens.
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            timeoutSeconds: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: ledger, mountPath: /data}
      volumes:
        - {name: config, configMap: {name: winnow}}
  volumeClaimTemplates:
    - metadata: {name: ledger}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 100Gi}}
