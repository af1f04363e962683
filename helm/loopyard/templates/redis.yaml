{{- if not .Values.redis.existingSecret }}
{{- $name := printf "%s-redis" (include "loopyard.name" .) }}
{{- $labels := include "loopyard.labels" (list . "redis") }}
{{- $selector := include "loopyard.selector" (list . "redis") }}
{{- $ping := list "redis-cli" "--tls" "--cacert" "/etc/redis/tls/ca.crt" "ping" | toJson }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      # Without the version, so that an upgrade of Loopyard does not restart it.
      labels: {{- $selector | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "loopyard.pod" (list . .Values.redis) | nindent 6 }}
      containers:
        - name: redis
          image: {{ .Values.redis.image | quote }}
          {{- include "loopyard.containerSecurity" . | nindent 10 }}
          # A full Redis refuses writes, which wait. The last third is for the copy that rewrites its file.
          command: [sh, -c, 'exec redis-server "$@" --maxmemory $((MEMORY_LIMIT / 3 * 2))', sh]
          args: [
            --dir, /data,
            --appendonly, "yes",
            --appendfsync, always,
            --maxmemory-policy, noeviction,
            --requirepass, $(REDISCLI_AUTH),
            --port, "0",
            --tls-port, "6379",
            --tls-cert-file, /etc/redis/tls/tls.crt,
            --tls-key-file, /etc/redis/tls/tls.key,
            --tls-auth-clients, "no",
          ]
          env:
            - name: MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory}
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: {{ $name }}, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          startupProbe:
            exec: {command: {{ $ping }}}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 600
          livenessProbe:
            exec: {command: {{ $ping }}}
            periodSeconds: 20
            timeoutSeconds: 10
          resources: {{- toYaml .Values.redis.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /etc/redis/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ $name }}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.redis.storageClassName }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.redis.size }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- $selector | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "loopyard.selector" (list . "coordinator") | nindent 14 }}
{{- end }}
