{{- $name := include "loopyard.name" . }}
{{- $labels := include "loopyard.labels" (list . "coordinator") }}
{{- $selector := include "loopyard.selector" (list . "coordinator") }}
{{- $trustsRedis := or (not .Values.redis.existingSecret) .Values.redis.hasCa }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-coordinator
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.coordinator.replicas }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/settings: {{ list .Values.providers .Values.tls .Values.schedules | toJson | sha256sum }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "7701"
    spec:
      serviceAccountName: {{ $name }}-coordinator
      {{- include "loopyard.pod" (list . .Values.coordinator) | nindent 6 }}
      affinity:
        {{- if include "loopyard.isOnOneNode" . }}
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- $selector | nindent 18 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- $selector | nindent 20 }}
        {{- end }}
      containers:
        - name: coordinator
          {{- include "loopyard.container" . | nindent 10 }}
          args:
            - serve
            - --listen=0.0.0.0:7700
            - --monitor=0.0.0.0:7701
            - --tokens=/etc/loopyard/tokens
            {{- if .Values.tls.enabled }}
            - --tls-cert=/etc/loopyard/tls/tls.crt
            - --tls-key=/etc/loopyard/tls/tls.key
            {{- end }}
            - --providers=/etc/loopyard/providers/providers.toml
            {{- if .Values.schedules }}
            - --schedules=/etc/loopyard/providers/schedules.toml
            {{- end }}
            {{- if .Values.webhooksSecret }}
            - --webhooks=/etc/loopyard/webhooks
            {{- end }}
            {{- with .Values.coordinator.publicUrl }}
            - {{ print "--public-url=" . | quote }}
            {{- end }}
            - --lease-seconds={{ .Values.coordinator.leaseSeconds }}
            {{- with .Values.coordinator.archiveAfter }}
            - --archive-after={{ . }}
            {{- end }}
            - --election={{ $name }}
            - --advertise=$(POD_IP):7700
            - --fleet={{ $name }}-worker
            - --sandbox-namespace={{ include "loopyard.sandboxNamespace" . }}
            - --min-workers={{ .Values.workers.min }}
            - --max-workers={{ .Values.workers.max }}
            - --worker-slots={{ .Values.workers.slots }}
            - --worker-linger={{ .Values.workers.linger }}
          ports:
            - {name: grpc, containerPort: 7700}
            - {name: monitor, containerPort: 7701}
          env:
            {{- include "loopyard.env" . | nindent 12 }}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: LOOPYARD_BLOBS
              value: {{ include "loopyard.bucket" . | default "/var/lib/blobs/loopyard" | quote }}
            - name: LOOPYARD_REDIS
              valueFrom:
                secretKeyRef: {name: {{ include "loopyard.redisSecret" . | quote }}, key: url}
            {{- if $trustsRedis }}
            - name: LOOPYARD_REDIS_CA_FILE
              value: /etc/loopyard/redis/ca.crt
            {{- end }}
            {{- range .Values.coordinator.env }}
            - {{ toJson . }}
            {{- end }}
          {{- with include "loopyard.bucketSecret" . }}
          envFrom:
            - secretRef: {name: {{ . | quote }}}
          {{- end }}
          resources: {{- toYaml .Values.coordinator.resources | nindent 12 }}
          volumeMounts:
            - {name: home, mountPath: /var/lib/loopyard}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.webhooksSecret }}
            - {name: webhooks, mountPath: /etc/loopyard/webhooks, readOnly: true}
            {{- end }}
            {{- range .Values.coordinator.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
            - {name: tokens, mountPath: /etc/loopyard/tokens, readOnly: true}
            - {name: providers, mountPath: /etc/loopyard/providers, readOnly: true}
            {{- if .Values.tls.enabled }}
            - {name: tls, mountPath: /etc/loopyard/tls, readOnly: true}
            {{- end }}
            {{- if $trustsRedis }}
            - {name: redis, mountPath: /etc/loopyard/redis, readOnly: true}
            {{- end }}
            {{- if not (include "loopyard.bucket" .) }}
            - {name: blobs, mountPath: /var/lib/blobs}
            {{- end }}
      volumes:
        - name: home
          emptyDir: {}
        - name: tmp
          emptyDir: {}
        {{- with .Values.webhooksSecret }}
        - name: webhooks
          secret: {secretName: {{ . | quote }}}
        {{- end }}
        {{- range .Values.coordinator.volumes }}
        - {{ toJson . }}
        {{- end }}
        - name: tokens
          secret: {secretName: {{ include "loopyard.tokensSecret" . | quote }}}
        - name: providers
          secret: {secretName: {{ $name }}-providers}
        {{- if .Values.tls.enabled }}
        - name: tls
          secret:
            secretName: {{ include "loopyard.tlsSecret" . | quote }}
            items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
        {{- end }}
        {{- if $trustsRedis }}
        - name: redis
          secret:
            secretName: {{ include "loopyard.redisSecret" . | quote }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
        {{- if not (include "loopyard.bucket" .) }}
        - name: blobs
          persistentVolumeClaim:
            claimName: {{ .Values.blobs.volume.existingClaim | default (printf "%s-blobs" $name) | quote }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
  {{- with .Values.coordinator.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.coordinator.service.type }}
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: coordinator, port: {{ .Values.coordinator.service.port }}, targetPort: grpc}
{{- /* Coordinators that must share a node can only leave it together, and a budget would never let them. */}}
{{- if not (include "loopyard.isOnOneNode" .) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-coordinator
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
