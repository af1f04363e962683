{{- $name := include "loopyard.name" . }}
{{- $namespace := include "loopyard.sandboxNamespace" . }}
{{- $labels := include "loopyard.labels" (list . "sandbox") }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "sandboxes.namespace must not be the release's own: whoever may make pods in a namespace can read its Secrets" }}
{{- end }}
{{- if .Values.sandboxes.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels:
    {{- $labels | nindent 4 }}
    # Tasks' images run as root. This still bars privilege, and the node's files, network and processes.
    pod-security.kubernetes.io/enforce: baseline
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-sealed
  namespace: {{ $namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-outside
  namespace: {{ $namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      loopyard.network: outside
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: {{ toJson .Values.sandboxes.outside.except }}
    # Clusters differ in where their resolver is.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    {{- range .Values.sandboxes.outside.also }}
    - {{ toJson . }}
    {{- end }}
{{- with .Values.sandboxes.quota }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  hard: {{- toYaml . | nindent 4 }}
{{- end }}
