{{- $name := printf "%s-worker" (include "loopyard.name" .) }}
{{- $labels := include "loopyard.labels" (list . "worker") }}
{{- $selector := include "loopyard.selector" (list . "worker") }}
{{- if gt (int .Values.workers.min) (int .Values.workers.max) }}
{{- fail "workers.min is above workers.max" }}
{{- end }}
{{- $pods := omit .Values.sandboxes "namespace" "createNamespace" "quota" "outside" }}
{{- $_ := set $pods "namespace" (include "loopyard.sandboxNamespace" .) }}
{{- $_ := set $pods "initImage" (include "loopyard.image" .) }}
{{- /* `--set` gives a fraction as text. */}}
{{- range list "cpus" "cpuShare" "testsCpuShare" "memoryShare" }}
{{- $_ := set $pods . (get $pods . | float64) }}
{{- end }}
{{- $_ := set $pods "labels" (dict "loopyard.fleet" $name) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
data:
  pods.json: | {{- toPrettyJson $pods | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  # `replicas` is the coordinator's to set, so an upgrade leaves it alone.
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels | nindent 8 }}
        loopyard.fleet: {{ $name }}
      annotations:
        checksum/settings: {{ list $pods .Values.tls.existingSecret | toJson | sha256sum }}
    spec:
      serviceAccountName: {{ $name }}
      # A worker takes up to 25 seconds to store its trials, and then removes their sandboxes.
      terminationGracePeriodSeconds: 60
      {{- include "loopyard.pod" (list . .Values.workers) | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      containers:
        - name: worker
          {{- include "loopyard.container" . | nindent 10 }}
          args:
            - worker
            - --sandbox=kubernetes
            - --pod=$(POD_NAME)
            - --slots={{ .Values.workers.slots }}
            - --checkpoint-every={{ .Values.workers.checkpointEvery }}
            {{- if not .Values.workers.directBlobs }}
            - --no-direct-blobs
            {{- end }}
            - --monitor=0.0.0.0:7701
          ports:
            - {name: monitor, containerPort: 7701}
          env:
            {{- include "loopyard.env" . | nindent 12 }}
            - name: LOOPYARD_SERVER
              value: {{ include "loopyard.scheme" . }}://{{ include "loopyard.host" . }}:{{ .Values.coordinator.service.port }}
            - name: LOOPYARD_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "loopyard.tokensSecret" . | quote }}, key: worker}
            - name: LOOPYARD_PODS
              value: /etc/loopyard/pods/pods.json
            {{- if .Values.tls.enabled }}
            - name: LOOPYARD_CA_FILE
              value: /etc/loopyard/tls/ca.crt
            {{- end }}
            {{- if .Values.workers.indexSecret }}
            - name: LOOPYARD_SHARE_CREDENTIALS
              value: "true"
            {{- end }}
            {{- range .Values.workers.env }}
            - {{ toJson . }}
            {{- end }}
          {{- with list .Values.workers.keysSecret .Values.workers.indexSecret | compact }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ . | quote }}}
            {{- end }}
          {{- end }}
          resources: {{- toYaml .Values.workers.resources | nindent 12 }}
          volumeMounts:
            - {name: home, mountPath: /var/lib/loopyard}
            - {name: pods, mountPath: /etc/loopyard/pods, readOnly: true}
            {{- if .Values.tls.enabled }}
            - {name: tls, mountPath: /etc/loopyard/tls, readOnly: true}
            {{- end }}
            {{- range .Values.workers.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: home
          emptyDir: {}
        - name: pods
          configMap: {name: {{ $name }}}
        {{- if .Values.tls.enabled }}
        - name: tls
          secret:
            secretName: {{ include "loopyard.tlsSecret" . | quote }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- end }}
        {{- range .Values.workers.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 25%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
