apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: grainmill
spec:
  replicas: 3
  serviceName: grainmill-nodes
  # After a full stop, no node is ready until a majority runs.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: grainmill
  template:
    metadata:
      labels:
        app.kubernetes.io/name: grainmill
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set GRAINMILL_ variables
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: grainmill
      containers:
        - name: grainmill
          image: grainmill
          # Only the pod that the ConfigMap grainmill-founder names starts a cluster. Without that ConfigMap,
          # a pod that lost its volume joins the others, and cannot start a second cluster beside them.
          command:
            - sh
            - -c
            - |
              [ "$POD" = "$FOUNDER" ] || set -- "$@" --join "grainmill.$NAMESPACE.svc:5056"
              exec grainmill serve --advertise "$POD.grainmill-nodes.$NAMESPACE.svc" "$@"
            - sh
          args:
            - --listen=0.0.0.0:5056
            - --http=0.0.0.0:5057
            - --peer=0.0.0.0:5058
            - --admin-token-file=/etc/grainmill/admin.token
            - --tls-cert=/etc/grainmill/node.crt
            - --tls-key=/etc/grainmill/node.key
            - --tls-ca=/etc/grainmill/ca.crt
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: FOUNDER
              valueFrom:
                configMapKeyRef: {name: grainmill-founder, key: pod, optional: true}
          envFrom:
            - secretRef: {name: grainmill-app-secrets, optional: true}
          ports:
            - {name: grpc, containerPort: 5056}
            - {name: https, containerPort: 5057}
            - {name: peer, containerPort: 5058}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/grainmill}
            - {name: credentials, mountPath: /etc/grainmill, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: credentials
          secret: {secretName: grainmill, defaultMode: 0o440}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: grainmill
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: grainmill
